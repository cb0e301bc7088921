"""Reads an OpenAI-style reply, streamed or whole, and the many shapes that errors take."""

import re
from typing import Any

from lingbase.phrases import Phrase
from lingloom.providers import failures
from lingloom.providers.failures import Cause, Failure
from lingloom.providers.http import Response, cause_of, decode
from lingloom.providers.reply import ReplyWriter, token_count
from lingloom.providers.sse import Event
from lingloom.providers.tool_calls import ToolCallReader
from lingloom.steps import Usage

# A status is not enough: OpenAI's 429 is a rate limit or an empty account, and a stream has no status.
_CAUSES_BY_WORDS = {
    r"#token-limit": failures.RATE_LIMITED,  # DashScope's tokens a minute, worded like OpenAI's empty account
    r"insufficient.(?:quota|balance)|arrearage": failures.NO_CREDIT,
    r"context.(?:length|size|window)|prompt is too long|range of input length": failures.TOO_LONG,
    r"input token count.* exceeds|maximum (?:prompt|model) length|model token limit": failures.TOO_LONG,
    # An embedder's input, as OpenAI, llama.cpp and Text Embeddings Inference put it.
    r"maximum input length|too large to process|must have less than \d+ (?:tokens|char)": failures.TOO_LONG,
    r"(?:invalid|incorrect).api.key|api key not valid|authentication_error": failures.BAD_TOKEN,
    r"content.filter|data_inspection_failed": failures.FILTERED,
    r"model_not_found|model not exist|not a valid model": failures.NOT_FOUND,
    r"rate.limit": failures.RATE_LIMITED,
    r"server_error|overloaded": failures.SERVICE_FAULT,
}
_BAD_ENDINGS = {
    "content_filter": failures.FILTERED,
    "error": failures.SERVICE_FAULT,
    "abort": failures.CUT_OFF,  # vLLM
    "insufficient_system_resource": failures.CUT_OFF,  # DeepSeek
}
# Gemini's RetryInfo, or its message.
_PAUSE = re.compile(r"(?:retryDelay\W+|retry in )(\d{1,9}(?:\.\d+)?)s\b", re.IGNORECASE)


async def read_reply(response: Response, reply: ReplyWriter, max_silence: float) -> None:
    """`max_silence` is the longest silence once the reply has begun."""
    reply.trace_id = response.trace_id
    batch = _Batch(response, reply)
    if not await response.is_stream():
        batch.add(await read_whole(response), "message")
        batch.flush()
        batch.calls.finish()
        return
    while not batch.is_done and (events := await response.events()):
        batch.add_events(events)
        batch.flush()
        if reply.has_begun:
            response.max_silence = max_silence
    if not (batch.is_done or batch.has_finish_reason):
        raise Failure(failures.CUT_OFF, "" if batch.has_begun else Phrase("the stream was empty"))
    batch.calls.finish()
    await response.drain()


async def read_whole(response: Response) -> Any:
    body = await response.body()
    if response.status >= 300:
        raise _error(response, body)
    document = decode(body)
    if isinstance(document, dict) and _is_error(document):
        raise _error(response, document)
    return document


class _Batch:
    """Gathers the chunks that arrived together, so that the listener gets them as one piece."""

    def __init__(self, response: Response, reply: ReplyWriter) -> None:
        self._response = response
        self._reply = reply
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self.calls = ToolCallReader(reply)
        self.has_begun = False
        self.has_finish_reason = False
        self.is_done = False

    def add_events(self, events: list[Event]) -> None:
        for name, data in events:
            if data == b"[DONE]":
                self.is_done = True
                return
            if name == b"error":
                raise _error(self._response, data)
            if data and name != b"ping":
                self.add(decode(data), "delta")

    def add(self, chunk: Any, part: str) -> None:
        self.has_begun = True
        try:
            choices = chunk.get("choices")
            if ("error" in chunk or not choices) and _is_error(chunk):
                raise _error(self._response, chunk)
            if usage := chunk.get("usage"):
                self._count(usage)
            if choices and not choices[0].get("index"):
                self._add_choice(choices[0], choices[0].get(part) or {})
        except (AttributeError, KeyError, TypeError):
            raise Failure(failures.GARBLED, Phrase("not a chat completion: {}", chunk)) from None

    def flush(self) -> None:
        if self._reasoning:
            self._reply.reason("".join(self._reasoning))
            self._reasoning.clear()
        if self._text:
            self._reply.write("".join(self._text))
            self._text.clear()

    def _add_choice(self, choice: dict[str, Any], delta: dict[str, Any]) -> None:
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, str):
            self._text.append(content)
        elif content:  # Mistral sends a list of typed parts
            self._text += (str(part["text"]) for part in content if part["type"] == "text")
            self._reasoning += (str(bit["text"]) for part in content for bit in part.get("thinking", ()))
        if isinstance(thought := delta.get("reasoning_content") or delta.get("reasoning"), str):
            self._reasoning.append(thought)
        self.calls.add(delta)
        if ending := choice.get("finish_reason"):
            if cause := _BAD_ENDINGS.get(ending.partition(":")[0]):  # Gemini adds why: ": RECITATION"
                raise Failure(cause, Phrase("finish_reason {}", ending))
            self._reply.truncated = ending == "length"
            self.has_finish_reason = True

    def _count(self, usage: dict[str, Any]) -> None:
        """Counts are running totals, so the highest of each is kept."""
        before = self._reply.usage or Usage()
        read, written = token_count(usage.get("prompt_tokens")), token_count(usage.get("completion_tokens"))
        if read:  # Gemini counts thinking only in the total
            written = max(written, token_count(usage.get("total_tokens")) - read)
        if read or written:
            self._reply.usage = Usage(*map(max, before, (read, written)))
        self._reply.cached_tokens = max(self._reply.cached_tokens, min(read, _cached_tokens(usage)))


def _cached_tokens(usage: dict[str, Any]) -> int:
    details = usage.get("prompt_tokens_details")
    usual = details.get("cached_tokens") if isinstance(details, dict) else None
    # DeepSeek and Moonshot have fields of their own.
    return token_count(usual or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens"))


def _is_error(document: dict[str, Any]) -> bool:
    if document.get("error"):
        return True
    has_result = "choices" in document or "data" in document
    return not has_result and any(key in document for key in ("message", "msg", "detail"))


def _error(response: Response, document: Any) -> Failure:
    error = _error_fields(document)
    code = error.get("code")
    status = (
        code if response.status < 300 and isinstance(code, int) and 400 <= code < 600 else response.status
    )
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # OpenRouter wraps its provider's error
        error = _error_fields(raw.encode(errors="replace") if isinstance(raw, str) else raw)
    message = _words(error.get("message") or error.get("msg") or error.get("detail") or error or "")
    if isinstance(field := error.get("param"), str) and field not in message:
        message = f"{field}: {message}"
    cause = _cause(status, f"{error.get('code')} {error.get('type')} {message[:2000]}")
    failure = response.failure(cause, message)
    if failure.retry_after is None and (pause := _PAUSE.search(f"{message} {error.get('details')}")):
        failure.retry_after = float(pause[1])
    return failure


def _error_fields(document: Any) -> dict[str, Any]:
    if isinstance(document, bytes):
        try:
            document = decode(document)
        except Failure:
            document = re.sub(r"<[^<>]*>", " ", document.decode(errors="replace"))  # a proxy's error page
    if isinstance(document, list) and document:  # Gemini
        document = document[0]
    error = (document.get("error") or document) if isinstance(document, dict) else document
    return error if isinstance(error, dict) else {"message": error}


def _words(message: object) -> str:
    if isinstance(message, list):  # FastAPI's list of problems also quotes the whole request
        return "; ".join(f"{p.get('loc')} {p.get('msg')}" if isinstance(p, dict) else str(p) for p in message)
    return str(message)


def _cause(status: int, words: str) -> Cause:
    for pattern, cause in _CAUSES_BY_WORDS.items():
        if re.search(pattern, words, re.IGNORECASE):
            return cause
    return cause_of(status)
