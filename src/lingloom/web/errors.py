"""Refusals as HTTP replies."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import Scope

from lingbase.errors import Refusal
from lingbase.limits import too_large
from lingbase.phrases import Phrase, is_chinese, translate
from lingloom.catalog.teamfile import issue_of
from lingloom.errors import (
    CAP_CODES,
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    OverLimit,
    ProviderError,
    TurnFailed,
    Unauthenticated,
    Unavailable,
)
from lingloom.specs import Spec
from lingloom.text import to_json
from lingloom.web.language import PARAMETER, is_api, language_of, translated

_BY_CLASS = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    OverLimit: 429,
    ProviderError: 502,
    TurnFailed: 502,
    Unavailable: 503,
}
_BY_CODE = {
    **dict.fromkeys(CAP_CODES.values(), 429),
    "unpriced_model": 403,
    "request_timeout": 408,
    "too_large": 413,
    "too_long": 413,
    "wrong_master_key": 503,
}
_UNAVAILABLE_SECONDS = 2
_MAX_ISSUES = 50


class BodyTooLarge(HTTPException):
    """FastAPI lets only this class through while it reads a body."""

    def __init__(self) -> None:
        super().__init__(413)
        self.refusal = too_large(Phrase("The request body"))


def status_of(error: Refusal) -> int:
    by_class = (status for kind, status in _BY_CLASS.items() if isinstance(error, kind))
    return _BY_CODE.get(error.code) or next(by_class, 422)


def headers_of(error: Refusal) -> dict[str, str]:
    if isinstance(error, OverLimit):
        return {"Retry-After": str(error.retry_after)}
    if isinstance(error, Unavailable):
        return {"Retry-After": str(_UNAVAILABLE_SECONDS)}
    return {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else {}


def refusal_response(error: Refusal, scope: Scope, detail: str | None = None) -> Response:
    """The reply that a command gives under `--json`, with `detail` added: by default the code again."""
    request = HTTPConnection(scope)
    if not is_api(request) and is_chinese(language := language_of(request)):
        detail = translate(error.message, language)
    reply = translated(error.reply(), request.query_params.get(PARAMETER, ""))
    body = to_json({"detail": detail or error.code, **reply})
    return Response(body, status_of(error), headers_of(error), "application/json")


def install(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refuse(request: Request, error: Refusal) -> Response:
        # The chat's pages show `detail` to people.
        return refusal_response(error, request.scope, None if is_api(request) else error.message)

    @app.exception_handler(BodyTooLarge)
    async def refuse_body(request: Request, error: BodyTooLarge) -> Response:
        return await refuse(request, error.refusal)

    @app.exception_handler(RequestValidationError)
    async def refuse_malformed(request: Request, error: RequestValidationError) -> Response:
        return await refuse(request, _malformed(error))


def _malformed(error: RequestValidationError) -> Refusal:
    """FastAPI's own reply would quote the request, which may hold a password or a token."""
    details = error.errors()[:_MAX_ISSUES]
    if details[0]["type"] == "json_invalid":
        return Refusal("invalid_json", "The body cannot be read as JSON: {}.", details[0]["ctx"]["error"])
    return Invalid("The request", [issue_of({**each, "loc": each["loc"][1:]}, Spec) for each in details])
