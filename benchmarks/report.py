"""What every benchmark shares: timing, and one way to print a ratio beside its target."""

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
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    bound = f"at least {at_least:g}" if at_least is not None else f"at most {at_most:g}"
    console.print(f"{'met   ' if met else 'MISSED'} {name}: {value:,.2f} ({bound})", markup=False)
    if not met:
        missed.append(name)


def growth(title: str, header: list[str], small: dict, large: dict) -> None:
    """A value is milliseconds, or milliseconds and megabytes."""
    cells = [
        [name, *(v if isinstance(v, tuple) else (v,) for v in (small[name], large[name]))] for name in small
    ]
    rows = [(name, *before, *after, after[0] / before[0]) for name, before, after in cells]
    table(title, [*header, "growth"], rows)
    # Linear work grows 10 times and quadratic work 100 times. The margin is for noise.
    target("worst growth at ten times the size", max(row[-1] for row in rows), at_most=20)
