"""Time and peak memory of every `lll` command and Python call, on queues of 10, 1,000 and 10,000 tasks.

A fifth of a queue is finished and has folders. Two fifths are one chain, and one task waits for all the
rest. Titles are Chinese, and some goals are long. Each figure is the median of several rounds.
"""

import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lll
from benchmarks import report
from benchmarks.commands import ms_and_mb, python
from lingmessage import Mailbox
from tests.support.git import commit, git

SIZES = (10, 1_000, 10_000)
ROUNDS = 3
SHORTEST_MS = 5  # growth from less than this shows one slow sync, not the code
PAST_THE_CACHE = 128 << 20  # bytes
# Exit code 1 is a verdict here: `closeout` finds the work unfinished.
COMMAND = "import sys; from lll.cli import main; sys.exit(main() > ('closeout' in sys.argv))"
# Each step is a command and the call that does the same. In this order, each finds something to do.
STEPS = (
    ("init W --objective 整理", "W := create_workdir(PATH, objective='整理')"),
    ("task import W FILE", "import_tasks(W, FILE)"),
    ("", "list_tasks(W := Workdir(PATH))"),
    ("status W", "read_status(W, limit=50)"),
    ("status W --json", "read_status(W)"),
    ("status W --json --compact", "read_status(W, compact=True)"),
    ("task list W", "waiting_reasons(W, list_tasks(W, include_closed=False))"),
    ("task list W --all --json", "list_tasks(W)"),
    ("task show W chain-1", "show_task(W, 'chain-1')"),
    ("task show W wide", "show_task(W, 'wide')"),
    ("resume W", "resume_brief(W)"),
    ("task add W --title 新 --goal 任务", "add_task(W, title='新', goal='任务')"),
    (
        "task add W --title 新 --goal 任务 --depends-on wide",
        "add_tasks(W, [dict(title='新', goal='任务', depends_on='wide')])",
    ),
    ("task claim W --owner agent", "CLAIM := claim_task(W, 'agent')['claim_id']"),
    ("task renew W CLAIM", "renew_claim(W, CLAIM)"),
    ("task release W CLAIM", "release_claim(W, CLAIM)"),
    ("task claim W --owner agent --id chain-0", "CLAIM := claim_task(W, 'a', task_id='chain-0')['claim_id']"),
    ("task finish W CLAIM", "finish_claim(W, CLAIM)"),
    ("task set-status W chain-1 failed", "set_status(W, 'chain-1', 'failed')"),
    ("task edit W chain-1 --title 改", "edit_task(W, 'chain-1', title='改')"),
    ("task retry W --failed", "retry_tasks(W, failed=True)"),
    ("task approve W --dry-run", "list_proposals(W)"),
    ("task approve W --all", "approve_tasks(W)"),
    ("run once W", "Runner(W).once()"),
    ("run serve W --max-iterations 1", "Runner(W).serve(max_iterations=1)"),
    ("run drain W", "Runner(W).drain()"),
    ("report W", "read_report(W)"),
    ("sync W", "sync_branches(W)"),
    ("clean W", "clean_worktrees(W)"),
    ("", "release_task(W, claim_task(W, 'agent')['task_id'])"),
    ("run reaper W", "reap(W)"),
    ("link W THREAD --mailbox MAIL", "link_thread(W, THREAD, mailbox=MAIL)"),
    ("task ask W chain-1 哪个?", "ask_question(W, 'chain-1', '哪个?')"),
    ("link W", "exchange_mail(W), read_link(W)"),
    ("task answer W chain-1 这个", "answer_question(W, 'chain-1', '这个')"),
    ("link W --remove", "unlink_thread(W)"),
    ("event W --event note", "log_event(W, 'note')"),
    ("audit append W --stream trace", "append_audit(W, 'trace')"),
    ("checkpoint W", "write_checkpoint(W), read_recovery(W)"),
    ("handoff W", "write_handoff(W)"),
    ("validation set W --verdict PASS", "set_validation(W, verdict='PASS')"),
    ("validation show W", "read_validation(W)"),
    ("validate W", "validate(W)"),
    ("doctor W --root ROOT", "doctor(PATH, root=ROOT)"),
    ("closeout W", "closeout(W)"),
    ("list --root ROOT", "list_workdirs(ROOT)"),
    ("service install W --target systemd", "install_service(W, 'systemd')"),
    ("task show EDITED chain-0", "show_task(W, 'chain-0')  # EDITED"),
)
UNTIMED = {"Report", "accept_task"}  # a record, and a call whose time is that of the task's checks
Figures = dict[str, tuple[float, float]]


def task_rows(size: int) -> list[dict[str, object]]:
    fifth = size // 5
    kinds = {
        "done": [{"status": "done"}] * fifth,
        "chain": [{"depends_on": [f"chain-{number - 1}"] if number else []} for number in range(2 * fifth)],
        "part": [{}] * (2 * fifth),
        "job": [{"proposed": {"command": "true"}}] * 5,
    }
    rows = [
        {
            "id": f"{kind}-{number}",
            "title": f"第 {number} 步",
            "goal": "接着做。" * (2 if number % 500 else 5000),
        }
        | fields
        for kind, each in kinds.items()
        for number, fields in enumerate(each)
    ]
    parts = [row["id"] for row in rows if str(row["id"]).startswith("part")]
    return [*rows, {"id": "wide", "title": "汇总", "goal": "合并各部分", "depends_on": parts}]


def prepare(root: Path, size: int) -> dict[str, str]:
    """Return what the capital words of the steps stand for."""
    root.mkdir()
    (root / "new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in task_rows(size)))
    mailbox = Mailbox(root / "mail")
    mailbox.join("ada")
    thread = mailbox.open_thread("ada", ["all"], "work", "整理", "整理", "开始")[0].thread_id
    paths = {"ROOT": root, "PATH": root / "work", "FILE": root / "new.jsonl", "MAIL": root / "mail"}
    return {name: str(path) for name, path in paths.items()} | {"THREAD": thread}


def edit_by_hand(workdir: str) -> None:
    queue = Path(workdir, "internal/tasks.jsonl")
    queue.write_bytes(queue.read_bytes().replace("汇总".encode(), "总结".encode()))


def time_commands(work: Path, names: dict[str, str]) -> Figures:
    names = names | dict.fromkeys(("W", "EDITED"), names["PATH"])
    figures = {}
    for line in filter(None, (line for line, _ in STEPS)):
        if "EDITED" in line:
            edit_by_hand(names["W"])
        if "CLAIM" in line:
            status = Path(names["W"], "internal/agents/chain-0/status.json")
            names["CLAIM"] = json.loads(status.read_text())["claim_id"]
        figures[line] = ms_and_mb(work, COMMAND, *(names.get(word, word) for word in line.split()))
    return figures


def time_calls(work: Path, names: dict[str, str]) -> Figures:
    code = "from benchmarks.bench_loop_scale import call_each; call_each()"
    # The rest run in another process than the import, which would leave its memory and its writes to them.
    parts = ([call for _, call in steps] for steps in (STEPS[:2], STEPS[2:]))
    replies = (json.loads(python(work, code, json.dumps(names), *calls)) for calls in parts)
    return {call: tuple(pair) for reply in replies for call, pair in reply.items()}


def call_each() -> None:
    """Make the calls on one open workdir. This runs in a process of its own, whose memory is measured."""
    names = json.loads(sys.argv[1]) | {name: getattr(lll, name) for name in lll.__all__}
    figures = {}
    os.sync()
    for call in sys.argv[2:]:
        if "EDITED" in call:
            edit_by_hand(names["PATH"])
        # The last call leaves a short queue in the processor's cache, and never a long one. Start both cold.
        bytearray(b"x") * PAST_THE_CACHE
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again
        started = time.perf_counter()
        eval(f"({call}\n)", names)
        ms = (time.perf_counter() - started) * 1000
        peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        figures[call] = (ms, int(peak) / 1024)
    json.dump(figures, sys.stderr)


def medians(measure: Callable[[Path, dict[str, str]], Figures], work: Path) -> list[Figures]:
    """The figures at each size. The sizes take turns, so that noise hits all of them alike."""

    def once(size: int) -> Figures:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            return measure(work, prepare(Path(folder, "root"), size))

    steps = once(SIZES[0])  # this also compiles the bytecode
    rounds = [[once(size) for size in SIZES] for _ in range(ROUNDS)]
    return [
        {step: tuple(statistics.median(run[step][unit] for run in runs) for unit in (0, 1)) for step in steps}
        for runs in zip(*rounds, strict=True)
    ]


def on_a_repository(work: Path, tasks: int) -> Figures:
    """Without one, `sync` and `clean` have nothing to do."""
    repo, workdir = commit(work / f"app{tasks}", {"README": "Start"}), str(work / f"work{tasks}")
    python(work, COMMAND, "init", workdir, "--objective", "整理", "--repo", str(repo), "--delivery", "merge")
    rows = [{"title": "写", "goal": "写一个文件", "command": f"echo 1 > file{n}"} for n in range(tasks)]
    lll.add_tasks(lll.Workdir(workdir), rows)
    figures = {"run drain": ms_and_mb(work, COMMAND, "run", "drain", workdir)}
    commit(repo, {"README": "Changed meanwhile"})
    figures |= {name: ms_and_mb(work, COMMAND, name, workdir) for name in ("report", "sync", "clean")}
    branches = git(repo, "for-each-ref", "--format=%(refname)", "--no-merged=main", "refs/heads").split()
    if [len(git(repo, "ls-tree", "--name-only", branch).split()) for branch in branches] != [tasks + 1]:
        raise RuntimeError(f"the work was not merged and cleaned up: {branches}")
    return figures


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        python(work := Path(folder), COMMAND, "--version")
        sizes = [on_a_repository(work, tasks) for tasks in (10, 100)]
    report.growth("Commands on a repository", ["", "ms at 10 merged tasks", "MB", "ms at 100", "MB"], *sizes)
    for title, measure in (("Whole commands", time_commands), ("Calls on an open workdir", time_calls)):
        with tempfile.TemporaryDirectory() as folder:
            tiny, small, large = medians(measure, Path(folder))
        growth = {step: large[step][0] / max(small[step][0], SHORTEST_MS) for step in large}
        rows = [(step, tiny[step][0], *small[step], *large[step], growth[step]) for step in large]
        report.table(title, ["", "ms at 10", "ms at 1,000", "MB", "ms at 10,000", "MB", "growth"], rows)
        report.check(
            f"worst growth at ten times the size, from {SHORTEST_MS} ms up", max(growth.values()), at_most=20
        )
    called = {name for _, call in STEPS for name in re.findall(r"\w+", call)}
    report.check("public calls that are not timed", len({*lll.__all__} - called - UNTIMED), at_most=0)
