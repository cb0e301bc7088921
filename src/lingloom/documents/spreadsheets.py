"""From a CSV or Excel file, as people save it, to headers and rows. `read_tables` is the way in."""

import asyncio
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lingbase.errors import Refusal
from lingbase.limits import MAX_RECORD_BYTES, too_large
from lingbase.phrases import Phrase
from lingloom.documents.archives import is_office_file
from lingloom.documents.base import Rows, Unreadable
from lingloom.documents.reader import Reader

HEADER_WITHIN = 30
_MAX_HEADER_CHARS = 10_000
_SEPARATORS = ",;\t|，"
_FENCE = re.compile(r"\A\s*```.*\n|^```\s*\Z", re.MULTILINE)

Score = Callable[[Sequence[str]], int]
"""Given a row's cells as `heading_key` makes them, how many of its columns the caller can use."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    """In NFC, without spaces around them, and as many as the header has."""


class Table(NamedTuple):
    sheet: str
    """Empty for CSV."""
    header: list[str]
    """Empty, like the rows, if no row of the sheet scores."""
    rows: list[Row]

    def place(self, row: Row) -> str:
        return Phrase("{}, row {}", self.sheet, row.line) if self.sheet else Phrase("line {}", row.line)


async def read_tables(
    reader: Reader, data: bytes, source: str, score: Score, encoding: str = "utf-8"
) -> list[Table]:
    """A table for each header in each visible sheet. The bytes give the type, and `source` names them.

    The header is the row near the top that scores best. Titles above it and empty rows are left out.
    """
    if len(data) > MAX_RECORD_BYTES:
        raise too_large(source)
    if not is_office_file(data):
        return await asyncio.to_thread(csv_tables, _decode(data, source, encoding), source, score)
    try:
        sheets = await reader.sheets(data)
    except Unreadable as refusal:
        raise Unreadable("{} cannot be read. {}", source, refusal.message) from None
    return await asyncio.to_thread(lambda: [table for sheet in sheets for table in _tables(*sheet, score)])


def csv_tables(text: str, source: str, score: Score) -> list[Table]:
    """The same for a text, with whichever separator gives the best header."""
    lines = io.StringIO(_FENCE.sub("\n", text.removeprefix("\ufeff")), newline="").readlines()
    above, separator = _header_line(lines, score)
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(above + reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        message = "{}, line {}: {}. Look for a stray quotation mark."
        raise Refusal("invalid_csv", message, source, above + reader.line_num, error) from None
    return list(_tables("", rows, score, source))


def heading_key(heading: str) -> str:
    """Without letter case, spaces, punctuation or a remark in brackets."""
    return re.sub(r"\([^()]*\)|[\W_]", "", unicodedata.normalize("NFKC", heading[:200])).lower()


def _decode(data: bytes, source: str, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        message = Phrase("There is no encoding {!r}. Try gb18030 or cp1252.", encoding[:50])
        raise Refusal("invalid_encoding", message) from None
    except UnicodeError:
        raise Refusal(
            "not_utf8",
            '{} is not {} text. In Excel, save it as .xlsx or as "CSV UTF-8". Or name its encoding, such as '
            "--encoding gb18030 for a plain CSV from Chinese Windows.",
            source,
            encoding.upper(),
        ) from None


def _header_line(lines: list[str], score: Score) -> tuple[int, str]:
    """How many lines stand above the header, and its separator."""
    top = [number for number, line in enumerate(lines[:1000]) if line.strip()][:HEADER_WITHIN]

    def fit(number: int, separator: str) -> tuple[int, int]:
        text = "".join(lines[number : number + 5])[:_MAX_HEADER_CHARS]  # a heading can hold a line break
        cells = next(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
        return score(_keys(cells)), len(cells)

    fits = {(number, separator): fit(number, separator) for number in top for separator in _SEPARATORS}
    best, separator = max(fits, key=fits.__getitem__, default=(0, ","))
    return next((number for number in top if fits[number, separator][0] >= 2), best), separator


def _tables(sheet: str, rows: Rows, score: Score, csv_source: str = "") -> Iterator[Table]:
    scores = [score(_keys(cells)) for _, cells in rows[:HEADER_WITHIN]]
    if not (best := max(scores, default=0)):
        if rows:
            yield Table(sheet, [], [])
        return
    # A narrower list may stand above the best header. One known word alone is more likely a title.
    least = min(best, 2)
    start = next(number for number, found in enumerate(scores) if found >= least)
    table, keys = Table(sheet, [], []), None
    for line, cells in rows[start:]:
        cells = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
        found = _keys(cells)
        if not keys or _is_next_header(found, keys, score):
            table, keys = Table(sheet, cells, []), found
            yield table
            continue
        width = len(table.header)
        if csv_source and (surplus := "".join(cells[width:])):
            raise Refusal(
                "ragged_row",
                "{}, line {}: {!r} is past the last column. Quote a value that holds the separator.",
                csv_source,
                line,
                surplus[:100],
            )
        table.rows.append(Row(line, cells[:width] + [""] * (width - len(cells))))


def _is_next_header(keys: list[str], last: list[str], score: Score) -> bool:
    """Values can be words that head columns elsewhere, such as "user", so a score alone is not enough."""
    filled = set(filter(None, keys))
    if filled == set(filter(None, last)):
        return True
    return score(keys) >= 2 and (score(keys) == len(filled) or len(filled.intersection(last)) >= 2)


def _keys(cells: Sequence[str]) -> list[str]:
    return [cell and heading_key(cell) for cell in cells]
