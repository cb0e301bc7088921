"""Word documents. They have no fixed pages."""

from collections.abc import Iterable, Iterator

import anydoc

from lingloom.documents.archives import check_archive
from lingloom.documents.base import Unreadable
from lingloom.documents.passages import Block, Heading, Table
from lingloom.documents.tables import table_blocks


def read(data: bytes) -> Iterator[Block]:
    check_archive(data)
    try:
        document = anydoc.to_document(data, "docx")
    except anydoc.ResourceLimitError as error:
        raise Unreadable(
            "It is too large or deep when unpacked ({}). Split it into parts.", error.limit
        ) from None
    return _Walk({note.id: note.blocks for note in document.notes}).blocks(document.blocks)


class _Walk:
    def __init__(self, notes: dict[str, list[anydoc.Block]]) -> None:
        self._notes = notes

    def blocks(self, blocks: Iterable[anydoc.Block]) -> Iterator[Block]:
        for block in blocks:
            match block.kind:
                case "heading":
                    yield Heading(block.level or 1, self._inline(block.content))
                case "paragraph":
                    yield self._inline(block.content)
                case "list" if block.list:
                    yield self._list(block.list)
                case "table" if block.table:
                    yield from self._table(block.table)
                case "math":
                    yield f"$${block.text}$$"
                case _:
                    yield block.text or ""
                    yield from self.blocks(block.blocks or ())

    def _text(self, blocks: Iterable[anydoc.Block]) -> str:
        lines = []
        for block in self.blocks(blocks):
            match block:
                case str(text) | Heading(_, text):
                    lines.append(text)
                case Table(header, rows):
                    lines += (header.partition("\n")[0], *rows)
        return "\n".join(filter(None, lines))

    def _list(self, listing: anydoc.List) -> str:
        items = []
        for number, item in enumerate(listing.items, listing.start):
            marker = item.marker_label or _marker(listing.marker, number)
            items.append(f"{marker} {self._text(item.blocks)}".replace("\n", "\n  "))
        return "\n".join(items)

    def _table(self, table: anydoc.Table) -> Iterator[Block]:
        grid = table.grid
        if table.kind == "layout" or all(len(row) == 1 for row in grid):
            return self.blocks(b for row in grid for slot in row if slot.cell for b in slot.cell.blocks)
        rows: list[list[str]] = []
        for row in grid:
            rows.append([])
            for column, slot in enumerate(row):
                if cell := slot.cell:
                    rows[-1].append(self._text(cell.blocks))
                else:  # a cell that spans rows is repeated in each, since the table may be cut between them
                    rows[-1].append(rows[-2][column] if slot.origin_col == column else "")
        return table_blocks(rows)

    def _inline(self, content: list[anydoc.Inline] | None) -> str:
        return "".join([self._words(inline) for inline in content or ()]).replace("~~~~", "")

    def _words(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text" if inline.style and inline.style.strike:
                return f"~~{inline.text}~~"
            case "math":
                return f"${inline.text}$"
            case "line_break":
                return "\n"
            case "checkbox":
                return "[x] " if inline.checked else "[ ] "
            case "note_ref" if note := self._notes.pop(inline.note_id or "", None):
                return f" ({self._text(note).strip()})"
        return inline.text or inline.alt or self._inline(inline.content)


def _marker(kind: str, number: int) -> str:
    """Letters matter in a multiple-choice question, whose answer names one."""
    if kind.endswith("alpha") and 1 <= number <= 26:
        return f"{chr(ord('A' if kind.startswith('upper') else 'a') + number - 1)}."
    return "-" if kind == "bullet" else f"{number}."
