"""`lll task ...`, and the old names `add-task` and `set-status`."""

from __future__ import annotations

import argparse
import json
import sys

import lll
from lingbase.replies import Parser, UsageError
from lll.cli.support import Call, Commands, Reply, add_command, add_duration, add_group
from lll.cli.tables import result_failure, result_text, task_table, task_text
from lll.executors import EXECUTORS
from lll.statuses import CLAIMABLE
from lll.store.rows import DELIVERIES, Row, without_none
from lll.texts import some


def add_commands(commands: Commands) -> None:
    task = add_group(commands, "task", "Add, list, claim and finish tasks.")
    for parser in (add_command(task, "add", add), add_command(commands, "add-task", add, schema="task.add")):
        parser.add_argument("--id", help="default: the next of T001, T002, ...")
        _add_task_options(parser, is_new=True)
    parser = add_command(task, "edit", edit)
    parser.add_argument("task_id", metavar="ID", help="the task")
    _add_task_options(parser, is_new=False)
    parser = add_command(task, "accept", accept)
    parser.add_argument("id", metavar="ID", help="the task")
    parser.add_argument("--actor", metavar="NAME", help="who accepts")
    parser = add_command(task, "import", import_tasks)
    parser.add_argument("file", metavar="FILE", help="JSON Lines of queue rows, or - for standard input")
    parser = add_command(task, "list", list_tasks)
    parser.add_argument("--all", action="store_true", help="finished and cancelled tasks too")
    add_command(task, "show", show).add_argument("id", metavar="ID", help="the task")
    for group in (task, commands):
        parser = add_command(group, "set-status", set_status, schema="task.set_status")
        parser.add_argument("id", metavar="ID", help="the task")
        parser.add_argument(
            "status", metavar="STATUS", help="such as pending, blocked, done, failed or cancelled"
        )
        parser.add_argument("--note", help="why, for the logs")
        parser.add_argument("--error", help="what went wrong")
        parser.add_argument("--actor", metavar="NAME", help="who did the work")
        parser.add_argument(
            "--force", action="store_true", help="record success without the check, as unchecked"
        )
    parser = add_command(task, "retry", retry)
    parser.add_argument("ids", nargs="*", metavar="ID", help="the tasks")
    parser.add_argument("--failed", action="store_true", help="every failed task")
    parser = add_command(task, "approve", approve)
    parser.add_argument("ids", nargs="*", metavar="ID", help="the tasks")
    parser.add_argument("--all", action="store_true", help="every task that proposes something")
    parser.add_argument("--dry-run", action="store_true", help="only show what would be approved")
    for name, handler, text in (("ask", ask, "QUESTION"), ("answer", answer, "ANSWER")):
        parser = add_command(task, name, handler)
        parser.add_argument("id", metavar="ID", help="the task")
        parser.add_argument("text", metavar=text, help="in plain words")
    parser.add_argument("--actor", metavar="NAME", help="who answers")
    _add_claim_commands(task)


def _add_task_options(parser: Parser, *, is_new: bool) -> None:
    option = parser.add_argument
    option("--title", required=is_new, help="a short name")
    option("--goal", required=is_new, help="what must be achieved")
    option("--agent", metavar="NAME", help="claude, codex or gemini, with any options; or your own command")
    option("--command", help="what the runner starts; without one, an agent claims the task")
    option("--verify", dest="verify_cmd", metavar="COMMAND", help="the check that decides success")
    option("--executor", choices=list(EXECUTORS), help="agent gives the command the brief on standard input")
    option("--team", metavar="NAME", help="the Lingloom team that does the task, in place of a command")
    option("--member", metavar="NAME", help="the worker's name in a linked mailbox (default: its own)")
    option("--preset", help="a label; code-loop requires a check, and critic marks a validator's task")
    option("--carrier", help="a label for who does the work")
    option("--priority", type=int, help="higher runs first (default: 10)")
    option("--depends-on", action="append", metavar="ID", help="repeat it, or separate ids by commas")
    option("--acceptance", action="append", metavar="TEXT", help="a condition of success; repeatable")
    option("--inputs", action="append", metavar="PATH", help="what to read first; repeatable")
    option("--max-attempts", type=int, metavar="N", help="default: 2")
    add_duration(parser, "--retry-delay", "first back-off (default: 1s)", dest="retry_delay_seconds")
    add_duration(parser, "--timeout", "of command and check, each (default: 1h)", dest="timeout_seconds")
    add_duration(parser, "--lease-ttl", "how long a claim lasts", dest="lease_ttl_seconds")
    option("--repo", help="a git repository; the task gets a worktree of it")
    option("--cwd", help="where to run (default: the worktree, else the task's folder)")
    option("--use-worktree", action="store_true", default=None, help="the default with a repo")
    option("--no-worktree", action="store_false", dest="use_worktree", help="work in the repo itself")
    option("--delivery", choices=DELIVERIES, help="what becomes of checked changes (default: handoff)")
    option("--allow-empty", action=argparse.BooleanOptionalAction, help="an agent may succeed with no change")
    option(
        "--may-edit", action="append", metavar="GLOB", help="protected files that it may change; repeatable"
    )
    option(
        "--protect", action="append", metavar="GLOB", help="more files that its check depends on; repeatable"
    )
    option("--setup", dest="setup_cmd", metavar="COMMAND", help="in place of the workdir's setup command")
    add_duration(
        parser, "--silence-timeout", "end a command that is silent this long", dest="silence_seconds"
    )
    option("--out", help="the task's folder, or a folder below it")


def _add_claim_commands(task: Commands) -> None:
    parser = add_command(task, "claim", claim)
    parser.add_argument("--owner", required=True, metavar="NAME", help="who takes the task")
    parser.add_argument("--id", "--task-id", help="this task, instead of the next one without a command")
    for name, handler in (("renew", renew), ("release", release), ("finish", finish)):
        parser = add_command(task, name, handler)
        parser.add_argument("claim", metavar="CLAIM_ID", help="from 'lll task claim'")
        if name != "renew":
            parser.add_argument("--note", help="for the task's log and handoff")
    parser.add_argument("--error", help="report that the attempt failed, and why")


def add(call: Call) -> Reply:
    """Queue a task."""
    row = lll.add_task(call.workdir, **call.options())
    return Reply({"task": row}, f"added {row['id']} -> {row['out']}")


def edit(call: Call) -> Reply:
    """Change a task that is neither running nor done.

    Only the options that you give change. A list is replaced whole, and '' empties a field.
    """
    row = lll.edit_task(call.workdir, **call.options())
    advice = (
        "" if row["status"] in CLAIMABLE else f". It is still {row['status']}: queue it with 'lll task retry'"
    )
    return Reply({"task": row}, f"edited {row['id']}{advice}")


def accept(call: Call) -> Reply:
    """Accept a blocked task's changes to protected files, and deliver its work."""
    return _result_reply(lll.accept_task(call.workdir, call.args.id, **call.options("actor")))


def import_tasks(call: Call) -> Reply:
    """Queue every task of a JSON Lines file, or none. A title and a goal are enough."""
    source = sys.stdin.buffer if call.args.file == "-" else call.args.file
    ids = [row["id"] for row in lll.import_tasks(call.workdir, source)]
    return Reply({"count": len(ids), "imported": ids}, f"added {some(ids)}")


def list_tasks(call: Call) -> Reply:
    """List the unfinished tasks, in the order in which they would run."""
    tasks = lll.list_tasks(call.workdir, include_closed=call.args.all)
    waiting = lll.waiting_reasons(call.workdir, tasks)
    return Reply(
        {"tasks": tasks, "waiting": waiting},
        "" if call.args.json else task_table(tasks, waiting) or "No tasks.",
    )


def show(call: Call) -> Reply:
    """Show one task, with its handoff and its last attempt's output."""
    shown = lll.show_task(call.workdir, call.args.id)
    return Reply(shown, task_text(shown))


def set_status(call: Call) -> Reply:
    """Set a task's status. Success runs its check first, and cancelling ends its processes."""
    row = lll.set_status(
        call.workdir, call.args.id, call.args.status, **call.options("note", "error", "actor", "force")
    )
    return Reply({"task": row}, f"{row['id']} -> {row['status']}")


def retry(call: Call) -> Reply:
    """Queue failed, blocked or cancelled tasks again, with a fresh set of attempts."""
    if not call.args.ids and not call.args.failed:
        raise UsageError("Name the tasks to retry, or give --failed.")
    ids = [row["id"] for row in lll.retry_tasks(call.workdir, call.args.ids, failed=call.args.failed)]
    return Reply({"count": len(ids), "retried": ids}, f"retrying {some(ids) or 'nothing'}")


def approve(call: Call) -> Reply:
    """Show what tasks propose to run, and let them run it. With no task named, only show."""
    applies = (call.args.ids or call.args.all) and not call.args.dry_run
    proposals = (lll.approve_tasks if applies else lll.list_proposals)(call.workdir, call.args.ids or None)
    lines = []
    for proposal in proposals:
        lines.append(f"{'approved' if applies else 'proposed'} {proposal['id']}: {proposal['title']!r}")
        # As JSON, so that a line break cannot hide part of a command.
        lines += [
            f"  {name}: {json.dumps(value, ensure_ascii=False)}"
            for name, value in _fields_to_review(proposal).items()
        ]
    if proposals and not applies:
        lines.append("Nothing was approved. Name the tasks, or give --all.")
    approved = [proposal["id"] for proposal in proposals] if applies else []
    return Reply({"approved": approved, "proposals": proposals}, "\n".join(lines) or "Nothing is proposed.")


def _fields_to_review(proposal: Row) -> Row:
    """An agent acts on its goal, so that must be read like a command. The check may be inherited."""
    proposed: Row = proposal["proposed"]
    goal = proposal["goal"] if proposed.get("executor") == "agent" else None
    return without_none({"goal": goal, **proposed, "verify_cmd": proposal["verify_cmd"]})


def ask(call: Call) -> Reply:
    """Block a task until a person answers. A linked thread is asked, and a reply there unblocks it."""
    row = lll.ask_question(call.workdir, call.args.id, call.args.text)
    when = "" if row["status"] == "blocked" else ", once its command has ended"
    return Reply({"task": row}, f"{row['id']} -> blocked{when}")


def answer(call: Call) -> Reply:
    """Answer a task's question, and queue it again."""
    row = lll.answer_question(call.workdir, call.args.id, call.args.text, **call.options("actor"))
    return Reply({"task": row}, f"{row['id']} -> {row['status']}")


def claim(call: Call) -> Reply:
    """Take the next task that has no command, and get its brief and its worktree."""
    claimed = lll.claim_task(call.workdir, call.args.owner, task_id=call.args.id)
    if claimed is None:
        message = "No task without a command is ready. See 'lll status'."
        return Reply({"claimed": False, "claim_id": None, "message": message}, message)
    head = f"claim_id: {claimed['claim_id']}\nlease_until: {claimed['lease_until']}"
    return Reply({"claimed": True, **claimed}, f"{head}\n\n{claimed['brief']}")


def renew(call: Call) -> Reply:
    """Extend a claim's lease."""
    renewed = lll.renew_claim(call.workdir, call.args.claim)
    return Reply(renewed, f"{renewed['task_id']} is held until {renewed['lease_until']}")


def release(call: Call) -> Reply:
    """Give a claimed task back, without using up an attempt. The task's id will do for its claim."""
    release = lll.release_claim if ":" in call.args.claim else lll.release_task
    row = release(call.workdir, call.args.claim, **call.options("note"))
    return Reply({"task_id": row["id"], "status": row["status"]}, f"{row['id']} -> {row['status']}")


def finish(call: Call) -> Reply:
    """End a claimed task's attempt. Its check decides whether it is done."""
    return _result_reply(lll.finish_claim(call.workdir, call.args.claim, **call.options("note", "error")))


def _result_reply(result: Row) -> Reply:
    return Reply(result | result_failure(result), result_text(result))
