"""CSV that spreadsheets open as it is meant."""

import codecs
import csv
import io
from collections.abc import Iterable, Sequence

MEDIA_TYPE = "text/csv; charset=utf-8"

# Excel's East Asian editions take the full-width signs too.
_STARTS_FORMULA = tuple("=+-@＝＋－＠")


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """UTF-8 with the mark that Excel needs to know it. No text becomes a formula."""
    sheet = io.StringIO()
    # All text is quoted, since a spreadsheet that splits at semicolons would otherwise find new cells in it.
    writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(cell) for cell in row] for row in (header, *rows))
    return codecs.BOM_UTF8 + sheet.getvalue().encode(errors="replace")


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_STARTS_FORMULA) else cell
