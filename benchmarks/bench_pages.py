"""The requests of the console's mail and work pages, at 100,000 messages and 10,000 tasks."""

import tempfile
import time
from functools import partial
from pathlib import Path

import lll
from benchmarks import report
from benchmarks.bench_mail import fill, settle
from lingmessage import Mailbox
from tests.support.server import Server


def requests(mail: Path, work: Path) -> tuple[dict[str, str], lll.Workdir]:
    short, (long,) = fill(mail, 9000, 10)[0], fill(mail, 1, 10_000)
    proposal = Mailbox(mail).propose(long, "lingflow", "Ship it").message_id
    workdir = lll.create_workdir(work / "w", objective="Many tasks")
    tasks = (
        {"id": f"T{n}", "title": f"Part {n}", "goal": "Do it", "depends_on": [f"T{n // 2}"] if n else []}
        for n in range(10_000)
    )
    lll.add_tasks(workdir, tasks)
    settle()
    paths = {
        "mailbox summary": "mail",
        "threads": "mail/threads?limit=25",
        "threads, filtered": "mail/threads?limit=25&member=lingyi&status=active&offset=1000",
        "search": "mail/search?limit=25&q=缓存",
        "thread of 10": f"mail/thread?thread={short}",
        "thread of 10,000": f"mail/thread?thread={long}",
        "its poll": f"mail/header?thread={long}",
        "its tally": f"mail/tally?thread={long}&proposal={proposal}",
        "workdirs": "work/workdirs",
        "graph": "work/graph?workdir=w&offset=5000",
        "graph, searched": "work/graph?workdir=w&q=part+77",
        "graph around a task": "work/graph?workdir=w&around=T40",
        "task": "work/task?workdir=w&task=T40",
    }
    return paths, workdir


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, mail, work = (Path(folder, name) for name in ("home", "mail", "work"))
        paths, workdir = requests(mail, work)
        places = {"LINGLOOM_HOME": home, "LINGMESSAGE_HOME": mail, "LINGLOOM_WORK_ROOT": work}
        with Server(**{name: str(path) for name, path in places.items()}, LINGLOOM_DATABASE_URL="") as server:
            client = server.login()

            def get(name: str) -> tuple[float, float]:
                started = time.perf_counter()
                reply = client.get(f"/api/admin/{paths[name]}", timeout=600).raise_for_status()
                return (time.perf_counter() - started) * 1000, len(reply.content) / 1024

            first = {name: get(name) for name in paths}
            later = report.interleaved_ms({name: partial(get, name) for name in paths}, 7)
            lll.set_status(workdir, "T40", "cancelled")
            changed, _ = get("graph")
    rows = [(name, first[name][0], later[name], first[name][1]) for name in paths]
    rows.append(("graph, after a change", changed, "", ""))
    report.table(
        "Through a real server. First requests fill caches", ["request", "first ms", "ms", "KB"], rows
    )
    report.target("largest reply, KB", max(size for _, size in first.values()), at_most=100)
