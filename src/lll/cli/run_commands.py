"""`lll run ...` and `lll service ...`."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable
from contextlib import suppress

import lll
from lingbase.replies import print_text, warn
from lll.cli.support import Call, Commands, Reply, add_command, add_duration, add_group, count, failure
from lll.cli.tables import result_failure, result_line, result_text
from lll.store.rows import Row, is_on_hold
from lll.texts import some

_WAITING_SHOWN = 10


def add_commands(commands: Commands) -> None:
    run = add_group(commands, "run", "Run the queued tasks.")
    once_parser, drain_parser = add_command(run, "once", once), add_command(run, "drain", drain)
    serve_parser = parser = add_command(run, "serve", serve)
    parser.add_argument(
        "--max-iterations", type=count, metavar="N", help="stop after N attempts and idle rounds"
    )
    add_duration(parser, "--interval", "the length of an idle round (default: 1s)")
    add_command(run, "reaper", reaper)

    parser = add_command(
        add_group(commands, "service", "Keep a runner going as a system service."), "install", install
    )
    parser.add_argument(
        "--target", required=True, choices=("systemd", "launchd", "windows-task"), help="the manager"
    )
    parser.add_argument("--name", help="default: the workdir's folder name")
    add_duration(parser, "--interval", "passed on to 'run serve'")
    parser.add_argument("--runner-bin", metavar="PATH", help="the lll program (default: this one)")
    parser.add_argument(
        "--user", action="store_true", help="has no effect: the service is always this user's"
    )
    parser.add_argument("--apply", action="store_true", help="install and start it too")
    parser.add_argument(
        "--no-enable", action="store_false", dest="enable", help="with --apply, do not start it"
    )
    for each in (drain_parser, serve_parser, parser):
        each.add_argument("--max-concurrent", type=count, metavar="N", help="tasks at once (default: 1)")
    for each in (once_parser, drain_parser, serve_parser):
        each.add_argument("--owner", metavar="NAME", help="the runner's name in claims and logs")
        add_duration(each, "--max-runtime", "stop after this long, such as 8h")


def once(call: Call) -> Reply:
    """Run the next task."""
    runner, report = _run(call, lambda runner: runner.once(), on_result=None)
    if not report.runs:
        waiting = _waiting(call)
        message = "\n".join(["No task can run now.", *(f"{key} {why}" for key, why in waiting.items())])
        return Reply(
            {"owner": runner.owner, "claimed": False, "exit_code": 0, "message": message, "waiting": waiting},
            message,
        )
    result = report.runs[0]
    verdict = result_failure(result)
    fields = {"owner": runner.owner, "claimed": True, "exit_code": int(bool(verdict))}
    return Reply(fields | result | verdict, result_text(result))


def drain(call: Call) -> Reply:
    """Work until nothing can run. Exit 1 if a task that it ran has failed, or needs a clean repository."""
    return _summary(call, *_run(call, lambda runner: runner.drain(), on_result=_print_result))


def serve(call: Call) -> Reply:
    """Work until stopped, starting each new task at once."""
    options = call.options("interval", "max_iterations")
    return _summary(call, *_run(call, lambda runner: runner.serve(**options), on_result=_print_result))


def reaper(call: Call) -> Reply:
    """Recover the tasks of dead runners and of leases that ran out. Runners do this by themselves."""
    events = lll.reap(call.workdir)
    ids = [event["task_id"] for event in events]
    return Reply({"reaped": ids, "count": len(ids), "events": events}, f"reaped {some(ids) or 'nothing'}")


def install(call: Call) -> Reply:
    """Write the files of a systemd, launchd or Task Scheduler service."""
    options = call.options("name", "interval", "max_concurrent", "runner_bin", "apply", "enable")
    service = lll.install_service(call.workdir, call.args.target, **options)
    for note in [] if call.args.json else service["notes"]:
        warn(note)
    return Reply(service, "\n".join(service["installed"] or service["files"]))


def _run(
    call: Call, work: Callable[[lll.Runner], lll.Report], on_result: Callable[[Row], None] | None
) -> tuple[lll.Runner, lll.Report]:
    options = call.options("owner", "max_concurrent", "max_runtime")
    runner = lll.Runner(call.workdir, on_result=None if call.args.json else on_result, **options)
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays ignored.
    before = {
        number: handler for number in numbers if (handler := signal.getsignal(number)) != signal.SIG_IGN
    }
    for number in before:
        signal.signal(number, lambda *_: runner.stop("signal"))
    try:
        return runner, work(runner)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _print_result(result: Row) -> None:
    with suppress(OSError):  # a closed output must not stop the work
        print_text(result_line(result))
        sys.stdout.flush()


def _waiting(call: Call) -> dict[str, str]:
    from lll.overview import first_waiting

    return first_waiting(call.workdir, _WAITING_SHOWN)


def _summary(call: Call, runner: lll.Runner, report: lll.Report) -> Reply:
    from lll.overview import describe_counts

    waiting = _waiting(call)
    lines = [f"Attempts: {describe_counts(report.counts)}. Stopped by: {report.stopped_by}."]
    lines += [f"{task_id} {why}" for task_id, why in waiting.items()]
    message = f"Failed: {some(report.failed)}. See why with 'lll resume', then use 'lll task retry --failed'."
    failures = [message] if report.failed else []
    # A service that is asked to stop has not failed.
    verdict = {} if report.stopped_by == "signal" else failure("task_failed", failures)
    if not verdict and report.stopped_by == "idle":
        rows = lll.list_tasks(call.workdir, include_closed=False)
        holds = [row["waits"] for row in rows if is_on_hold(row)]
        verdict = failure("dirty_repo", [hold["why"] for hold in holds if hold["for"] == "dirty_repo"])
    fields = {"owner": runner.owner, **report._asdict(), "waiting": waiting, "exit_code": int(bool(verdict))}
    return Reply(fields | verdict, "\n".join(lines + failures))
