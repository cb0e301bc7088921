"""HTML. Nothing that a page points to is fetched."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from lingloom.documents.base import Unreadable
from lingloom.documents.passages import Block, Heading, one_line
from lingloom.documents.plain import decode
from lingloom.documents.tables import table_blocks

MAX_SPAN = 100

_CHARSET = re.compile(rb"""<meta[^<>]+charset=["']?([\w-]+)""", re.IGNORECASE)
# Browsers read these labels as a larger set of characters, and pages rely on it.
_ENCODINGS = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252", "us-ascii": "cp1252"}
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_UNSEEN = ("head", "script", "style", "template", "noscript", "svg", "nav", "button", "select", "annotation")
_PARAGRAPHS = (
    *("p", "div", "section", "article", "main", "header", "footer", "aside", "blockquote", "figure", "hr"),
    *("figcaption", "caption", "details", "summary", "address", "dl", "ul", "ol", "table", "td", "th"),
)
_LINES = ("br", "li", "dt", "dd", "tr")
_SPACES = re.compile(r"[ \t\n]+")


def read(data: bytes) -> Iterator[Block]:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root: Any = etree.fromstring(_decoded(data).encode(), parser)
    if parser.error_log.filter_from_fatals():
        raise Unreadable("Its tags are nested too deeply. Print it to PDF from a browser.")
    if root is None:
        return
    title = root.findtext("head/title")
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    if title and root.find(".//h1") is None:
        yield Heading(0, title)
    yield from _blocks(root)


def _decoded(data: bytes) -> str:
    declared = None if data.startswith(codecs.BOM_UTF8) else _CHARSET.search(data, 0, 4096)
    if declared is None:
        return decode(data)
    label = declared[1].decode().lower()
    return decode(data, _ENCODINGS.get(label, label))


def _blocks(root: Any) -> Iterator[Block]:
    words: list[str] = []
    walk: Any = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        whole = _whole(element) if event == "start" else None
        if whole is not None or element.tag in _PARAGRAPHS:
            yield _paragraph(words)
            words = []
        if whole is not None:
            yield from whole
            walk.skip_subtree()
        elif event == "start":
            words += (_opening(element), _SPACES.sub(" ", element.text or ""))
        else:
            words.append(_SPACES.sub(" ", element.tail or ""))
    yield _paragraph(words)


def _whole(element: Any) -> list[Block] | None:
    """The blocks of an element that is read as one, or None if we must look inside it."""
    if element.tag in _HEADINGS:
        return [Heading(int(element.tag[1]), _text(element).strip("¶\u200b "))]
    if element.tag == "pre":
        return [_text(element)]
    # A table that holds these lays the page out, and is no data.
    if element.tag == "table" and next(element.iterdescendants("table", *_HEADINGS), None) is None:
        return [one_line("".join(map(_text, element.iter("caption")))), *table_blocks(_rows(element))]
    return None


def _opening(element: Any) -> str:
    if element.tag == "img":
        return f" {one_line(element.get('alt', ''))} "
    return {"li": "\n- ", "sup": "^"}.get(element.tag) or "\n" * (element.tag in _LINES)


def _paragraph(words: list[str]) -> str:
    return "\n".join([line for line in map(one_line, "".join(words).split("\n")) if line not in ("", "-")])


def _text(element: Any) -> str:
    return "".join(
        [
            (inner.tail or "") * (inner is not element)
            if event == "end"
            else ("\n" if inner.tag in ("p", "div") else _opening(inner)) + (inner.text or "")
            for event, inner in etree.iterwalk(element, events=("start", "end"))
        ]
    )


def _rows(table: Any) -> Iterator[list[str]]:
    """A cell that spans rows is repeated in each, since the table may be cut between them."""
    below: dict[int, dict[int, str]] = {}
    for number, row in enumerate(table.iter("tr")):
        cells, column = below.pop(number, {}), 0
        for cell in row.iter("td", "th"):
            while column in cells:
                column += 1
            spanned = dict.fromkeys(range(column, column + _span(cell, "colspan")), "")
            spanned[column] = _text(cell)
            cells |= spanned
            for later in range(number + 1, number + _span(cell, "rowspan")):
                below.setdefault(later, {}).update(spanned)
        yield [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _span(cell: Any, name: str) -> int:
    span = cell.get(name, "").strip()
    return min(int(span), MAX_SPAN) if span.isdecimal() else 1
