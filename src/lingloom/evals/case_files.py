"""Reading cases from JSON Lines, or from a table as a spreadsheet saves it."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from lingbase.errors import Refusal
from lingbase.files import decode_text
from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.documents.base import suffix_of
from lingloom.documents.reader import Reader
from lingloom.documents.spreadsheets import Row, Table, heading_key, read_tables
from lingloom.evals.cases import Case, check_count

_OTHER_HEADINGS = {
    "name": "id 名称 编号",
    "input": "question 输入 问题",
    "history": "历史",
    "contains": "mustcontain 包含 必须包含",
    "not_contains": "mustnotcontain 不包含 不得包含",
    "pattern": "regex 正则",
    "node": "节点",
    "tool": "工具",
    "cites": "引用",
    "rubric": "评分标准",
    "judge": "评审",
    "date": "日期",
    "note": "notes 备注",
}
_KEYS = {
    heading_key(heading): key
    for key in Case.model_fields
    for heading in (key, *_OTHER_HEADINGS.get(key, "").split())
}
_ONE_A_LINE = ("contains", "not_contains", "pattern", "tool", "not_tool", "cites")
_IN_JSON = ("history", "results", "output", "output_schema")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")

Found = Iterator[tuple[str, dict[str, Any]]]
"""Where each case stands, and its keys."""


async def read_cases(reader: Reader, data: bytes, name: str, encoding: str = "utf-8") -> list[Case]:
    """A name that ends in .jsonl or .json, or text that starts with a brace, is JSON. The rest is a table."""
    if suffix_of(name) in (".jsonl", ".ndjson", ".json") or re.match(rb"(\xef\xbb\xbf)?\s*\{", data):
        found = _objects(decode_text(data, name), name)
    else:
        found = _rows(await read_tables(reader, data, name, _score, encoding), name)
    return await asyncio.to_thread(_cases, found, name)


def _cases(found: Found, name: str) -> list[Case]:
    cases = []
    for place, given in found:
        cases.append(Case.checked(given, Phrase("{}, {},", name, place)))
        check_count(len(cases), name)
    if not cases:
        message = "{} holds no case. Write one a line, like {}, or a table with a column named input."
        raise Refusal("no_cases", message, name, '{"input": "Hi", "contains": "Hello"}')
    return cases


def _objects(text: str, name: str) -> Found:
    """An object may take several lines, and a list of them will do too."""
    start, end, line = 0, 0, 1
    while following := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise Refusal("invalid_json", "{}, line {}, is not valid JSON: {}.", name, line, error) from None
        is_list = isinstance(value, list)
        for number, each in enumerate(value if is_list else [value], 1):
            place = Phrase("case {} of line {}", number, line) if is_list else Phrase("line {}", line)
            if not isinstance(each, dict):
                raise Refusal(
                    "invalid_json", "{}, {}, is not an object like {}.", name, place, '{"input": "Hi"}'
                )
            yield place, each


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON parsers keep only the last of them, which would drop a check."""
    if len(found := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(Phrase("the key {!r} stands twice. Put several values in a list", key[:100]))
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _key_of(heading: str) -> str | None:
    """Columns of one check may be numbered, like `contains 2`."""
    unnumbered = _KEYS.get(heading.rstrip("0123456789"))
    return unnumbered if unnumbered in _ONE_A_LINE else _KEYS.get(heading)


def _score(headings: Sequence[str]) -> int:
    keys = [key for key in map(_key_of, headings) if key]
    return len(keys) if "input" in keys else 0


def _rows(tables: Sequence[Table], name: str) -> Found:
    for table in tables:
        if table.sheet and not table.header and len(tables) > 1:
            message = "{}: sheet {!r} has no column named input. Add one, or hide the sheet."
            raise Refusal("missing_column", message, name, table.sheet)
        keys = [_key_of(heading_key(heading)) for heading in table.header]
        for row in table.rows:
            yield table.place(row), _given(table, keys, row, f"{name}, {table.place(row)}")


def _given(table: Table, keys: Sequence[str | None], row: Row, place: str) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for heading, key, cell in zip(table.header, keys, row.cells, strict=True):
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
        if not cell:
            continue
        if key is None:
            raise _unknown_column(heading, cell, place)
        if key in _ONE_A_LINE:
            given.setdefault(key, []).extend(filter(None, map(str.strip, cell.split("\n"))))
        elif key in given:
            raise Refusal("repeated_column", "{}: two columns give the {}. Keep one.", place, key)
        else:
            given[key] = _json_cell(cell, key, place) if key in _IN_JSON else cell
    return given


def _unknown_column(heading: str, cell: str, place: str) -> Refusal:
    """It may be a check whose name is misspelt, and a case must not pass for want of it."""
    column = (
        Phrase("the unknown column {!r}", heading[:100]) if heading else Phrase("a column without a heading")
    )
    advice = suggest(heading.lower(), Case.model_fields) or Phrase(" Use: {}.", ", ".join(Case.model_fields))
    return Refusal("unknown_column", "{}: {!r} is in {}.{}", place, cell[:50], column, advice)


def _json_cell(cell: str, key: str, place: str) -> Any:
    try:
        return _DECODER.decode(cell.lower() if cell in ("TRUE", "FALSE") else cell)
    except (ValueError, RecursionError) as error:
        hint = Phrase(" For words that the answer must hold, use the column contains.")
        message = "{}: the {} is not valid JSON: {}.{}"
        raise Refusal("invalid_json", message, place, key, error, hint if key == "output" else "") from None
