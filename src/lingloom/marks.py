"""Finding the marks, such as [1], with which an answer cites passages. Code and formulas hold none."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_ONE = r"[\[【](?P<one>\d{1,3})[\]】](?!\()"
# A list counts only at the end of a clause, since an interval or an array looks the same.
_SEVERAL = r"(?<![=∈])(?<![=∈] )[\[【](?P<several>\d{1,3}(?: ?[,，、] ?\d{1,3}){1,9})[\]】](?= ?[^\w\s(]| *$)"
_MARK = re.compile(f"{_ONE}|{_SEVERAL}", re.MULTILINE)
_CODE_OR_FORMULA = re.compile(
    r"""
      (?<!`)(`++)(?:(?!\n\n).){1,2000}?(?<!`)\1(?!`)
    | \$\$[^$]*+\$\$
    | \$(?!\s)[^$\n]++(?<!\s)\$(?!\d)
    | \\[(\[](?:(?!\\[()\[\]])\\.|[^\\])*+\\[)\]]
    """,
    re.DOTALL | re.VERBOSE,
)
_STRING_OR_REST = re.compile(r'("(?:[^"\\]|\\.)*+")|[^"]+')
_ITEM = r"(?:[-*+]|\d{1,9}[.)])[ \t]"
_FENCE = re.compile(rf"[ \t>]*+(?:{_ITEM})?[ \t]*+(`{{3,}}+(?!.*`)|~{{3,}})")
_LIST_ITEM = re.compile(rf" {{0,3}}{_ITEM}")


class Mark(NamedTuple):
    start: int
    end: int
    numbers: tuple[int, ...]


def find_marks(text: str) -> Iterator[Mark]:
    if not _MARK.search(text):
        return
    lines = _without_code_blocks(_only_strings(text))
    prose = _CODE_OR_FORMULA.sub(lambda found: _blanked(found[0]), "\n".join(lines))
    for found in _MARK.finditer(prose):
        numbers = tuple(map(int, re.findall(r"\d+", found[0])))
        if all(numbers):
            yield Mark(*found.span(), numbers)


def without_marks(text: str) -> str:
    return _rewritten(text, lambda before, mark: before.removesuffix(" "))


def with_spaced_marks(text: str) -> str:
    """A document's own [1] as [ 1 ], which means the same and is no citation when a model quotes it."""
    return _rewritten(text, lambda before, mark: f"{before}{mark[0]} {mark[1:-1]} {mark[-1]}")


def _rewritten(text: str, rewrite: Callable[[str, str], str]) -> str:
    """`rewrite` gets each mark, after the text that leads up to it."""
    parts, start = [], 0
    for mark in find_marks(text):
        parts.append(rewrite(text[start : mark.start], text[mark.start : mark.end]))
        start = mark.end
    return "".join([*parts, text[start:]])


def _only_strings(text: str) -> str:
    """Of a typed answer, whose arrays look like marks. Other text stays as it is."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _STRING_OR_REST.sub(lambda found: found[1] or _blanked(found[0]), text)


def _without_code_blocks(text: str) -> Iterator[str]:
    """Its lines, with those of fenced and indented code blanked."""
    fence, is_in_list, may_indent = "", False, True
    for line in text.split("\n"):
        if fence:
            bare = line.strip(" \t\r>")
            fence = "" if bare.startswith(fence) and not bare.strip(fence[0]) else fence
        elif not line.strip():
            may_indent = True
        elif may_indent and not is_in_list and line.startswith(("    ", "\t")):
            pass
        else:
            is_in_list = bool(_LIST_ITEM.match(line)) or (
                is_in_list and (line[0].isspace() or not may_indent)
            )
            may_indent = False
            if not (opening := _FENCE.match(line)):
                yield line
                continue
            fence = opening[1]
        yield _blanked(line)


def _blanked(text: str) -> str:
    return "_" * len(text)
