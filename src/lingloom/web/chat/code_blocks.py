"""Where a Markdown text has blocks of code, fenced or indented, also inside lists and quotes."""

import io
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote

_FENCES = ("```", "~~~")
_MAX_PARSED_LINES = 10_000
"""A model that loops can write a million, and all other users wait while they are parsed."""
_FORMULA_EDGE = re.compile(r"\\\[$|\\\]|^\$\$$", re.M)
_PLAIN_BLOCK = re.compile(r"^(`{3,})[^`\r\n]*\r?\n.*?(?:^ {0,3}\1`*[ \t]*\r?(?:\n|\Z)|\Z)", re.M | re.S)


def split(text: str) -> Iterator[tuple[str, str]]:
    """The whole text, as pairs of prose and the code that follows it. Either may be empty."""
    is_huge = max(text.count("\n"), text.count("\r")) > _MAX_PARSED_LINES
    between = _unparsed if is_huge else _parsed
    done = 0
    # The parser is slow, and most code is fenced at the margin, where it ends any list or quote before it.
    for block in _PLAIN_BLOCK.finditer(text):
        before = text[done : block.start()]
        if not is_huge and any(fence in before for fence in _FENCES):  # this may end another block
            break
        yield from between(before)
        yield "", block[0]
        done = block.end()
    yield from between(text[done:])


def _unparsed(text: str) -> Iterator[tuple[str, str]]:
    yield text, ""


def _parsed(text: str) -> Iterator[tuple[str, str]]:
    if not any(sign in text for sign in (*_FENCES, "    ", "\t")):
        yield text, ""
        return
    lines, done = io.StringIO(text, newline="").readlines(), 0
    in_formula = False  # where an indented line after a blank one is no code
    for token in _BLOCKS.parse(text):
        if token.map and (token.type == "fence" or (token.type == "code_block" and not in_formula)):
            start, end = token.map
            yield "".join(lines[done:start]), "".join(lines[start:end])
            done, in_formula = end, False
        else:
            for edge in _FORMULA_EDGE.findall(token.content):
                in_formula = not in_formula if edge == "$$" else edge == "\\["
    yield "".join(lines[done:]), ""


def _marked_quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A quote ends with its marks. The stock rule reads on past them, which can take quadratic time."""
    after = start + 1
    if not silent and blockquote(state, start, after, True):
        while after < end and state.sCount[after] >= state.blkIndent and blockquote(state, after, end, True):
            after += 1
    return blockquote(state, start, after, silent)


# No underlined headings: formulas often have an equals sign on a line of its own.
_BLOCKS = (
    MarkdownIt("zero").enable(["code", "fence", "blockquote", "hr", "list", "heading"]).disable("inline")
)
_BLOCKS.block.ruler.at("blockquote", _marked_quote, {"alt": ["paragraph", "blockquote", "list"]})
