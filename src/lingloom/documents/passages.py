"""Cuts a document's headings, text and tables into passages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple
from zlib import crc32

from lingloom.documents.base import MAX_PIECE_CHARS, Piece

MAX_HEADING_CHARS = 200
MAX_HEADING_LEVELS = 6
_PARTS_AT_ONCE = 100_000  # joining takes some 200 bytes for each, and a part may be one word

# Places to cut, best first: paragraphs, sentences, lines, then clauses and words.
_BREAKS = (
    re.compile(r"\n[ \t]*\n"),
    re.compile(r"""[.!?](?<!\d\.)["'”’)\]]*\s|[。！？]+[”’」』）]*"""),
    re.compile(r"\n"),
    re.compile(r"[\s，；、]"),
)


class Page(NamedTuple):
    """The start of a page or slide."""

    number: int
    keeps_headings: bool = True
    """A page goes on under the headings before it. A slide does not."""


class Heading(NamedTuple):
    level: int
    text: str


class Table(NamedTuple):
    """Lines of Markdown. The header is repeated in each passage that holds some of the rows."""

    header: str
    rows: Sequence[str]


Block = Page | Heading | Table | str


def one_line(text: str) -> str:
    return " ".join(text.split())


def cut(blocks: Iterable[Block]) -> list[Piece]:
    return [
        Piece(page, heading, text)
        for page, heading, content in _sections(blocks)
        for part in _join([part for block in content for part in _parts(block)], MAX_PIECE_CHARS, "\n\n")
        if (text := part.strip("\n").rstrip())
    ]


def _sections(blocks: Iterable[Block]) -> Iterator[tuple[int | None, str, list[Table | str]]]:
    """The runs of text and tables that share a page and a heading."""
    page: int | None = None
    path: list[Heading] = []
    content: list[Table | str] = []
    is_bare = False  # nothing has followed the last heading yet
    for block in map(_checked, (*blocks, Page(0))):
        if isinstance(block, str | Table):
            if block:
                content.append(block)
            continue
        has_subheading = isinstance(block, Heading) and path and block.level > path[-1].level
        if is_bare and not content and not has_subheading:
            content = [path[-1].text]  # or a title slide could never be found
        if content:
            yield page, " › ".join([heading.text for heading in path[-MAX_HEADING_LEVELS:]]), content
        content, is_bare = [], isinstance(block, Heading)
        if isinstance(block, Heading):
            path = [heading for heading in path if heading.level < block.level] + [block]
        else:
            page, path = block.number, path if block.keeps_headings else []


def _checked(block: Block) -> Block:
    """A whole paragraph in a heading's style is text, and a blank one is nothing."""
    if isinstance(block, Heading):
        text = one_line(block.text)
        return Heading(block.level, text) if 0 < len(text) <= MAX_HEADING_CHARS else text
    return block.rstrip().lstrip("\n") if isinstance(block, str) else block


def _parts(block: Table | str) -> list[str]:
    if isinstance(block, str):
        return _split(block, MAX_PIECE_CHARS)
    if not block.rows or len(block.header) > MAX_PIECE_CHARS // 2:
        return _parts("\n\n".join([block.header, *block.rows]))
    room = MAX_PIECE_CHARS - len(block.header) - 1
    rows = [part for row in block.rows for part in _split(row, room)]
    return [f"{block.header}\n{part}" for part in _join(rows, room, "\n")]


def _split(text: str, limit: int, breaks: Sequence[re.Pattern[str]] = _BREAKS) -> list[str]:
    if len(text) <= limit:
        return [text]
    if not breaks:
        return [text[start : start + limit] for start in range(0, len(text), limit)]
    spans = pairwise(chain([0], (found.end() for found in breaks[0].finditer(text)), [len(text)]))
    parts = (part for start, end in spans for part in _split(text[start:end], limit, breaks[1:]))
    joined: list[str] = []
    while batch := list(islice(parts, _PARTS_AT_ONCE)):
        joined += _join(batch, limit)
    return joined


def _join(parts: list[str], limit: int, separator: str = "") -> list[str]:
    """Join neighbours while they fit, in an order that a hash of their text decides.

    Filling passages from the top would move every later cut when one paragraph grows. This way an edit
    changes only the passages around it, and the others keep their vectors.
    """
    if len(parts) < 2:
        return parts
    sizes = [len(part) + len(separator) for part in parts]
    other_end = list(range(len(parts)))  # of the run that starts or ends at this part
    for right in sorted(range(1, len(parts)), key=lambda index: crc32(parts[index].encode(errors="ignore"))):
        first, last = other_end[right - 1], other_end[right]
        if sizes[first] + sizes[right] <= limit + len(separator):
            sizes[first] += sizes[right]
            other_end[first], other_end[last] = last, first
    joined, first = [], 0
    while first < len(parts):
        joined.append(separator.join(parts[first : other_end[first] + 1]))
        first = other_end[first] + 1
    return joined
