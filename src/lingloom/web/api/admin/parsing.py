"""Guarding and reading a request to the admin API."""

import inspect
import math
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import wraps
from json import JSONDecodeError
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from pydantic_core import from_json

from lingbase.errors import Refusal
from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.web import auth
from lingloom.web.api.admin.versions import versioned
from lingloom.web.language import PARAMETER, language_of, translated

F = TypeVar("F", bound=Callable[..., Any])

MAX_DEPTH = 32
"""Far below what can be read back once a definition is nested in a revision."""


_FOR_MANAGERS: set[Callable[..., Any]] = set()
_LANGUAGE: ContextVar[str] = ContextVar("language")


def for_managers(endpoint: F) -> F:
    """Open a route to managers. It must pass the scope of its `AdminOrManager` to every query."""
    _FOR_MANAGERS.add(endpoint)
    return endpoint


class AdminRoute(APIRoute):
    """For admins alone, unless its function is marked `for_managers`."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, _translating(inspect.unwrap(endpoint)), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = _query_names(self.dependant)

        async def guarded(request: Request) -> Response:
            # Not a dependency: FastAPI would parse a stranger's body before it asked who they are.
            await (auth.staff if inspect.unwrap(self.endpoint) in _FOR_MANAGERS else auth.admin)(request)
            _refuse_unknown(request, known)
            _LANGUAGE.set(language_of(request))
            return await versioned(self.path, _StrictRequest(request.scope, request.receive), handle)

        return guarded


def _translating(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    """Translate before FastAPI serializes the reply, which leaves only plain text."""

    @wraps(endpoint)
    async def translating(**arguments: Any) -> Any:
        return translated(await endpoint(**arguments), _LANGUAGE.get())

    return translating if inspect.iscoroutinefunction(endpoint) else endpoint


def _query_names(dependant: Dependant) -> set[str]:
    names = set[str]().union(*map(_query_names, dependant.dependencies))
    for field in dependant.query_params:
        # A model stands for its fields.
        names.update(getattr(field.field_info.annotation, "model_fields", [field.alias]))
    return names


def _refuse_unknown(request: Request, known: set[str]) -> None:
    """A filter that was ignored would give a wrong answer that looks right."""
    if unknown := sorted(request.query_params.keys() - known - {PARAMETER}):
        name = unknown[0][:100]
        hint = suggest(name, known) or Phrase(" It takes {}.", ", ".join(sorted(known)) or Phrase("none"))
        raise Refusal("unknown_parameter", "This route has no query parameter {!r}.{}", name, hint)


class _StrictRequest(Request):
    async def json(self) -> Any:
        """Unlike the standard parser, this refuses what cannot be stored, such as half a character."""
        try:
            parsed = from_json(await self.body())
            _check_storable(parsed, 0)
        except ValueError as error:
            raise JSONDecodeError(str(error), "", 0) from None
        return parsed


def _check_storable(value: object, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(Phrase("it is nested over {} deep", MAX_DEPTH))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(Phrase("it holds a number that is not finite"))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_storable(inner, depth + 1)
