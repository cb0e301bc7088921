"""OpenAI's chat completions, which DeepSeek, DashScope, Ollama, vLLM, llama.cpp and others also speak."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from lingbase.phrases import Phrase
from lingloom.providers import failures
from lingloom.providers.base import Call, Endpoint
from lingloom.providers.failures import Failure
from lingloom.providers.http import Http
from lingloom.providers.ollama import OllamaWindows
from lingloom.providers.openai_reply import read_reply, read_whole
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.specs import ToolSpec

if TYPE_CHECKING:
    from lingloom.providers.embeddings import Embeddings
    from lingloom.providers.gateway import Resources

MAX_REMEMBERED_MODELS = 1000
THINKING_TIMEOUT_FACTOR = 5
"""A model may reason in silence, so its first piece may take this many times `timeout_seconds`."""
SUGGESTED_MODELS = 5
SUGGESTING_SECONDS = 3

# How a service's complaint names each field that a call can do without.
_OPTIONAL_FIELDS = {
    "response_format": r"response.?format|json.?schema|structured.output|grammar|guided",
    "stream_options": r"stream.?options|include_usage",
    "tool_choice": r"tool.?choice",
    "temperature": r"temperature",
    "max_tokens": r"max_tokens",
    "max_completion_tokens": r"max_completion_tokens",
}
_UNKNOWN_FIELD = re.compile(
    r"unsupported|not supported|not support|unknown|unrecognized|unexpected|not (?:permitted|allowed)|extra",
    re.IGNORECASE,
)
_OUT_OF_RANGE = re.compile(r"too (?:large|high)|above|greater|exceed|at most|range|less than", re.IGNORECASE)


def create(resources: "Resources") -> Provider:
    return OpenAIProvider(resources.http)


class OpenAIProvider(Provider):
    def __init__(self, http: Http) -> None:
        self._http = http
        self._ollama = OllamaWindows(http)
        self._refused: dict[tuple[object, ...], frozenset[str]] = {}

    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        if call.agent.model is None:
            raise Failure(failures.REJECTED, Phrase("its agents need a model, not a Coze bot or workflow"))
        # A service may refuse one temperature and take another.
        key = (call.endpoint.spec.base_url, call.agent.model, call.agent.temperature)
        refused = known = self._refused.get(key, frozenset())
        factor = 1 if call.has_fallback else THINKING_TIMEOUT_FACTOR
        while True:
            body = request_body(call, refused)
            try:
                with await self._http.send(
                    call.endpoint, "/chat/completions", body, timeout_factor=factor
                ) as response:
                    await read_reply(response, reply, call.endpoint.spec.timeout_seconds)
                break
            except Failure as failure:
                dropped = set() if reply.has_begun else _fields_to_drop(failure, call, body)
                if failure.cause is failures.SILENT and not reply.has_begun:
                    failure.cause = failures.NEVER_BEGAN
                if failure.cause is failures.NOT_FOUND:
                    failure.cause = await self._with_suggested_models(call.endpoint, call.agent.model)
                if not dropped:
                    raise
                refused |= dropped
        # Remembered only now: success without the fields is the proof that they were the cause.
        if refused is not known:
            if len(self._refused) >= MAX_REMEMBERED_MODELS:
                self._refused.clear()
            self._refused[key] = refused

    async def _with_suggested_models(self, endpoint: Endpoint, wanted: str) -> failures.Cause:
        """Services retire models, so the advice names some that this one has now."""
        with suppress(Failure, TimeoutError):
            async with asyncio.timeout(SUGGESTING_SECONDS):
                listed = await self.models(endpoint)
            if listed and wanted not in listed:
                names = ", ".join(get_close_matches(wanted, listed, SUGGESTED_MODELS, cutoff=0))
                advice = Phrase("Name a model that it has, such as {}", failures.quote(names, endpoint.token))
                return failures.NOT_FOUND._replace(advice=advice)
        return failures.NOT_FOUND

    async def window(self, call: Call) -> int | None:
        return await self._ollama.window(call)

    async def embed(self, endpoint: Endpoint, model: str, texts: Sequence[str]) -> "Embeddings":
        from lingloom.providers.embeddings import request_embeddings  # numpy is slow to import

        return await request_embeddings(self._http, endpoint, model, texts)

    async def models(self, endpoint: Endpoint) -> list[str]:
        with await self._http.send(endpoint, "/models") as response:
            listing = await read_whole(response)
        try:
            entries = listing if isinstance(listing, list) else listing["data"] or []
            return sorted({str(entry["id"]) for entry in entries})
        except (KeyError, TypeError):
            raise response.failure(failures.GARBLED, Phrase("not a list of models")) from None


def request_body(call: Call, refused: frozenset[str] = frozenset()) -> dict[str, Any]:
    agent = call.agent
    extra = call.endpoint.spec.extra_body | agent.extra_body
    body: dict[str, Any] = {"model": agent.model, "stream": True}
    if extra.get("stream", True):
        body["stream_options"] = {"include_usage": True}
    if agent.temperature is not None:
        body["temperature"] = agent.temperature
    if (limit := call.max_output_tokens or agent.max_output_tokens) and "max_completion_tokens" not in extra:
        # The older name goes first, because services that lack the newer one ignore it without a word.
        body["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = limit
    if call.schema is not None:
        schema = {"name": "reply", "schema": dict(call.schema), "strict": _is_strict(call.schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if call.tools:
        body["tools"] = [_described(tool) for tool in call.tools]
    if call.must_call:  # more services take a tool's name than take "required"
        only = {"type": "function", "function": {"name": call.tools[0].name}}
        body["tool_choice"] = only if len(call.tools) == 1 else "required"
    for name in refused:
        body.pop(name, None)
    if extra:
        body = {name: value for name, value in (body | extra).items() if value is not None}
    body["messages"] = call.prompt.as_chat()
    return body


def _described(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _is_strict(schema: object) -> bool:
    """OpenAI refuses `strict` unless each object in the schema is closed, with all its keys required."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object":
        is_closed = schema.get("additionalProperties") is False
        if not (is_closed and set(schema.get("required", ())) == set(schema.get("properties", ()))):
            return False
    return all(map(_is_strict, schema.values()))


def _fields_to_drop(failure: Failure, call: Call, body: Mapping[str, Any]) -> set[str]:
    """The optional fields to leave out of another try. What the admin put in `extra_body` always stays."""
    if failure.cause not in (failures.REJECTED, failures.SERVICE_FAULT):
        return set()
    ours = body.keys() - call.endpoint.spec.extra_body.keys() - call.agent.extra_body.keys()
    mentions = {
        name: found.start()
        for name, words in _OPTIONAL_FIELDS.items()
        if name in ours and (found := re.search(words, failure.detail, re.IGNORECASE))
    }
    if mentions:
        name = min(mentions, key=mentions.__getitem__)
        # A limit that is merely too high is the admin's to mend: dropping it would lift the cap on spending.
        is_unknown = _UNKNOWN_FIELD.search(failure.detail) and not _OUT_OF_RANGE.search(failure.detail)
        return {name} if is_unknown or not name.startswith("max_") else set()
    if failure.status in (400, 422):  # some services do not say what they dislike
        return set([name for name in ("response_format", "stream_options") if name in ours][:1])
    return set()
