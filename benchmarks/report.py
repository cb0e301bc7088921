"""What every benchmark shares: timing, and one way to print figures and verdicts."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

console = Console(width=130)
missed: list[str] = []


def interleaved_ms(jobs: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Median milliseconds of each job. They take turns, so that noise hits all of them alike."""
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            samples[name].append((time.perf_counter() - started) * 1000)
    return {name: statistics.median(times) for name, times in samples.items()}


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    shown = Table(*header, box=box.MARKDOWN)
    for row in rows:
        shown.add_row(*(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in row))
    console.print(f"\n{title}", shown, markup=False)


def target(name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    """One of the speed targets in docs/performance.md."""
    _judge(("met", "MISSED"), name, value, at_least, at_most)


def check(name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    """What must hold at any speed: whole answers, no leak, no work that grows faster than the job."""
    _judge(("ok", "FAILED"), name, value, at_least, at_most)


def figure(name: str, value: float) -> None:
    console.print(f"{'':6} {name}: {value:,.2f}", markup=False)


def _judge(words: tuple[str, str], name: str, value: float, least: float | None, most: float | None) -> None:
    is_bad = (least is not None and value < least) or (most is not None and value > most)
    bound = f"at least {least:g}" if least is not None else f"at most {most:g}"
    digits = 0 if isinstance(value, int) else 3 if abs(value) < 1 else 2
    line = f"{words[is_bad]:6} {name}: {value:,.{digits}f} ({bound})"
    console.print(line, markup=False)
    if is_bad:
        missed.append(line)


def summarise() -> int:
    """Repeat what fell short, and return the exit code."""
    console.print("", *missed or ["Nothing that was measured fell short."], sep="\n", markup=False)
    return 1 if missed else 0


def spread(rounds: Sequence[float]) -> str:
    """The median, with the lowest and the highest."""
    digits = 0 if (middle := statistics.median(rounds)) >= 100 else 1 if middle >= 10 else 2
    return f"{middle:,.{digits}f} ({min(rounds):,.{digits}f}-{max(rounds):,.{digits}f})"


def growth(title: str, header: list[str], small: dict, large: dict) -> None:
    """A value is milliseconds, or milliseconds and megabytes."""
    cells = [
        [name, *(v if isinstance(v, tuple) else (v,) for v in (small[name], large[name]))] for name in small
    ]
    rows = [(name, *before, *after, after[0] / before[0]) for name, before, after in cells]
    table(title, [*header, "growth"], rows)
    # Linear work grows 10 times and quadratic work 100 times. The margin is for noise.
    check("worst growth at ten times the size", max(row[-1] for row in rows), at_most=20)
