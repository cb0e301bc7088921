"""From rows of cells, in any type of file, to a table in Markdown."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from lingloom.documents.passages import Block, Table, one_line

MAX_TITLE_ROWS = 10


def table_blocks(cells: Iterable[Iterable[str]]) -> Iterator[Block]:
    """Empty rows and columns are left out, and a title above the header becomes text."""
    # Only filled cells are held, since one stray cell can make a sheet 16,384 columns wide.
    rows = (
        filled
        for row in cells
        if (filled := {column: text for column, cell in enumerate(row) if cell and (text := one_line(cell))})
    )
    top = list(islice(rows, MAX_TITLE_ROWS + 1))
    if not top:
        return
    widest = max(top, key=len)
    # A header with an empty corner has few cells too, but it does not start in the first column.
    titles = next(n for n, row in enumerate(top) if len(row) * 2 > len(widest) or min(row) > min(widest))
    for row in top[:titles]:
        yield " ".join(row.values())
    # A row is held as one string, since a string for each cell takes ten times the memory.
    shapes: dict[tuple[int, ...], list[int]] = {}
    packed = [
        (shapes.setdefault(tuple(row), list(row)), "\n".join(row.values()))
        for row in chain(top[titles:], rows)
    ]
    columns = sorted(set[int]().union(*shapes))
    header, *body = (
        _line(dict(zip(shape, text.split("\n"), strict=True)), columns) for shape, text in packed
    )
    yield Table(f"{header}\n|{'---|' * len(columns)}", body)


def _line(row: dict[int, str], columns: list[int]) -> str:
    return "| " + " | ".join([row.get(column, "").replace("|", r"\|") for column in columns]) + " |"
