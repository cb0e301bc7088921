"""From a model's arguments to the parts of an HTTP request. No argument can reach beyond its own place."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from aiohttp import BytesPayload, MultipartWriter, Payload
from pydantic import TypeAdapter

from lingloom.text import to_json
from lingloom.tools.base import Unusable
from lingloom.tools.http import CONTEXT_HEADERS
from lingloom.tools.results import compact_json

FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
VARIABLE = re.compile(r"\{([^{}]+)\}")

_HEADER_NAME = re.compile(r"[a-z0-9.-]+")
# These say who calls, where to, by which method, or how the request is framed.
_RESERVED = re.compile(
    r"accept(-encoding)?|authorization|connection|content-(encoding|length|type)|cookie|expect|host|te|upgrade"
    r"|transfer-encoding|(x-)?forwarded.*|proxy-.*|x-(http-)?method.*|x-(original|rewrite)-.*|x-real-ip"
)
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


@dataclass(frozen=True)
class Parameter:
    argument: str
    name: str
    place: str
    style: str
    explode: bool


@dataclass(frozen=True)
class Body:
    media_type: str
    argument: str | None
    """The one argument that is the body. Without it, the body is made of the arguments in `fields`."""
    fields: list[str]
    is_required: bool
    styles: dict[str, tuple[str, bool]]
    files: list[str]


@dataclass(frozen=True)
class Target:
    """All that a call needs of the description, which is not read again."""

    method: str
    server: str
    path: str
    parameters: list[Parameter]
    body: Body | None
    key: tuple[str, str]

    def stored(self) -> dict[str, Any]:
        return dict(TARGET.dump_python(self, mode="json", warnings="error"))

    def given(self, place: str, arguments: dict[str, Any]) -> list[tuple[Parameter, Any]]:
        pairs = [(x, arguments.get(x.argument)) for x in self.parameters if x.place == place]
        return [
            (x, compact_json(value) if x.style == "json" else value)
            for x, value in pairs
            if value is not None
        ]


TARGET = TypeAdapter(Target)


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().endswith(("json", "/*"))


def is_reserved(header: str, given: Iterable[str]) -> bool:
    """Some servers read `_` in a header's name as `-`."""
    name, *taken = (x.lower().replace("_", "-") for x in (header, *CONTEXT_HEADERS, *given))
    return name in taken or bool(_RESERVED.fullmatch(name)) or not _HEADER_NAME.fullmatch(name)


def path_of(target: Target, arguments: dict[str, Any]) -> str:
    values = {x.name: _in_path(x, value) for x, value in target.given("path", arguments)}
    segments = []
    for template in target.path.partition("?")[0].split("/"):
        parts = VARIABLE.split(template)  # text and names by turns
        filled = [
            values.get(x, "") if i % 2 else quote(x, safe="%:@!$&'()*+,;=") for i, x in enumerate(parts)
        ]
        segment = "".join(filled)
        # Many servers, FastAPI among them, decode %2F before they choose a route.
        if len(parts) > 1 and (segment in ("", ".", "..") or re.search("%2F|%5C", "".join(filled[1::2]))):
            raise Unusable(
                "{} is part of an address, so it cannot be empty, . or .., or hold a slash", parts[1]
            )
        segments.append(segment)
    return "/".join(segments)


def query_of(target: Target, arguments: dict[str, Any]) -> list[str]:
    fixed = quote(target.path.partition("?")[2], safe="%=&")
    given = target.given("query", arguments)
    pairs = [pair for x, value in given for pair in _form_pairs(x.name, value, x.style, x.explode)]
    # An object's keys become names in the query, and must not pass for the token.
    if (key := _encoded(target.key[1])) and target.key[0] == "query":
        pairs = [pair for pair in pairs if not pair.startswith(f"{key}=")]
    return [fixed, *pairs] if fixed else pairs


def headers_of(target: Target, arguments: dict[str, Any]) -> dict[str, str]:
    headers = {}
    for parameter, value in target.given("header", arguments):
        headers[parameter.name] = text = ",".join(_items(value, parameter.explode, _text))
        if not text.isprintable():
            raise Unusable("{} is a header, so it must be one line of text", parameter.argument)
    return headers


def body_of(body: Body, arguments: dict[str, Any]) -> Payload | None:
    spread = {x: arguments[x] for x in body.fields if x in arguments}
    value = arguments.get(body.argument) if body.argument else spread
    if not body.is_required and (value is None or not (body.argument or value)):
        return None
    if is_json(body.media_type):
        media_type = "application/json" if "*" in body.media_type else body.media_type
        return BytesPayload(to_json(value).encode(), content_type=media_type)
    if body.media_type not in FORMS:
        return BytesPayload(_text(value).encode(errors="replace"), content_type=body.media_type)
    if not isinstance(value, dict):
        raise Unusable("{} is a form, so it must be an object", body.argument)
    fields = {name: x for name, x in value.items() if x is not None}
    if body.media_type == FORMS[1]:
        return _multipart(fields, body.files)
    pairs = [
        p for name, x in fields.items() for p in _form_pairs(name, x, *body.styles.get(name, ("form", True)))
    ]
    return BytesPayload("&".join(pairs).encode(), content_type=body.media_type)


def _multipart(fields: dict[str, Any], files: list[str]) -> MultipartWriter:
    writer = MultipartWriter("form-data")
    for name, value in fields.items():
        for item in value if isinstance(value, list) else [value]:
            names = {"name": name, "filename": name} if name in files else {"name": name}
            writer.append(_text(item)).set_content_disposition("form-data", True, "utf-8", **names)
    return writer


def _in_path(parameter: Parameter, value: object) -> str:
    items = _items(value, parameter.explode, _encoded)
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(items)
    if parameter.style == "matrix":
        return ";" + ";".join(_form_pairs(parameter.name, value, "form", parameter.explode))
    return ",".join(items)


def _form_pairs(name: str, value: object, style: str, explode: bool) -> list[str]:
    if style == "deepObject" and isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        return [
            p for key, x in inner if x is not None for p in _form_pairs(f"{name}[{key}]", x, style, explode)
        ]
    items = _items(value, explode, _encoded)
    if not explode:
        return [f"{_encoded(name)}={_DELIMITERS.get(style, ',').join(items)}"]
    return items if isinstance(value, dict) else [f"{_encoded(name)}={item}" for item in items]


def _items(value: object, explode: bool, word: Callable[[object], str]) -> list[str]:
    if isinstance(value, dict):
        return [f"{word(key)}{'=' if explode else ','}{word(x)}" for key, x in value.items() if x is not None]
    return [word(item) for item in value] if isinstance(value, list) else [word(value)]


def _encoded(value: object) -> str:
    return quote(_text(value), safe="", errors="replace")


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # JSON Schema lets 2.0 pass as an integer
        return str(int(value))
    return value if isinstance(value, str) else compact_json(value)
