"""A chat with a Coze bot, in a conversation that Coze keeps."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from lingloom.messages import Message
from lingloom.providers import failures
from lingloom.providers.base import Call, Endpoint
from lingloom.providers.coze import memory, wire
from lingloom.providers.failures import Cause, Failure
from lingloom.providers.http import Http, Response
from lingloom.providers.reply import ReplyWriter
from lingloom.text import storable

CANCEL_SECONDS = 2
MAX_BUSY_PAUSE_SECONDS = 2
MAX_SUGGESTIONS = 5
MAX_SUGGESTION_CHARS = 500

_NEEDS_TOOL = Cause(
    "provider_needs_tool",
    "has a bot that asks its client to run a tool",
    "Remove the bot's local plugin in Coze",
)


class Bots:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._cancellations: set[asyncio.Task[None]] = set()

    async def chat(self, call: Call, reply: ReplyWriter) -> None:
        state = call.state or {}
        if state.get("asks") and call.person_said is None:
            state = {}  # its question was abandoned, and it would take this message for the answer
        deadline = time.monotonic() + call.endpoint.spec.timeout_seconds
        pause = 0.1
        while True:
            try:
                return await self._try_chat(call, state, reply)
            except Failure as failure:
                if not reply.can_repeat:
                    raise
                if failure.status == wire.UNKNOWN_CONVERSATION and state:
                    state = {}  # Coze has lost it, so a new one is told the history
                    continue
                # The earlier chat will end, so waiting for it uses up no retries.
                if failure.cause is not wire.BUSY or time.monotonic() + pause > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, MAX_BUSY_PAUSE_SECONDS)

    async def close(self) -> None:
        await asyncio.gather(*self._cancellations)

    async def _try_chat(self, call: Call, state: Mapping[str, Any], reply: ReplyWriter) -> None:
        unsent = memory.unseen(call, state) if not state.get("asks") else []
        if call.person_said is not None:  # an ordinary message answers a question: Coze gives its call no id
            unsent.append(Message("user", call.person_said))
        messages = [
            {
                "role": role,
                "type": "question" if role == "user" else "answer",
                "content": text,
                "content_type": "text",
            }
            for role, text, *_ in unsent
        ]
        body = {
            **call.endpoint.spec.extra_body,
            **call.agent.extra_body,
            "bot_id": call.agent.bot_id,
            "user_id": call.user,
            "stream": True,
            "auto_save_history": True,
            "additional_messages": messages,
        }
        query = {"conversation_id": state["conversation"]} if state else None
        with await self._http.send(call.endpoint, "/v3/chat", body, query) as response:
            await wire.expect_stream(response, reply)
            chat = _Chat(response, reply)
            try:
                await wire.follow(response, chat.handle)
            finally:
                if chat.ids and not chat.has_ended:
                    self._cancel_soon(call.endpoint, chat.ids)
        if not chat.has_ended:
            raise Failure(failures.CUT_OFF)
        if conversation := chat.ids.get("conversation_id") or state.get("conversation"):
            reply.state = memory.state_after(call, conversation, reply.text)
            if reply.is_question:
                reply.state = {**reply.state, "asks": True}

    def _cancel_soon(self, endpoint: Endpoint, ids: dict[str, str]) -> None:
        """Hanging up does not end a chat: it would block the conversation, then stay in its context."""

        async def cancel() -> None:
            with suppress(Failure, TimeoutError):
                async with asyncio.timeout(CANCEL_SECONDS):
                    with await self._http.send(endpoint, "/v3/chat/cancel", ids) as response:
                        await response.body()

        task = asyncio.create_task(cancel())
        self._cancellations.add(task)
        task.add_done_callback(self._cancellations.discard)


class _Chat:
    def __init__(self, response: Response, reply: ReplyWriter) -> None:
        self._response = response
        self._reply = reply
        self._speaking: str | None = None
        self._streamed: set[str] = set()
        self.ids: dict[str, str] = {}
        self.has_ended = False

    def handle(self, name: bytes, data: bytes) -> bool:
        if name == b"done":
            self.has_ended = True
            return True
        if name == b"error":
            problem = wire.fields(data)
            raise wire.error(self._response, problem.get("code"), problem.get("msg"))
        if name.startswith(b"conversation.message."):
            self._on_message(wire.fields(data), is_delta=name.endswith(b".delta"))
        elif name.startswith(b"conversation.chat."):
            self._on_status(name.rpartition(b".")[2], wire.fields(data))
        return False

    def _on_status(self, status: bytes, chat: dict[str, Any]) -> None:
        self.ids = {
            "conversation_id": storable(wire.text(chat, "conversation_id")),
            "chat_id": wire.text(chat, "id"),
        }
        self.has_ended = status in (b"completed", b"failed")
        wire.note_usage(chat, self._reply)
        if status == b"failed":
            problem = wire.part(chat, "last_error")
            raise wire.error(self._response, problem.get("code"), problem.get("msg"))
        if status == b"requires_action":
            self._ask(wire.part(wire.part(chat, "required_action"), "submit_tool_outputs").get("tool_calls"))

    def _ask(self, calls: object) -> None:
        """A question node of the bot's workflow has sent its question as an answer, and waits."""
        kinds = (
            [call.get("type") for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []
        )
        if not kinds or any(kind != "reply_message" for kind in kinds):
            raise Failure(_NEEDS_TOOL)
        if not self._reply.has_text:
            self._reply.write("The bot needs your answer.")
        self._reply.is_question = self.has_ended = True

    def _on_message(self, message: dict[str, Any], *, is_delta: bool) -> None:
        reply, kind = self._reply, message.get("type")
        content, message_id = wire.text(message, "content"), wire.text(message, "id")
        if kind in ("answer", "function_call"):
            reply.can_repeat = False  # the bot may have used a plugin, and Coze has no key for a safe repeat
        if kind == "follow_up" and content.strip() and not is_delta:
            suggestion = storable(content.strip()[:MAX_SUGGESTION_CHARS])
            reply.suggestions = [*reply.suggestions, suggestion][:MAX_SUGGESTIONS]
        if kind != "answer" or (not is_delta and message_id in self._streamed):
            return
        if thought := wire.text(message, "reasoning_content"):
            reply.reason(thought)
        if content:
            self._streamed.add(message_id)
            reply.write(content if self._speaking in (None, message_id) else f"\n\n{content}")
            self._speaking = message_id
