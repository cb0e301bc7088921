"""Commands about a workdir as a whole."""

from __future__ import annotations

from typing import Any

import lll
from lingbase.replies import UsageError
from lll.cli.support import Call, Commands, Reply, add_command, add_duration, count, failure
from lll.store.rows import DELIVERIES

_ROWS_SHOWN = 50


def add_commands(commands: Commands) -> None:
    init_parser = parser = add_command(commands, "init", init, workdir=False)
    parser.add_argument(
        "workdir",
        nargs="?",
        metavar="WORKDIR",
        help="default: a dated folder in $LINGLOOM_WORK_ROOT, else ~/lll-work",
    )
    parser.add_argument("--objective", help="what the work is for")
    parser.add_argument("--lite", action="store_true", help="only mission.md and notes.md, with no queue")
    parser.add_argument("--repo", help="the git repository that tasks work on by default")
    parser.add_argument(
        "--verify", metavar="COMMAND", help="the default check of a task; it also guards every merge"
    )
    parser.add_argument("--delivery", choices=DELIVERIES, help="the default for tasks with a worktree")
    parser.add_argument(
        "--setup", metavar="COMMAND", help="run in each new worktree, and before a merge is checked"
    )
    parser.add_argument(
        "--protect", action="append", metavar="GLOB", help="more files that the checks depend on; repeatable"
    )
    parser.add_argument(
        "--hook", metavar="COMMAND", help="run when a task needs a person, and when a run ends"
    )
    add_duration(parser, "--silence-timeout", "the default for tasks")
    add_duration(parser, "--lease-ttl", "how long a claim lasts (default: 2h)")
    parser.add_argument(
        "--force", action="store_true", help="complete an existing workdir, or change its settings"
    )

    parser = add_command(commands, "status", status)
    parser.add_argument("--all", action="store_true", help="in plain output, list every task")
    parser.add_argument("--compact", action="store_true", help="in JSON, list only the open tasks, briefly")
    add_command(commands, "resume", resume)
    validate_parser = add_command(commands, "validate", validate)
    closeout_parser = parser = add_command(commands, "closeout", closeout)
    parser.add_argument(
        "--language", choices=("skip", "zh", "en"), help="warn of deliverables in another language"
    )
    parser.add_argument("--write-report", action="store_true", help="save the reply as closeout-report.json")

    parser = add_command(commands, "link", link)
    parser.add_argument("thread", nargs="?", metavar="THREAD", help="without one, the link is shown")
    parser.add_argument("--mailbox", metavar="PATH", help="default: $LINGMESSAGE_HOME, else ~/.lingmessage")
    parser.add_argument("--as", dest="member", metavar="NAME", help="the workdir's name in the mailbox")
    parser.add_argument("--remove", action="store_true", help="end the link")

    parser = add_command(commands, "list", list_workdirs, workdir=False)
    parser.add_argument("--root", help="where to look (default: the work root and ~/dop-work)")
    parser.add_argument(
        "--all", action="store_true", dest="include_all", help="folders that are not workdirs too"
    )
    parser.add_argument("--limit", type=count, help="the most to list (default: 50; 0 is all)")

    doctor_parser = parser = add_command(commands, "doctor", doctor, workdir=False)
    parser.add_argument("workdir", nargs="?", metavar="WORKDIR", help="a workdir to check too")
    parser.add_argument(
        "--root", help="the folder of workdirs (default: $LINGLOOM_WORK_ROOT, else ~/lll-work)"
    )
    parser.add_argument("--create-root", action="store_true", help="create that folder")
    for parser in (validate_parser, closeout_parser, doctor_parser):
        parser.add_argument(
            "--mode", choices=("auto", "full", "lite"), help="which files to expect (default: auto)"
        )
    for parser in (init_parser, validate_parser, closeout_parser):
        parser.add_argument(
            "--strict-name", action="store_true", help="require a YYYYMMDD-HHMMSS_slug folder name"
        )


def init(call: Call) -> Reply:
    """Make a workdir."""
    from lll.naming import name_report

    workdir = call.workdir = lll.create_workdir(call.args.workdir, on_warning=call.warn, **call.options())
    is_lite = workdir.layout.name == "lite"
    fields = {"mode": "lite" if is_lite else "full", "config": None if is_lite else workdir.layout.config}
    return Reply({**fields, "name": name_report(workdir.root)}, workdir.root)


def status(call: Call) -> Reply:
    """Count the tasks, say why each waiting one waits, and show what each running one last printed."""
    from lll.cli.tables import running_notes, task_table
    from lll.overview import describe_counts
    from lll.statuses import CLOSED

    if call.args.json:
        return Reply(lll.read_status(call.workdir, compact=call.args.compact), "")
    state = lll.read_status(call.workdir, limit=None if call.args.all else _ROWS_SHOWN)
    table = task_table(state["tasks"], state["waiting"] | running_notes(state["running"]))
    unfinished = sum(number for name, number in state["counts"].items() if name not in CLOSED)
    if (more := unfinished - len(state["tasks"])) > 0:
        table += f"\nAnd {more:,} more: use --all."
    return Reply(state, f"{call.workdir.root}\nTasks: {describe_counts(state['counts'])}\n{table}".rstrip())


def resume(call: Call) -> Reply:
    """Print what a new agent needs: mission, state, failures and next steps."""
    state = lll.resume_brief(call.workdir)
    return Reply(state, state["brief"])


def validate(call: Call) -> Reply:
    """Check the files, the dependencies and the evidence."""
    report = lll.validate(call.workdir, **call.options())
    return _report_reply(report, "valid", "invalid_workdir", report["messages"])


def closeout(call: Call) -> Reply:
    """Mark the mission completed, if it is.

    It fails while a task is open or failed, without an independent passing verdict, or if the integration
    branch fails the workdir's check.
    """
    report = lll.closeout(call.workdir, **call.options())
    return _report_reply(report, "ready to close", "not_finished", report["blocking"])


def link(call: Call) -> Reply:
    """Link to a mail thread. Failures and questions are posted there, and workers get its mail."""
    options = call.options("mailbox", "member")
    if (call.args.remove and call.args.thread) or (options and not call.args.thread):
        raise UsageError("Give a THREAD, with any of --mailbox and --as; or --remove alone.")
    if call.args.remove:
        lll.unlink_thread(call.workdir)
    elif call.args.thread:
        lll.link_thread(call.workdir, call.args.thread, **options)
    else:
        lll.exchange_mail(call.workdir)
    found = lll.read_link(call.workdir)
    text = "linked to {thread_id} in {mailbox}, as {member}".format(**found) if found else "not linked"
    return Reply({"linked": bool(found), **(found or {})}, text)


def list_workdirs(call: Call) -> Reply:
    """List workdirs, newest first."""
    found = lll.list_workdirs(**call.options())
    lines = [f"{workdir['mtime']}  {workdir['path']}" for workdir in found["workdirs"]]
    return Reply(found, "\n".join(lines) or f"There are no workdirs in {found['root']}.")


def doctor(call: Call) -> Reply:
    """Check this installation, and a workdir if one is given."""
    report = lll.doctor(call.args.workdir, **call.options())
    lines = [
        f"{'ok  ' if check['ok'] else 'FAIL'} {check['name']}: {check['detail']}"
        for check in report["checks"]
    ]
    faults = [check["detail"] for check in report["checks"] if not check["ok"]]
    return Reply(report | failure("unhealthy", faults), "\n".join(lines))


def _report_reply(report: dict[str, Any], good: str, code: str, faults: list[str]) -> Reply:
    lines = [
        *([f"error: {fault}" for fault in faults] or [good]),
        *(f"warning: {text}" for text in report["warnings"]),
    ]
    return Reply(report | failure(code, faults), "\n".join(lines))
