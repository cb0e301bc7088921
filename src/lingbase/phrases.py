"""Text for people. Code words it in English, and an interface translates it just before it is shown.

A catalog is a JSON object from each English template to its Chinese. In Python a template's fields have no
names, as in `{}`, `{!r}` and `{:,}`, and the Chinese refers to them by position, as `{0}`. `{!c}` gives a
clause a capital letter. A literal brace has to come in as a value.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from functools import cache

English = str
"""Marks a parameter that takes a template of the catalog, or a finished `Phrase`."""

_PACKED = "\x1e"


class Phrase(str):
    """English text that remembers its template and values. A value that is a phrase is translated too."""

    template: str
    values: tuple[str, ...]

    def __new__(cls, template: English, *values: object) -> Phrase:
        if not values:  # braces are then only text
            return template if isinstance(template, Phrase) else _build(template, ())
        fields = [field for field, _ in _split(template)[1]]
        return _build(template, tuple(_shown(*pair) for pair in zip(fields, values, strict=True)))

    def __str__(self) -> str:
        """Stay a phrase inside an exception."""
        return self

    def __add__(self, other: str) -> str:
        return _build("{}{}", (self, other))

    def __radd__(self, other: str) -> str:
        return _build("{}{}", (other, self))

    def __reduce__(self) -> tuple[object, ...]:
        return _build, (self.template, self.values)


def joined(separator: English, parts: Iterable[str]) -> Phrase:
    """`str.join` for phrases."""
    values = [each for part in parts for each in (Phrase(separator), part)][1:]
    return Phrase("{}" * len(values), *values)


def unless_changed(text: str, cleaned: str) -> str:
    """Keep a phrase through a cleaning that found nothing to do."""
    return text if cleaned == text else cleaned


def is_chinese(language: str | None) -> bool:
    """`language` is a tag such as zh-CN, a locale, or an Accept-Language header."""
    return (language or "").lower().startswith("zh")


def locale() -> str:
    return os.environ.get("LC_ALL") or os.environ.get("LC_MESSAGES") or os.environ.get("LANG", "")


def translate(text: English, language: str | None) -> str:
    """What the catalog lacks, such as a service's own words, stays as it is."""
    return _chinese(Phrase(text)) if is_chinese(language) else text


def pack(text: str) -> str:
    """For a column of text: the English, followed by what `unpack` needs to make it a phrase again."""
    if not getattr(text, "values", ()) and _PACKED not in text:
        return text
    return f"{text}{_PACKED}{json.dumps(_nested(Phrase(text)))}"


def unpack(stored: str) -> Phrase:
    text, mark, parts = stored.rpartition(_PACKED)
    try:
        return phrase if mark and (phrase := _unnested(json.loads(parts))) == text else Phrase(stored)
    except (ValueError, TypeError, AttributeError, RecursionError):  # it was stored as plain text
        return Phrase(stored)


def _nested(phrase: Phrase) -> list[object]:
    return [phrase.template, *(_nested(each) if isinstance(each, Phrase) else each for each in phrase.values)]


def _unnested(parts: list[object]) -> Phrase:
    template, *values = (_unnested(each) if isinstance(each, list) else str(each) for each in parts)
    return _build(template, tuple(values))


def _split(template: str) -> tuple[str, list[tuple[str, str]]]:
    """The text before the first field, and each field with the text that follows it."""
    head, *pieces = template.split("{")
    return head, [piece.partition("}")[::2] for piece in pieces]


def _shown(field: str, value: object) -> str:
    if field in ("", "!c"):
        return str(value)
    text = f"{{{field}}}".format(value)
    return (
        Phrase("'{}'", text[1:-1]) if field == "!r" and text.startswith("'") and text.endswith("'") else text
    )


def _build(template: str, values: tuple[str, ...]) -> Phrase:
    text = template
    if values:
        head, fields = _split(template)
        pieces = [head]
        for value, (field, tail) in zip(values, fields, strict=True):
            pieces += value[:1].upper() + value[1:] if field == "!c" else value, tail
        text = "".join(pieces)
    phrase = str.__new__(Phrase, text)
    phrase.template, phrase.values = template, values
    return phrase


def _chinese(phrase: Phrase) -> str:
    template = _catalog().get(phrase.template)
    if not phrase.values:
        return phrase if template is None else template
    if template is None and any(map(str.isalpha, phrase.template.replace("{!r}", ""))):
        return phrase  # an earlier release stored it, and half a translation would be worse than none
    values = [_chinese(each) if isinstance(each, Phrase) else each for each in phrase.values]
    head, fields = _split(template or phrase.template)
    pieces = [head]
    for position, (field, tail) in enumerate(fields):
        pieces += values[int(field) if template else position], tail
    return _spaced(list(filter(None, pieces)))


def _spaced(pieces: list[str]) -> str:
    """Chinese keeps a space from a Latin name or a figure, and only here is it known which a value is."""
    text = pieces[:1]
    for piece in pieces[1:]:
        low, high = sorted((text[-1][-1], piece[0]))
        text.append(f" {piece}" if " " < low <= "~" and "\u4e00" <= high <= "\u9fff" else piece)
    return "".join(text)


@cache
def _catalog() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "zh.json"), "rb") as file:
        return dict(json.load(file))
