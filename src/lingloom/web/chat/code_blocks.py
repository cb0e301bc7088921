"""Where a Markdown text has blocks of code, fenced or indented, also inside lists and quotes."""

import io
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote

_SIGNS = ("```", "~~~", "    ", "\t")


def split(text: str) -> Iterator[tuple[str, str]]:
    """The whole text, as pairs of prose and the code that follows it. Either may be empty."""
    if not any(sign in text for sign in _SIGNS):
        yield text, ""
        return
    lines, done = io.StringIO(text, newline="").readlines(), 0
    for token in _BLOCKS.parse(text):
        if token.type in ("fence", "code_block") and token.map:
            start, end = token.map
            yield "".join(lines[done:start]), "".join(lines[start:end])
            done = end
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
