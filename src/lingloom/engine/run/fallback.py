"""An agent's call as each of its models would get it."""

from collections.abc import Mapping, Sequence

from lingbase.phrases import Phrase, joined
from lingloom.errors import ProviderError
from lingloom.messages import Message, ToolCall
from lingloom.providers.base import Call, Endpoint
from lingloom.providers.environment import DEFAULT_MODEL
from lingloom.steps import ReplyStep

Served = tuple[str, str | None]
"""A connection and a model."""


class Alternatives:
    def __init__(self, endpoints: Mapping[str, Endpoint]) -> None:
        self._endpoints = endpoints
        self._callers: dict[str, Served] = {}
        """By the id of a tool call."""

    def note(self, call: Call, reply: ReplyStep) -> None:
        if not (call.agent.fallback and reply.tool_calls):
            return
        caller = call.agent.served
        if connection := reply.fallback_connection:
            spares = [(spare.connection, spare.model) for spare in call.agent.fallback]
            caller = connection, reply.model if (connection, reply.model) in spares else DEFAULT_MODEL
        self._callers |= {made.id: caller for made in reply.tool_calls}

    def of(self, call: Call) -> list[Call]:
        """In the order to try them. The one that has called tools goes first, to get their results."""
        if not call.agent.fallback:
            return [call]
        callers = list(map(self._caller, call.prompt.messages))
        last_caller = next(filter(None, reversed(callers)), None)
        calls = []
        for agent in sorted(call.agent.on_each_model(), key=lambda agent: agent.served != last_caller):
            messages = [
                message if caller in (None, agent.served) else _without_echo(message)
                for message, caller in zip(call.prompt.messages, callers, strict=True)
            ]
            prompt = call.prompt._replace(messages=messages)
            calls.append(
                call._replace(endpoint=self._endpoints[agent.connection], agent=agent, prompt=prompt)
            )
        return calls

    def _caller(self, message: Message) -> Served | None:
        return next((self._callers.get(p.id) for p in message.parts if isinstance(p, ToolCall)), None)


def _without_echo(message: Message) -> Message:
    """The fields that one service wants back, another may refuse."""
    parts = (p.model_copy(update={"echo": {}}) if isinstance(p, ToolCall) else p for p in message.parts)
    return message._replace(parts=tuple(parts), echo=None)


def all_failed(errors: Sequence[tuple[Call, ProviderError]]) -> ProviderError:
    """One error that names each cause. It has the code of the last, which nothing could make up for."""
    if len(errors) == 1:
        return errors[0][1]
    causes = joined(" ", (Phrase("{}: {}", call.agent.model, error.message) for call, error in errors))
    last = errors[-1][1]
    transient = any(error.transient for _, error in errors)
    return ProviderError(
        last.code, "No model answered. {}", causes, transient=transient, retry_after=last.retry_after
    )
