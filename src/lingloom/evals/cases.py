"""A case: a message for a team, and what must hold of the answer."""

import datetime
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, ValidationError, field_validator

from lingbase.errors import Refusal
from lingbase.limits import MAX_TEXT_CHARS
from lingbase.names import suggest
from lingbase.phrases import English, Phrase
from lingloom.catalog.teamfile import issues_of
from lingloom.errors import Invalid
from lingloom.records import Issue
from lingloom.specs import Spec
from lingloom.text import exact_json, storable
from lingloom.tools.arguments import matcher, schema_fault

MAX_CASES = 10_000
CHECKS = ("contains", "not_contains", "pattern", "node", "tool", "not_tool", "cites", "output", "rubric")


def _as_text(value: object) -> object:
    """Only a whole number is sure to read as it was written."""
    if type(value) is int:
        return str(value)
    return storable(value) if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError(Phrase("must not be empty"))
    return text


def _usable_pattern(pattern: str) -> str:
    if matcher(pattern) is None:
        raise ValueError(Phrase("must be a regular expression, without look-around or back-references"))
    return pattern


def _iso_day(text: str) -> str:
    """The year must come first, since 01/02 could be either day."""
    with suppress(ValueError):
        if found := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?: 00:00:00)?", text.strip()):
            return datetime.date(*map(int, found.groups())).isoformat()
    raise ValueError(Phrase("must be a day like 2027-01-31, not {!r}", text[:50]))


Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS), BeforeValidator(_as_text)]
Filled = Annotated[Text, AfterValidator(_not_blank)]
Several = Annotated[tuple[Filled, ...], BeforeValidator(_as_list)]
Patterns = Annotated[
    tuple[Annotated[Filled, AfterValidator(_usable_pattern)], ...], BeforeValidator(_as_list)
]
Day = Annotated[str, AfterValidator(_iso_day)]


class Said(Spec):
    role: Literal["user", "assistant"]
    content: Text


class Case(Spec):
    name: Text = ""
    input: Filled
    history: tuple[Said, ...] = ()
    system: Text = ""
    """What an API client would send as its system message."""
    output_schema: dict[str, JsonValue] | None = None
    date: Day | None = None
    user: Text | None = None
    group: Text | None = None
    """With `date` and `user`, what instructions see in place of their variables."""
    results: dict[str, JsonValue] = Field(default={})
    """By tool: what every call returns, or a list with one result for each call."""
    note: Text = ""

    contains: Several = ()
    not_contains: Several = ()
    pattern: Patterns = ()
    node: Text = ""
    tool: Several = ()
    not_tool: Several = ()
    cites: Several = ()
    output: JsonValue = None
    rubric: Text = ""
    judge: Text = ""

    @field_validator("history")
    @classmethod
    def _take_turns(cls, history: tuple[Said, ...]) -> tuple[Said, ...]:
        if [said.role for said in history] != ["user", "assistant"] * (len(history) // 2):
            raise ValueError(
                Phrase("must be a user's message and an assistant's answer, and so on, in pairs")
            )
        return history

    @field_validator("output_schema")
    @classmethod
    def _usable_schema(cls, schema: dict[str, JsonValue] | None) -> dict[str, JsonValue] | None:
        if schema and (fault := schema_fault(schema)):
            raise ValueError(Phrase("cannot be used. {}", fault.removesuffix(".")))
        return schema or None

    @classmethod
    def checked(cls, given: Mapping[str, Any], subject: English) -> Self:
        """A key whose value is null counts as left out, as data frames write one."""
        issues = [
            Issue(key, "unknown_key", "Unknown key.{}", suggest(key, cls.model_fields) or _KEYS)
            for key in given
            if key not in cls.model_fields
        ]
        if issues:
            raise Invalid(subject, issues)
        try:
            return cls.model_validate({key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            raise Invalid(subject, list(issues_of(error, cls))) from None

    @property
    def has_checks(self) -> bool:
        return any(getattr(self, check) not in ((), "", None) for check in CHECKS)

    @property
    def exchanges(self) -> list[tuple[str, str]]:
        texts = [said.content for said in self.history]
        return list(zip(texts[::2], texts[1::2], strict=True))

    @property
    def tool_results(self) -> dict[str, str | tuple[str, ...]]:
        return {
            tool: tuple(map(_result_text, given)) if isinstance(given, list) else _result_text(given)
            for tool, given in self.results.items()
        }


_KEYS = Phrase(" A case can have: {}.", ", ".join(Case.model_fields))


class PlacedCase(NamedTuple):
    position: int
    case: Case
    digest: str
    """The same in any run that has this case, wherever it stands there."""
    sample: int
    """How many cases before it send the same. Each gets replies of its own."""


def placed(cases: Sequence[Case]) -> Iterator[PlacedCase]:
    seen: Counter[str] = Counter()
    for position, case in enumerate(cases):
        whole = digest_of({key: value for key, value in case.stored().items() if key not in ("name", "note")})
        sent = "sent" + digest_of([case.input, case.exchanges, case.system])
        yield PlacedCase(position, case, digest_of([whole, seen[whole]]), seen[sent])
        seen.update((whole, sent))


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def check_count(count: int, subject: English) -> None:
    if count > MAX_CASES:
        raise Refusal(
            "too_many_cases", "{} is over the limit of {:,} cases. Split it.", Phrase(subject), MAX_CASES
        )


def checked_day(text: str) -> str:
    try:
        return _iso_day(text)
    except ValueError as error:
        raise Refusal("invalid_value", "The date {}.", error) from None


def _result_text(value: JsonValue) -> str:
    return storable(value) if isinstance(value, str) else exact_json(value)
