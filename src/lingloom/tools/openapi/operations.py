"""From a description's operations to tools."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from lingloom.specs import ToolSpec
from lingloom.tools.base import Unusable
from lingloom.tools.openapi.request import FORMS, VARIABLE, Body, Parameter, Target, is_json, is_reserved
from lingloom.tools.schemas import Schema, look_up, repair_schema

METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
MAX_HOPS = 20

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")  # Gemini's rule for an argument


class Operation(NamedTuple):
    method: str
    path: str
    item: Schema
    """What all methods of the path share."""

    def __str__(self) -> str:
        return f"{self.method.upper()} {self.path[:200]}"


def operations_of(document: Schema) -> Iterator[Operation]:
    for path, item in (document.get("paths") or {}).items():
        if path.startswith("x-"):
            continue
        if not path.startswith("/"):
            raise Unusable("the path {!r} does not start with /", path[:200])
        item = _resolved(item or {}, document)
        yield from (Operation(method, path, item) for method in METHODS if method in item)


def describe(operation: Operation, document: Schema, given_headers: list[str]) -> ToolSpec:
    """A model is not offered the headers that the toolset gives itself."""
    details = operation.item[operation.method]
    key = _api_key(details, document)
    properties: Schema = {}
    required: list[str] = []
    parameters = []
    for found in _parameters(operation, document):
        name, place = str(found["name"]), found["in"]
        if (place, name) == key or (place == "header" and is_reserved(name, [*given_headers, key[1]])):
            continue
        argument = _free_name(name, place, properties)
        media = next(iter((found.get("content") or {}).values()), None)
        properties[argument] = _described((media or found).get("schema", {"type": "string"}), found)
        required += [argument] if found.get("required") is True or place == "path" else []
        style = "json" if media else found.get("style", "form" if place == "query" else "simple")
        parameters.append(Parameter(argument, name, place, style, found.get("explode", style == "form")))

    request = _resolved(details.get("requestBody") or {}, document)
    media_type, whole = _media_type(request), _free_name("body", "content", properties)
    if media_type:
        properties[whole] = _body_schema(request, media_type)
        required += [whole] if request.get("required") else []
    arguments = {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }
    schema = _writable(repair_schema(arguments, document))
    body = _plan_body(schema, whole, request, media_type) if media_type else None

    path = operation.path.partition("#")[0]
    target = Target(operation.method.upper(), _server(operation, document), path, parameters, body, key)
    texts = dict.fromkeys(str(details[x]).strip() for x in ("summary", "description") if details.get(x))
    unnamed = "_".join([operation.method, *re.findall(r"\w+", path)])
    return ToolSpec(
        name=str(details.get("operationId") or unnamed),
        description="\n".join(texts) or str(operation),
        parameters=schema,
        reads=operation.method in ("get", "head"),
        target=target.stored(),
    )


def _resolved(value: Schema, document: Schema) -> Schema:
    for _ in range(MAX_HOPS):
        if "$ref" not in value:
            return value
        value = look_up(value["$ref"], document) | {key: x for key, x in value.items() if key != "$ref"}
    raise Unusable("its $refs go in a circle")


def _parameters(operation: Operation, document: Schema) -> list[Schema]:
    """The operation's own replace the path's. Cookies are left out: they say who calls."""
    variables = VARIABLE.findall(operation.path)
    listed = [{"name": name, "in": "path"} for name in variables]
    for owner in (operation.item, operation.item[operation.method]):
        listed += [_resolved(parameter, document) for parameter in owner.get("parameters") or ()]
    unique = {(x["in"], x["name"]): x for x in listed}.values()
    return [
        x for x in unique if x["in"] in ("query", "header") or (x["in"] == "path" and x["name"] in variables)
    ]


def _free_name(name: str, place: str, taken: Schema) -> str:
    plain = name if _PLAIN_NAME.fullmatch(name) else re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:50]
    if not _PLAIN_NAME.fullmatch(plain):
        plain = f"{place}_{plain}".rstrip("_")
    choices = (plain, f"{plain}_{place}", *(f"{plain}_{number + 2}" for number in range(len(taken))))
    return next(choice for choice in choices if choice not in taken)


def _described(schema: object, owner: Schema) -> Schema:
    about = {"description": owner["description"]} if owner.get("description") else {}
    return (schema if isinstance(schema, dict) else {}) | about


def _media_type(request: Schema) -> str | None:
    offered = list(request.get("content") or ())
    return min(offered, key=lambda x: (not is_json(x), x not in FORMS, x != FORMS[0]), default=None)


def _body_schema(request: Schema, media_type: str) -> Schema:
    if not (is_json(media_type) or media_type in FORMS):
        return {"type": "string", "description": f"{request.get('description', '')} ({media_type})".strip()}
    return _described((request["content"][media_type] or {}).get("schema"), request)


def _plan_body(schema: Schema, whole: str, request: Schema, media_type: str) -> Body:
    """Where it is unambiguous, the body's fields become arguments of their own in `schema`."""
    body = schema["properties"][whole]
    fields = body.get("properties", {})
    encoding = (request["content"][media_type] or {}).get("encoding") or {}
    styles = {
        name: (how.get("style", "form"), how.get("explode", how.get("style", "form") == "form"))
        for name, how in encoding.items()
    }
    files = [name for name, x in fields.items() if x.get("format") == "binary" or "contentMediaType" in x]
    is_required = bool(request.get("required"))
    is_spread = (
        fields
        and not (body.get("additionalProperties") or body.keys() & {"allOf", "anyOf", "patternProperties"})
        and body.get("additionalProperties") != {}
        and (is_required or not body.get("required"))
        and all(_PLAIN_NAME.fullmatch(name) and name not in schema["properties"] for name in fields)
    )
    if not is_spread:
        return Body(media_type, whole, [], is_required, styles, files)
    del schema["properties"][whole]
    schema["properties"] |= fields
    listed = (*schema.pop("required", ()), *body.get("required", ()))
    if required := [name for name in listed if name != whole]:
        schema["required"] = required
    return Body(media_type, None, list(fields), is_required, styles, files)


def _writable(value: Any) -> Any:
    """Without the `readOnly` properties, which only a response has."""
    if isinstance(value, list):
        return [_writable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(fields := value.get("properties"), dict):
        unsent = [name for name, x in fields.items() if isinstance(x, dict) and x.get("readOnly") is True]
        value = value | {"properties": {name: x for name, x in fields.items() if name not in unsent}}
        if isinstance(value.get("required"), list):
            value["required"] = [name for name in value["required"] if name not in unsent]
    return {key: _writable(item) for key, item in value.items()}


def _server(operation: Operation, document: Schema) -> str:
    owners = (operation.item[operation.method], operation.item, document)
    server: Schema = next((owner["servers"][0] for owner in owners if owner.get("servers")), {"url": "/"})
    variables = server.get("variables") or {}
    return VARIABLE.sub(
        lambda found: str(variables.get(found[1], {}).get("default", found[0])), server["url"]
    )


def _api_key(details: Schema, document: Schema) -> tuple[str, str]:
    """The place and name under which the service wants its token. Empty for a bearer token."""
    schemes = (document.get("components") or {}).get("securitySchemes") or {}
    for choice in details.get("security", document.get("security")) or ():
        for scheme in (_resolved(schemes.get(name, {}), document) for name in choice):
            if scheme.get("type") == "apiKey" and scheme["in"] in ("header", "query"):
                return scheme["in"], str(scheme["name"])
            if scheme.get("type") != "apiKey":
                return "", ""
    return "", ""
