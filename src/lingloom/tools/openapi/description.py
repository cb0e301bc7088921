"""Reading a description, with the files that it refers to, into one JSON document of bounded size."""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit
from urllib.request import url2pathname

import yaml

from lingbase.errors import cause_of
from lingbase.phrases import Phrase
from lingloom.tools import http
from lingloom.tools.base import Toolset, Unusable

MAX_BYTES = 32 * 1024 * 1024
MAX_FILES = 1000
MAX_DEPTH = 200
MAX_REDIRECTS = 5

_FILES = "x-lingloom-files"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """OpenAPI asks for YAML 1.2. By the 1.1 of PyYAML, `no` would be false and `12:30` would be 750."""

    yaml_implicit_resolvers: dict[str, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


async def read_description(toolset: Toolset, client: http.Http) -> dict[str, Any]:
    """A file may refer to other files, and an address to others on its own host. Nothing else is read."""
    root = toolset.spec.spec
    if "://" not in root:
        root = Path(toolset.spec.folder, Path(root).expanduser()).absolute().as_uri()
    places, room = [urldefrag(root).url], MAX_BYTES
    documents: list[Any] = []
    for place in places:  # which grows meanwhile
        is_file = place.startswith("file:")
        name = url2pathname(urlsplit(place).path) if is_file else place
        data = await (asyncio.to_thread(_read, name) if is_file else _fetch(place, toolset, client))
        document, size = await asyncio.to_thread(_parse, data, name, room)
        room -= size
        if not documents:
            _require_version(document, name)
        documents.append(document)
        await asyncio.to_thread(_point_inward, document, place, places)
    return {**documents[0], _FILES: documents}


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Unusable("{} cannot be read: {}", path, cause_of(error)) from None


async def _fetch(place: str, toolset: Toolset, client: http.Http) -> bytes:
    url = http.address(place)
    # With a `base_url` elsewhere, the token is that service's, and not for whoever hosts the description.
    is_service = not toolset.spec.base_url or http.is_same_origin(url, http.address(toolset.spec.base_url))
    headers = http.toolset_headers(toolset) if is_service else dict[str, str]()
    for _ in range(MAX_REDIRECTS):
        async with client.request("GET", url, headers) as response:
            if response.status == 200:
                return await http.read_up_to(response, MAX_BYTES)
            if not (moved := http.redirect_of(response)):
                raise Unusable("{} answered {}", place, http.status_of(response))
            url = moved
    raise Unusable("{} redirects without end", place)


def _parse(data: bytes, name: str, room: int) -> tuple[Any, int]:
    """The document, and its size with YAML's aliases written out."""
    if len(data) > room:
        raise _too_large()
    if data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise Unusable("{} is a web page. Give the description itself, which is often /openapi.json", name)
    try:
        with suppress(ValueError):
            return json.loads(data, parse_constant=lambda _: None), len(data)
        size = _measure(data, room)
        # By way of JSON, so that every key is a string and no part is shared.
        return json.loads(json.dumps(yaml.load(data, _Loader), default=str)), size
    except yaml.MarkedYAMLError as error:
        line = Phrase(" on line {}", error.problem_mark.line + 1) if error.problem_mark else ""
        raise Unusable("{} is neither JSON nor YAML: {}{}", name, error.problem, line) from None
    except (yaml.YAMLError, ValueError, TypeError):
        raise Unusable("{} is neither JSON nor YAML in UTF-8", name) from None
    except RecursionError:
        raise Unusable("{} is nested too deeply", name) from None


def _measure(data: bytes, room: int) -> int:
    """Done before loading, since a few lines of aliases can stand for gigabytes."""
    size = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + 4
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            sizes[event.anchor] = room  # an alias inside its own anchor would never end
            size += 4
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        if size > room:
            raise _too_large()
        if len(opened) > MAX_DEPTH:
            raise RecursionError
    return size


def _too_large() -> Unusable:
    return Unusable(
        "its description, with all aliases and files, is over the limit of {} MB", MAX_BYTES >> 20
    )


def _require_version(document: object, name: str) -> None:
    if isinstance(document, dict) and "swagger" in document:
        raise Unusable("{} is Swagger 2. Convert it to OpenAPI 3, as with swagger2openapi", name)
    if not (isinstance(document, dict) and str(document.get("openapi")).startswith("3")):
        raise Unusable("{} is not an OpenAPI 3 description: it has no `openapi: 3.x` at its top", name)


def _point_inward(document: object, place: str, places: list[str]) -> None:
    """Make each `$ref` point into the joined document, and add the files that are still to be read."""
    for holder in _references(document):
        if holder["$ref"].startswith("#") and place == places[0]:
            continue
        target, pointer = urldefrag(urljoin(place, holder["$ref"]))
        if urlsplit(target)[:2] != urlsplit(place)[:2]:
            continue  # refused later, if a tool needs it
        if target not in places:
            places.append(target)
        if len(places) > MAX_FILES:
            raise Unusable("its description has over {:,} files", MAX_FILES)
        holder["$ref"] = f"#/{_FILES}/{places.index(target)}{pointer}"


def _references(document: object) -> Iterator[dict[str, Any]]:
    left = [document]
    while left:
        value = left.pop()
        if isinstance(value, dict):
            if isinstance(value.get("$ref"), str):
                yield value
            left += value.values()
        elif isinstance(value, list):
            left += value
