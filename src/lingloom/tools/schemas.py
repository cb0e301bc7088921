"""Names and schemas in the form that model services take."""

import hashlib
import math
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from lingloom.tools.base import Unusable

MAX_NAME_CHARS = 64
MAX_SCHEMA_CHARS = 100_000
MAX_DEPTH = 40

Schema = dict[str, Any]

_ONE = {"additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"}
_ONE |= {"additionalItems", "unevaluatedItems", "unevaluatedProperties"}
_LISTS = {"allOf", "anyOf", "oneOf", "prefixItems"}
_MAPS = {"dependentSchemas", "patternProperties", "properties"}
_UNSENT = {"$anchor", "$comment", "$defs", "$id", "$schema", "definitions", "id"}
_UNSENT |= {"deprecated", "discriminator", "externalDocs", "writeOnly", "xml"}
_CHOICES = ("allOf", "anyOf", "oneOf")
_ABOUT = ("default", "description", "examples", "readOnly", "title")
_ONLY_FOR = {"items": "array", **dict.fromkeys(("additionalProperties", "properties", "required"), "object")}
_PART_CHARS = 30


def repair_name(name: str) -> str:
    """OpenAI and DeepSeek take 64 of a-z, A-Z, 0-9, _ and -. Gemini wants a letter or _ first."""
    if re.fullmatch(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_NAME_CHARS - 1}}}", name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")
    if not plain[:1].isalpha():
        plain = f"tool_{plain}".rstrip("_")
    if len(plain) <= MAX_NAME_CHARS and name.isascii():
        return plain
    # What was dropped may be all that tells two names apart.
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{plain[: MAX_NAME_CHARS - 9]}_{digest}"


def repair_schema(schema: Schema, document: Schema | None = None) -> Schema:
    """A tool's arguments as one object in JSON Schema 2020-12 that refers to nothing outside itself.

    References point into `document`, or else into the schema. They are written out, since some services
    take none. Where that is too large they go to `$defs`, and where even that is, deep parts stay open.
    """
    for inline, depth in ((True, MAX_DEPTH), (False, MAX_DEPTH), *((True, x) for x in (4, 3, 2, 1, 0))):
        with suppress(_TooLarge, RecursionError):
            return _Rewriter(schema, document, inline=inline, depth=depth).root()
    raise Unusable("a tool's schema has over {:,} characters", MAX_SCHEMA_CHARS)


def look_up(reference: object, document: Schema) -> Any:
    """What a `$ref` points at. Nothing is ever fetched."""
    if not (isinstance(reference, str) and (reference == "#" or reference.startswith("#/"))):
        raise Unusable("the $ref {!r} points outside its document", str(reference)[:200])
    found: Any = document
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            found = found[int(key) if isinstance(found, list) else key]
    except (LookupError, TypeError, ValueError):
        raise Unusable("the $ref {!r} points at nothing", reference[:200]) from None
    return found


class _TooLarge(Exception):
    pass


class _Rewriter:
    def __init__(self, schema: Schema, document: Schema | None, *, inline: bool, depth: int) -> None:
        self._root = schema
        self._document = document or schema
        self._inline = inline
        self._depth = depth
        self._size = 0
        self._open: list[str] = []
        self._named: list[str] = []

    def root(self) -> Schema:
        root = _as_object(self._schema(self._root, 0))
        definitions = {}
        for reference in self._named:  # which grows meanwhile
            self._open = [reference]
            definitions[self._name(reference)] = self._schema(look_up(reference, self._document), 1)
        return root | ({"$defs": definitions} if definitions else {})

    def _schema(self, schema: Any, depth: int, name: str = "") -> Schema:
        self._spend(_PART_CHARS + len(name))
        if not isinstance(schema, dict) or depth > self._depth:
            return {"not": {}} if schema is False else {}
        result = self._follow(schema["$ref"], depth, name) if "$ref" in schema else {}
        for key, value in _modern(schema).items():
            if key in ("if", "not") and self._depth < MAX_DEPTH:
                continue  # with parts left open, these would refuse sound arguments
            if key in _ONE:
                is_flag = isinstance(value, bool) and key != "items"
                result[key] = value if is_flag else self._schema(value, depth + 1)
            elif key in _LISTS and isinstance(value, list):
                result[key] = [self._schema(x, depth + (key == "prefixItems"), name) for x in value]
            elif key in _MAPS and isinstance(value, dict):
                result[key] = result.get(key, {}) | {
                    k: self._schema(x, depth + 1, k) for k, x in value.items()
                }
            elif key != "$ref" and not _is_noise(key, value, name):
                self._spend(len(key) + len(str(value)))
                result[key] = value
        return _completed(_merged(result))

    def _spend(self, size: int) -> None:
        self._size += size
        if self._size > MAX_SCHEMA_CHARS:
            raise _TooLarge

    def _follow(self, reference: str, depth: int, name: str) -> Schema:
        try:
            target = look_up(reference, self._document)
        except Unusable:
            if self._document is self._root:  # MCP servers do send these, and such a tool still works
                return {}
            raise
        if reference in self._open or (depth and not self._inline):
            return {"$ref": f"#/$defs/{self._name(reference)}"}
        self._open.append(reference)
        result = self._schema(target, depth, reference.rpartition("/")[2])
        self._open.pop()
        return result

    def _name(self, reference: str) -> str:
        if reference not in self._named:
            self._named.append(reference)
        word = re.sub(r"[^A-Za-z0-9]", "", reference.rpartition("/")[2])[:40]
        return f"{word}_{self._named.index(reference) + 1}"


def _is_noise(key: str, value: object, name: str) -> bool:
    if key == "title":  # generators repeat the name there
        return str(value).replace(" ", "").lower() == name.replace("_", "").lower()
    # JSON has no infinity.
    is_blank = value is None or (isinstance(value, float) and not math.isfinite(value))
    return is_blank or key in _UNSENT or key.startswith("x-")


def _modern(schema: Schema) -> Schema:
    """Reword what OpenAPI 3.0 and the older drafts say in their own way."""
    schema = dict(schema)
    if schema.pop("nullable", None) is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    if "example" in schema:
        schema["examples"] = [schema.pop("example")]
    if "oneOf" in schema and "anyOf" not in schema:  # Gemini knows only the second
        schema["anyOf"] = schema.pop("oneOf")
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    for key in ("required", "examples"):
        if not (isinstance(schema.get(key), list) and schema[key]):
            schema.pop(key, None)
    return schema


def _merged(schema: Schema) -> Schema:
    """Fold `allOf` into its schema, unless its parts set one keyword in two ways."""
    merged = {key: value for key, value in schema.items() if key != "allOf"}
    for part in schema.get("allOf", ()):
        for key, value in part.items():
            if key == "required":
                merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
            elif key == "properties":
                own = merged.get(key, {})
                both = {k: _merged({"allOf": [own[k], x]}) for k, x in value.items() if k in own}
                merged[key] = own | value | both
            elif merged.setdefault(key, value) != value and key not in _ABOUT:
                return schema
    return merged


def _completed(schema: Schema) -> Schema:
    """OpenAI refuses an array without `items`. Gemini refuses a list of types, the keywords of another
    type, and a required name that is no property."""
    kind = schema.get("type")
    if isinstance(kind, list):
        about = {key: schema.pop(key) for key in _ABOUT if key in schema}
        forms = [{"type": x} if x == "null" else _completed(schema | {"type": x}) for x in kind]
        return about | (forms[0] if len(forms) == 1 else {"anyOf": forms})
    if kind is None and "properties" in schema:
        kind = "object"
    elif kind is None and (values := schema.get("enum")) and all(isinstance(x, str) for x in values):
        kind = "string"
    if kind is None:
        return schema
    schema = {key: x for key, x in schema.items() if _ONLY_FOR.get(key, kind) == kind} | {"type": kind}
    if kind == "array":
        schema.setdefault("items", {})
    if kind == "object" and (
        lacking := [x for x in schema.get("required", ()) if x not in schema.get("properties", ())]
    ):
        schema["properties"] = schema.get("properties", {}) | {name: {} for name in lacking}
    return schema


def _as_object(schema: Schema) -> Schema:
    """OpenAI takes only a plain object at the top, so alternatives there become optional properties."""
    properties = dict(schema.get("properties", {}))
    choices = [choice for key in _CHOICES for choice in schema.get(key, ())]
    for name in dict.fromkeys(name for choice in choices for name in choice.get("properties", ())):
        forms = [choice["properties"][name] for choice in choices if name in choice.get("properties", ())]
        if not properties.get(name):
            properties[name] = forms[0] if all(x == forms[0] for x in forms) else {"anyOf": forms}
    dropped = (*_CHOICES, "enum", "not", "title")
    kept = {key: value for key, value in schema.items() if key not in dropped}
    return _completed(kept | {"type": "object", "properties": properties})
