"""Calls to a local model: keeps it loaded, fits the prompt to its context, and tunes a small one."""

import os
from collections.abc import Sequence
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lingbase.phrases import Phrase
from lingloom.providers import TRIAL_MODEL, failures
from lingloom.providers.base import Call, Endpoint
from lingloom.providers.failures import Failure
from lingloom.providers.local import prompted_tools
from lingloom.providers.local.files import installed
from lingloom.providers.local.runner import CANNOT_RUN, Runner
from lingloom.providers.openai import request_body
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter
from lingloom.specs import AgentSpec
from lingloom.steps import Usage

if TYPE_CHECKING:
    from lingloom.providers.embeddings import Embeddings

DEFAULT_CONTEXT = 8192
EMBEDDING_CONTEXT = 512
MAX_LOADED_MODELS = 3
MIN_REPLY_TOKENS = 64

SMALL_MODEL_PARAMETERS = 500_000_000
SMALL_MODEL_REPLY_TOKENS = 512
# Left to llama.cpp's defaults, small models wander off, or repeat a passage until the context is full.
SMALL_MODEL_SAMPLING: dict[str, Any] = {
    "repeat_penalty": 1.05,
    "dry_multiplier": 0.8,
    "dry_allowed_length": 8,
}
SMALL_MODEL_TEMPERATURE = 0.3

_MESSAGE_TOO_LONG = failures.TOO_LONG._replace(
    advice="Shorten the message, offer fewer tools, or use a larger model"
)


class LocalProvider(Provider):
    embedding_batch = 1  # more at once are no faster, and a question would wait for them all

    def __init__(self, models_dir: Path) -> None:
        self._models_dir = models_dir
        self._runners: dict[tuple[str, int, str], Runner] = {}
        """The most recently used comes last."""

    def capacity(self, endpoint: Endpoint) -> int:
        return 1  # one reply already takes every core

    async def models(self, endpoint: Endpoint) -> list[str]:
        return sorted({TRIAL_MODEL, *installed(self._models_dir)})

    async def prepare(self, endpoint: Endpoint, agent: AgentSpec) -> None:
        await self._runner(agent.model, _context(endpoint, agent), "chat")

    async def prepare_embedder(self, endpoint: Endpoint, model: str) -> None:
        await self._runner(model, EMBEDDING_CONTEXT, "embed")

    async def embed(self, endpoint: Endpoint, model: str, texts: Sequence[str]) -> "Embeddings":
        runner = await self._runner(model, EMBEDDING_CONTEXT, "embed")
        with runner.in_use():
            return await runner.chat.embed(runner.endpoint({}), model, texts)

    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        runner = await self._runner(call.agent.model, _context(call.endpoint, call.agent), "chat")
        with runner.in_use():
            call = _with_defaults(call, runner)
            # Held to a schema, a model could not write a call in its template's format.
            if runner.has_tool_template and call.schema is None:
                await _send(call, runner, reply)
            else:
                await _send_with_prompted_tools(call, runner, reply)

    async def close(self) -> None:
        while self._runners:
            await self._runners.popitem()[1].close()

    async def _runner(self, model: str | None, context: int, job: str) -> Runner:
        if os.name == "nt":
            advice = Phrase("Run Ollama and use an openai connection")
            raise Failure(CANNOT_RUN._replace(advice=advice), Phrase("not on Windows"))
        if model is None or "\x00" in model:
            raise Failure(failures.REJECTED, Phrase("its agents need the name of a model"))
        key = (model, context, job)
        runner = self._runners.pop(key, None)
        retired = []
        if runner is None or runner.is_broken:
            retired = [runner] if runner else []
            idle = [other for other, loaded in self._runners.items() if not loaded.calls]
            surplus = max(0, len(self._runners) + 1 - MAX_LOADED_MODELS)
            retired += [self._runners.pop(other) for other in idle[:surplus]]
            runner = Runner(model, self._models_dir, context, job)
        self._runners[key] = runner
        with runner.in_use():
            for old in retired:
                await old.close()
            await runner.wait_until_ready()
        return runner


def _context(endpoint: Endpoint, agent: AgentSpec) -> int:
    context = (endpoint.spec.extra_body | agent.extra_body).get("n_ctx", DEFAULT_CONTEXT)
    if not isinstance(context, int) or not 256 <= context < 2**31:
        raise Failure(
            failures.REJECTED, Phrase("n_ctx is {!r}, but must be a whole number from 256 up", context)
        )
    return context


def _is_small(runner: Runner) -> bool:
    return runner.parameters < SMALL_MODEL_PARAMETERS


def _with_defaults(call: Call, runner: Runner) -> Call:
    agent, extra = call.agent, call.endpoint.spec.extra_body
    limit = call.max_output_tokens or agent.max_output_tokens
    if _is_small(runner):
        limit = limit or SMALL_MODEL_REPLY_TOKENS
        extra = SMALL_MODEL_SAMPLING | extra
        if agent.temperature is None:
            # Arguments and results have to be copied, not varied.
            agent = agent.model_copy(update={"temperature": 0 if call.tools else SMALL_MODEL_TEMPERATURE})
    return call._replace(endpoint=runner.endpoint(extra), agent=agent, max_output_tokens=limit)


async def _send(call: Call, runner: Runner, reply: ReplyWriter) -> None:
    await runner.chat.complete(await _fit(call, runner), reply)


async def _send_with_prompted_tools(call: Call, runner: Runner, reply: ReplyWriter) -> None:
    is_small = _is_small(runner)
    answering = prompted_tools.for_answering(call, is_small=is_small)
    if not prompted_tools.may_choose(call, is_small=is_small):
        return await _send(answering, runner, reply)
    choosing = ReplyWriter(prompted_tools.ChoiceListener(reply))
    try:
        await _send(prompted_tools.for_choosing(call, is_small=is_small), runner, choosing)
        if choice := prompted_tools.read_choice(choosing.text, call.prompt):
            reply.call_tool(*choice)
            reply.truncated = choosing.truncated
        else:
            await _send(answering, runner, reply)
    finally:
        if choosing.usage:
            reply.usage = Usage(*map(add, choosing.usage, reply.usage or Usage()))


async def _fit(call: Call, runner: Runner) -> Call:
    """Keep as much of the latest history as leaves room for the tools and the reply."""
    prompt, reserve = call.prompt, min(call.max_output_tokens or runner.context, runner.context // 4)

    def keeping(exchanges: int) -> Call:
        return call._replace(
            prompt=prompt._replace(history=prompt.history[len(prompt.history) - exchanges :])
        )

    async def size(exchanges: int) -> int:
        counted = await runner.get(
            "/chat/completions/input_tokens", request_body(keeping(exchanges)._replace(schema=None))
        )
        return int(counted["input_tokens"])

    if (least := await size(0)) > runner.context - MIN_REPLY_TOKENS:
        detail = Phrase("{:,} tokens, where its context holds {:,} with the reply", least, runner.context)
        raise Failure(_MESSAGE_TOO_LONG, detail)
    fits, too_many = 0, len(prompt.history) + 1
    trying = len(prompt.history)
    while trying > fits:
        if await size(trying) <= runner.context - reserve:
            fits = trying
        else:
            too_many = trying
        trying = (fits + too_many) // 2
    return keeping(fits)
