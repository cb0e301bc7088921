"""Which language a request is answered in, and the translation of a whole reply."""

import dataclasses
from typing import Any

from pydantic import BaseModel
from starlette.requests import HTTPConnection

from lingbase.phrases import Phrase, is_chinese, translate

PARAMETER = "language"
"""The console names its language in each query, since an event stream can carry no header."""


def is_api(request: HTTPConnection) -> bool:
    return request.url.path.startswith("/api/")


def language_of(request: HTTPConnection) -> str:
    """The APIs ignore `Accept-Language`, so that a program gets the same words wherever it runs."""
    accepted = "" if is_api(request) else request.headers.get("accept-language", "")
    return request.query_params.get(PARAMETER, accepted)


def translated(reply: Any, language: str) -> Any:
    """A copy in which each phrase is translated. Other text is not looked up, since people wrote it."""
    if not is_chinese(language):
        return reply
    if isinstance(reply, Phrase):
        return translate(reply, language)
    if isinstance(reply, dict):
        return {key: translated(value, language) for key, value in reply.items()}
    if isinstance(reply, list | tuple):
        items = [translated(item, language) for item in reply]
        return getattr(reply, "_make", type(reply))(items)
    if isinstance(reply, BaseModel):
        return reply.model_copy(update=translated(_set_fields(reply), language))
    if dataclasses.is_dataclass(reply) and not isinstance(reply, type):
        fields = {each.name: getattr(reply, each.name) for each in dataclasses.fields(reply) if each.init}
        return dataclasses.replace(reply, **translated(fields, language))
    return reply


def _set_fields(model: BaseModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in model.model_fields_set}
