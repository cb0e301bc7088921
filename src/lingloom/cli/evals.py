"""The `eval` command."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lingbase.errors import Refusal
from lingbase.replies import UsageError, printable
from lingloom.cli.common import counted, print_table, reply, wants_json, with_loom

if TYPE_CHECKING:
    from lingloom.evals.evals import Report
    from lingloom.evals.planning import CaseSet
    from lingloom.evals.results import Compared, Result
    from lingloom.evals.runs import Run
    from lingloom.loom import Loom

SHOWN_CHARS = 300


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


def _version(_: click.Context, __: click.Parameter, given: str | None) -> int | str | None:
    if given in (None, "live", "draft"):
        return given
    if given and _is_number(given):
        return int(given)
    raise click.BadParameter("Give a revision's number, live or draft.")


@click.command("eval")
@click.argument("team")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--set", "kept", metavar="NAME", help="Run a set that is kept in the console, not a file.")
@click.option("--draft", is_flag=True, help="Test the draft, with its agents as they are now.")
@click.option("--against", metavar="REVISION", callback=_version, help="Compare with a number, or live.")
@click.option("--fresh", is_flag=True, help="Make every call again, reusing none.")
@click.option("--judge", metavar="AGENT", help="Judges each rubric whose case names no judge.")
@click.option("--date", metavar="DAY", help="The {{date}} of instructions. Default: that of the last run.")
@click.option("--call-coze", is_flag=True, help="Call Coze bots and workflows, although they can act.")
@click.option("--parallel", type=int, default=8, show_default=True, help="How many cases run at once.")
@click.option("--max-tokens", type=int, help="Start no further case once this many are spent.")
@click.option("--max-cost", type=float, help="Likewise, in the currency of the agents' prices.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML here.")
@click.option("--encoding", default="utf-8", show_default=True, help="The encoding of a CSV file.")
@with_loom
async def evaluate(
    loom: Loom,
    team: str,
    file: Path | None,
    kept: str | None,
    draft: bool,
    junit: Path | None,
    encoding: str,
    **how: Any,
) -> int:
    """Run test cases from JSON Lines, CSV or .xlsx. Nothing acts, and unchanged calls are not made again.

    TEAM is the live revision, and TEAM@2 is revision 2.
    The exit code is 1 if a case failed or did not run. After a kill, the same command goes on.

    \b
    Example: lingloom eval tutor cases.csv --draft --against live
    """
    from lingloom.evals.junit import to_junit

    team, at, number = team.partition("@")
    if at and (draft or not _is_number(number)):
        raise UsageError(f"Name a revision by its number, as in {team}@2, or else give --draft.")
    cases = await _cases(loom, file, kept, encoding)
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
    how["revision"] = int(number) if at else "draft" if draft else "live"
    report = await loom.evals.run(team, cases, on_result=None if wants_json() else _print_progress, **how)
    if junit:
        junit.write_bytes(to_junit(report))
    ending = {} if report.ok else _problem(report.run).reply()
    reply({**report.to_json(), **ending}, lambda: _print(report))
    return 0 if report.ok else 1


async def _cases(loom: Loom, file: Path | None, kept: str | None, encoding: str) -> CaseSet:
    if file and kept is None:
        return await loom.evals.read(file, encoding)
    if kept and file is None:
        return await loom.evals.sets.named(kept)
    raise UsageError("Give a file of cases, or else --set NAME. See 'lingloom eval --help'.")


def _problem(run: Run) -> Refusal:
    if run.left:
        left = counted(run.left, "case")
        return Refusal("run_stopped", f"{run.stopped} {left} did not run. Repeat the command to go on.")
    return Refusal("cases_failed", f"{run.failed:,} of {counted(run.identity.total, 'case')} failed.")


def _print_progress(run: Run, done: int, result: Result) -> None:
    line = f"[{_name(run)} {done}/{run.identity.total}] {'pass' if result.passed else 'FAIL'}  {result.title}"
    print(printable(line), file=sys.stderr)


def _print(report: Report) -> None:
    for case in report.cases:
        if not case.result.passed or case.change == "fixed":
            print(printable("\n".join(_lines(case, report))), end="\n\n")
    print_table(
        ("", "Passed", "Failed", "Tokens", "Cost", "Time", "Calls bought", "Reused", "Paid now"),
        [_row(run) for run in (report.against, report.run) if run],
    )
    if report.against:
        fixed, broken = report.count("fixed"), report.count("broken")
        print(f"Against {_name(report.against)}: {fixed:,} fixed, {broken:,} broken.")
    if unchecked := sum(case.result.passed and not case.result.has_checks for case in report.cases):
        print(f"Passed with no check but that there is an answer: {counted(unchecked, 'case')}.")
    if judged := sum(bool(case.result.verdict) for case in report.cases):
        print(f"Judged by a model, which can be wrong: {counted(judged, 'case')}.")
    if report.run.left:
        print(printable(_problem(report.run).message))


def _lines(case: Compared, report: Report) -> Iterator[str]:
    word = case.change if case.change in ("fixed", "broken") else "failed"
    yield f"{word.upper()}  {case.result.title}"
    yield from (f"  {failure['message']}" for failure in case.result.failures)
    for run, result in ((report.against, case.against), (report.run, case.result)):
        if run and result and (answer := " ".join(result.answer.split())):
            yield f"  {_name(run)}: {answer[:SHOWN_CHARS]}{'…' * (len(answer) > SHOWN_CHARS)}"


def _row(run: Run) -> tuple[str, ...]:
    spent = run.spent
    counts = (f"{count:,}" for count in (run.passed, run.failed, spent.tokens))
    calls = (f"{spent.bought_calls:,}", f"{spent.reused_calls:,}", f"{spent.bought_cost:,.4f}")
    return (_name(run), *counts, f"{spent.cost:,.4f}", f"{spent.duration_ms / 1000:,.1f} s", *calls)


def _name(run: Run) -> str:
    return f"revision {run.identity.revision}" if run.identity.revision else "draft"
