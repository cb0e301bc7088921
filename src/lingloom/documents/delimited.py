"""CSV and its kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from lingloom.documents.base import MAX_DOCUMENT_BYTES
from lingloom.documents.passages import Block
from lingloom.documents.plain import decode
from lingloom.documents.tables import table_blocks

SAMPLE_CHARS = 50_000
SAMPLE_ROWS = 50

csv.field_size_limit(MAX_DOCUMENT_BYTES)


def read(data: bytes) -> Iterator[Block]:
    text = decode(data)
    if named := re.match(r"sep=(.)\n", text):  # Excel's way to say it
        return table_blocks(_rows(text[named.end() :], named[1]))
    return table_blocks(_rows(text, max("\t;,|", key=lambda separator: _fit(text, separator))))


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    lines = (line[0] for line in re.finditer(r".*\n|.+", text))  # StringIO would hold four bytes a character
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fit(text: str, separator: str) -> tuple[int, int]:
    """How many rows the separator cuts into the same number of cells, and that number."""
    widths = Counter(map(len, islice(_rows(text[:SAMPLE_CHARS], separator), SAMPLE_ROWS)))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
