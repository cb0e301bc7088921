"""Excel workbooks."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import openpyxl
from openpyxl.utils import column_index_from_string

from lingloom.documents.archives import check_archive
from lingloom.documents.base import Sheets, Unreadable
from lingloom.documents.passages import Block, Heading
from lingloom.documents.tables import table_blocks

MAX_TABLE_CHARS = 16_000_000

_MERGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_PERCENT = re.compile(r"0(?:\.(0+))?%")


def read(data: bytes) -> Iterator[Block]:
    for name, rows in sheets(data):
        if blocks := list(table_blocks(rows)):
            yield Heading(1, name)
            yield from blocks


def sheets(data: bytes) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """The name and rows of each sheet that is not hidden. Empty rows are kept, so rows can be counted."""
    check_archive(data)
    workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    sheet: Any
    for sheet in workbook.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
            yield sheet.title, _rows(sheet)


def cells(data: bytes) -> Sheets:
    """Only so much that the parent process can hold it."""
    found: Sheets = []
    room = MAX_TABLE_CHARS
    for name, rows in sheets(data):
        found.append((name, []))
        for number, row in enumerate(rows, 1):
            while row and not row[-1].strip():
                row.pop()
            if row:
                found[-1][1].append((number, row))
            if (room := room - len(row) - sum(map(len, row))) < 0:
                raise Unreadable("It has over {} million characters. Split it up.", MAX_TABLE_CHARS // 10**6)
    return found


def _rows(sheet: Any) -> Iterator[list[str]]:
    """A cell that is merged over rows, such as the class of its students, is repeated in each."""
    merges = defaultdict[int, dict[int, int]](dict)  # by first row and column, the last row
    with sheet._get_source() as source:  # openpyxl offers merges only if it loads every cell at once
        for letters, first, last in _MERGE.findall(source.read()):
            merges[int(first)][column_index_from_string(letters.decode()) - 1] = int(last)
    repeated: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        texts = [_shown(cell) for cell in row]
        repeated = {column: merge for column, merge in repeated.items() if merge[0] >= number}
        if any(texts):
            for column, (_, text) in repeated.items():
                texts += [""] * (column + 1 - len(texts))
                texts[column] = text
        for column, last in merges.pop(number, {}).items():
            if column < len(texts):
                repeated[column] = (last, texts[column])
        yield texts


def _shown(cell: Any) -> str:
    """A cell's value, with those parts of its format that change what it means."""
    match cell.value:
        case None:
            return ""
        case str(text):
            return text
        case bool(truth):
            return str(truth).upper()
        case int(number) | float(number):
            return _number(number, cell.number_format)
        case datetime() as moment if moment.time() == time():
            return str(moment.date())
    return str(cell.value)


def _number(number: float, number_format: str) -> str:
    if percent := _PERCENT.search(number_format):
        return f"{number:.{len(percent[1] or '')}%}"
    text = str(number) if isinstance(number, int) else f"{number:.15g}"  # Excel shows 15 digits at most
    return text if number_format.strip("0") else text.zfill(len(number_format))
