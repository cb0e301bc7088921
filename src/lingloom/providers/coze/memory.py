"""Works out which messages a bot's Coze conversation does not hold yet.

A node's stored state has `conversation` (Coze's id), `turn` (the last one that the bot took part in), `sent`
(a digest of each message of that turn's last prompt) and `said` (a digest of its reply).
"""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from lingloom.messages import Message
from lingloom.providers.base import Call

MAX_MESSAGES = 100


def state_after(call: Call, conversation: str, said: str) -> dict[str, Any]:
    sent = [_digest(message.content) for message in call.prompt.messages]
    return {"conversation": conversation, "turn": call.turn, "sent": sent, "said": _digest(said)}


def unseen(call: Call, state: Mapping[str, Any]) -> list[Message]:
    system, history, messages = call.prompt
    last_turn = state.get("turn", -1)  # history that a client brought is turn 0
    unsent = []
    for exchange in history:
        if exchange.turn > last_turn:
            unsent.append(Message("user", exchange.message))
        # In the bot's last turn, the team's answer may have come from another agent.
        if exchange.turn > last_turn or (
            exchange.turn == last_turn and _digest(exchange.answer) != state["said"]
        ):
            unsent.append(Message("assistant", exchange.answer))
    known = 0
    if last_turn == call.turn:
        for message, digest in zip(messages[:-1], state["sent"], strict=False):
            if _digest(message.content) != digest:
                break
            known += 1
        if known and messages[known].role == "assistant":  # its own reply, which Coze has kept
            known += 1
    unsent += messages[known:]
    if system:
        # Coze has no system role, and a bot recalls only its last few rounds, so each query carries these.
        unsent[-1] = Message("user", f"{system}\n\n{unsent[-1].content}")
    return [message for message in unsent if message.content][-MAX_MESSAGES:]


def _digest(text: str) -> str:
    return blake2b(text.strip().encode(errors="replace"), digest_size=6).hexdigest()
