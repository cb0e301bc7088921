"""The engine's one door to every model: caps, retries and clear errors, whatever the wire format."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lingbase.phrases import Phrase
from lingloom.errors import ProviderError
from lingloom.providers import failures
from lingloom.providers.base import Call, Endpoint, Listener, Reply
from lingloom.providers.environment import DEFAULT_MODEL, Environment, choose_model
from lingloom.providers.failures import Failure
from lingloom.providers.health import Health
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.providers.slots import Gate, Slot
from lingloom.specs import AgentSpec

if TYPE_CHECKING:
    from lingloom.providers.embeddings import Embeddings
    from lingloom.providers.http import Http

T = TypeVar("T")

# A connection's kind, and the module whose `create(resources)` makes its provider on first use.
PROVIDERS = {
    "coze": "lingloom.providers.coze",
    "local": "lingloom.providers.local",
    "openai": "lingloom.providers.openai",
}

FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 15
MAX_RETRY_AFTER_SECONDS = 60
MAX_RETRY_AFTER_WITH_FALLBACK = 5
MODELS_SECONDS = 15
CHOICE_SECONDS = 3600
PROMPT_LIMIT_SECONDS = 3600
"""An operator may give the model a larger window."""


class PassedOver(Exception):
    """The model keeps failing, so a call that has a fallback was not sent to it."""


class Resources:
    """What providers share."""

    def __init__(self, models_dir: Path) -> None:
        self.models_dir = models_dir

    @cached_property
    def http(self) -> "Http":
        from lingloom.providers.http import Http

        return Http()

    async def close(self) -> None:
        if http := vars(self).get("http"):
            await http.close()


class Gateway:
    """Serves one event loop. `providers` replaces the built-in provider of each kind that it names."""

    def __init__(
        self,
        models_dir: Path,
        providers: Mapping[str, Provider] | None = None,
        environment: Environment | None = None,
    ) -> None:
        self.environment = environment or Environment()
        self._listed_model: tuple[str, float] = ("", 0)
        """The one chosen from the list of the environment's service, and until when that stands."""
        self._resources = Resources(models_dir)
        self._providers = dict(providers or {})
        self._gates: defaultdict[str, Gate] = defaultdict(Gate)
        self._opening_in_thought: set[tuple[str, str | None]] = set()
        """Models whose last reply had `</think>` with no opening tag."""
        self.health = Health()
        self._prompt_limits: dict[tuple[object, ...], tuple[int, float]] = {}

    def reached(self, endpoint: Endpoint) -> Endpoint:
        """The service that a connection stands for in this process."""
        return self.environment.endpoint(endpoint) if endpoint.spec.kind == "environment" else endpoint

    async def resolve(self, call: Call) -> Call:
        """The call with the service and model that the environment names, if its connection reads that."""
        if call.endpoint.spec.kind != "environment":
            return call
        endpoint, model = self.reached(call.endpoint), call.agent.model
        _check_usable(endpoint)
        if self.environment.is_local and any(message.images for message in call.prompt.messages):
            raise Failure(failures.REJECTED, Phrase("a local model takes no images")).explain(endpoint)
        # A local model may be a path, so there only the server's operator names one.
        if model == DEFAULT_MODEL or self.environment.is_local:
            model = self.environment.model or await self._choose_model(endpoint)
        return call._replace(endpoint=endpoint, agent=call.agent.model_copy(update={"model": model}))

    async def _choose_model(self, endpoint: Endpoint) -> str:
        if time.monotonic() >= self._listed_model[1]:
            try:
                chosen = choose_model(await self.models(endpoint))
            except ProviderError as error:
                chosen = self._listed_model[0]
                if not chosen and error.code not in (failures.NOT_FOUND.code, failures.FORBIDDEN.code):
                    raise
            if not chosen:
                raise Failure(failures.NO_MODEL_LISTED).explain(endpoint)
            self._listed_model = chosen, time.monotonic() + CHOICE_SECONDS
        return self._listed_model[0]

    def slot(
        self, endpoint: Endpoint, on_wait: Callable[[], None], user: str = ""
    ) -> AbstractAsyncContextManager[None]:
        """A place among the connection's calls at once. `on_wait` is called if there is none yet."""
        gate = self._gates[endpoint.name]
        capacity = self._provider(endpoint).capacity(endpoint)
        if capacity != gate.capacity:
            gate.resize(capacity)
        return Slot(gate, on_wait, user)

    async def prepare(self, endpoint: Endpoint, agent: AgentSpec) -> None:
        """Download and load a local model, so that the wait is not counted against a turn."""
        if endpoint.spec.enabled:
            await _explained(self._provider(endpoint).prepare(endpoint, agent), endpoint)

    def passes_over(self, call: Call) -> bool:
        return call.has_fallback and self.health.is_resting(call)

    async def complete(self, call: Call, listener: Listener) -> Reply:
        """Get one whole reply, or raise `ProviderError`. With a fallback, a failing model is left early."""
        _check_usable(call.endpoint)
        if self.passes_over(call):
            raise PassedOver
        retries = 0
        while True:
            outcome, may_repeat = await self._attempt(call, listener)
            if isinstance(outcome, Reply):
                return outcome
            if not may_repeat or self.passes_over(call):
                raise outcome
            await _pause_or_raise(outcome, retries, call.endpoint, listener.on_retry)
            if self.passes_over(call):  # other calls have found that out meanwhile
                raise outcome
            retries += 1

    async def _attempt(self, call: Call, listener: Listener) -> tuple[Reply | ProviderError, bool]:
        """What came of it, and whether it may be repeated.

        An error is returned, so that it has no link to the failure, whose text may hold the token.
        """
        model = call.endpoint.spec.url, call.agent.model
        reply = ReplyWriter(listener, opens_in_thought=model in self._opening_in_thought)
        self.health.note_attempt(call)
        try:
            await self._provider(call.endpoint).complete(call, reply)
            whole = reply.finish()
        except Failure as failure:
            failure.trace_id = failure.trace_id or reply.trace_id
            cause, error = failure.cause, failure.explain(call.endpoint)
        else:
            self.health.note_success(call)
            if reply.opened_in_thought:
                self._opening_in_thought.add(model)
            else:
                self._opening_in_thought.discard(model)
            return whole, False
        # A service charges for a call that we hang up on, even before its first token.
        if reply.usage or reply.has_begun or cause.code == failures.SILENT.code:
            listener.on_loss(reply.usage)
        if cause.code not in failures.OF_THE_REQUEST:
            pause = error.retry_after or 0
            self.health.note_failure(call, pause if pause > MAX_RETRY_AFTER_WITH_FALLBACK else 0)
        return error, reply.can_repeat and not listener.has_answered and cause is not failures.NEVER_BEGAN

    async def prompt_limit(self, call: Call) -> int | None:
        """The most tokens that the model is known to take."""
        found = self._prompt_limits and self._prompt_limits.get(_window_key(call))
        endpoint, size = call.endpoint, found[0] if found and time.monotonic() < found[1] else None
        _check_usable(endpoint)
        window = await self._provider(endpoint).window(call)
        if window is None:
            return size
        if (request := call.request_tokens()) > window:
            detail = Phrase("about {:,} tokens, where it reads {:,}", request, window)
            raise Failure(failures.WOULD_BE_CUT, detail).explain(endpoint)
        for_reply = min(call.agent.max_output_tokens or window // 4, window // 2)
        return min(window - for_reply, size or window)

    def note_prompt_limit(self, call: Call, size: int) -> None:
        """The model was found to take a prompt of this many tokens, as we estimate them."""
        self._prompt_limits[_window_key(call)] = size, time.monotonic() + PROMPT_LIMIT_SECONDS

    async def embed(self, endpoint: Endpoint, model: str, texts: Sequence[str]) -> "Embeddings":
        """Get a vector for each text, or raise `ProviderError`.

        Each request takes a slot of its own, so other calls get their turn in the middle of a long list.
        """
        _check_usable(endpoint)
        provider = self._provider(endpoint)
        await _explained(provider.prepare_embedder(endpoint, model), endpoint)

        async def request(batch: Sequence[str]) -> "Embeddings":
            retries = 0
            async with self.slot(endpoint, lambda: None):
                while True:
                    try:
                        return await _explained(provider.embed(endpoint, model, batch), endpoint)
                    except ProviderError as error:
                        await _pause_or_raise(error, retries, endpoint)
                    retries += 1

        async def request_all() -> "Embeddings":
            from lingloom.providers.embeddings import join  # numpy is slow to import

            size = provider.embedding_batch
            return join([await request(texts[start : start + size]) for start in range(0, len(texts), size)])

        return await _explained(request_all(), endpoint)

    async def models(self, endpoint: Endpoint) -> list[str]:
        """The service's models. This tests the address and token, also of a connection not yet enabled."""
        endpoint = self.reached(endpoint)
        _check_expiry(endpoint)
        try:
            async with asyncio.timeout(MODELS_SECONDS):
                return await _explained(self._provider(endpoint).models(endpoint), endpoint)
        except TimeoutError:
            detail = Phrase("no answer in {} s", MODELS_SECONDS)
            raise Failure(failures.UNREACHABLE, detail).explain(endpoint) from None

    async def close(self) -> None:
        for provider in list(self._providers.values()):
            await provider.close()
        await self._resources.close()

    def _provider(self, endpoint: Endpoint) -> Provider:
        kind = endpoint.spec.kind
        if kind not in self._providers:
            self._providers[kind] = import_module(PROVIDERS[kind]).create(self._resources)
        return self._providers[kind]


async def _explained(work: Awaitable[T], endpoint: Endpoint) -> T:
    try:
        return await work
    except Failure as failure:
        error = failure.explain(endpoint)
    raise error


def _window_key(call: Call) -> tuple[object, ...]:
    """Many services count the longest reply as part of the window."""
    return call.endpoint.spec.url, call.agent.model, call.agent.max_output_tokens


def _check_usable(endpoint: Endpoint) -> None:
    if not endpoint.spec.enabled:
        raise Failure(failures.DISABLED).explain(endpoint)
    _check_expiry(endpoint)


def _check_expiry(endpoint: Endpoint) -> None:
    expiry = endpoint.spec.token_expires_at
    if expiry and expiry.timestamp() <= time.time():
        raise Failure(failures.EXPIRED, Phrase("since {:%Y-%m-%d %H:%M %Z}", expiry)).explain(endpoint)


async def _pause_or_raise(
    error: ProviderError, retries: int, endpoint: Endpoint, on_retry: Callable[[], None] = lambda: None
) -> None:
    """Wait for the next try, if the error allows one."""
    pause = error.retry_after
    if not error.transient or retries >= endpoint.spec.max_retries or (pause or 0) > MAX_RETRY_AFTER_SECONDS:
        raise error
    on_retry()
    if pause is None:
        pause = min(FIRST_PAUSE_SECONDS * 2.0**retries, MAX_PAUSE_SECONDS)
    await asyncio.sleep(pause * random.uniform(1, 1.25))  # so that calls which failed together return apart
