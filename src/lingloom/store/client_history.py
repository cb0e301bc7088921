"""The system message and history that a client brings to a new conversation.

Clients send all of it again with each message, so it is stored by digest. An exchange that was answered here
is a pointer to its turn. A history is its last exchange and the history before that, so a longer one adds a
link, and one that has dropped its oldest messages adds links but no text. Digests cover the user's name, so
nothing is shared between users.
"""

from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

from sqlalchemy import Connection, Integer, bindparam, exists, func, literal_column, null, select

from lingloom.messages import Exchange
from lingloom.store import files
from lingloom.store.rows import ConversationRow, TurnRow
from lingloom.store.schema.log import client_exchanges as exchanges
from lingloom.store.schema.log import client_histories as histories
from lingloom.store.schema.log import conversations, steps, turns
from lingloom.store.sql import Prepared, advisory_lock, binds, in_batches, inserting
from lingloom.text import estimate_tokens, storable

BEFORE_FIRST_TURN = 0
_TOPIC = "client_history"


class _Text(NamedTuple):
    digest: str
    message: str
    answer: str


class _Link(NamedTuple):
    digest: str
    parent: str | None
    exchange: _Text


class ClientHistory(NamedTuple):
    """Made by `digested`, outside the transaction."""

    system: _Text | None
    links: Sequence[_Link]

    @property
    def digests(self) -> tuple[str | None, str | None]:
        return self.system.digest if self.system else None, self.links[-1].digest if self.links else None


_ADD_EXCHANGE = inserting(exchanges, "DO NOTHING")
_ADD_LINK = inserting(histories, "DO NOTHING")
_ATTACH = Prepared(
    conversations.update()
    .where(conversations.c.name == bindparam("conversation"), conversations.c.turn_count == 0)
    .values(binds(conversations, "client_system", "client_history"))
)
_SHARE_LOCK = Prepared(select(func.pg_advisory_xact_lock_shared(func.hashtext(f"lingloom.{_TOPIC}"))))
_SYSTEM = Prepared(select(exchanges.c.message).filter_by(digest=bindparam("digest")))

_ANSWER = func.coalesce(steps.c.text, turns.c.text)
_IS_ANSWER = (steps.c.turn_id == turns.c.id) & (steps.c.position == turns.c.answer_position)


def _latest() -> Prepared:
    linked = histories.join(exchanges, exchanges.c.digest == histories.c.exchange)
    budget = bindparam("budget", type_=Integer)
    found = (histories.c.parent, histories.c.exchange)
    chain = (
        select(*found, exchanges.c.tokens.label("total"), literal_column("0").label("depth"))
        .select_from(linked)
        .where(histories.c.digest == bindparam("digest"))
        .cte("chain", recursive=True)
    )
    total = chain.c.total + exchanges.c.tokens
    chain = chain.union_all(
        select(*found, total, chain.c.depth + 1)
        .select_from(linked.join(chain, chain.c.parent == histories.c.digest))
        .where(chain.c.total <= budget)
    )
    message, answer = (
        func.coalesce(exchanges.c.message, turns.c.input + func.coalesce(turns.c.acts, "")),
        func.coalesce(exchanges.c.answer, _ANSWER),
    )
    return Prepared(
        select(message, answer, exchanges.c.tokens, turns.c.acts.is_not(None))
        .select_from(chain.join(exchanges, exchanges.c.digest == chain.c.exchange))
        .outerjoin(turns, turns.c.id == exchanges.c.turn_id)
        .outerjoin(steps, _IS_ANSWER)
        .order_by(chain.c.depth.desc())
    )


_LATEST = _latest()
_DROP_LINK = Prepared(
    histories.delete()
    .where(histories.c.digest == bindparam("digest"))
    .where(~exists().where(histories.alias("child").c.parent == bindparam("digest")))
    .where(~exists().where(conversations.c.client_history == bindparam("digest")))
    .returning(histories.c.parent, histories.c.exchange)
)
_IS_IN_A_HISTORY = exists().where(histories.c.exchange == exchanges.c.digest)
_DROP_TEXTS = exchanges.delete().where(
    exchanges.c.digest.in_(bindparam("digests", expanding=True)),
    exchanges.c.turn_id.is_(None),
    ~_IS_IN_A_HISTORY,
    ~exists().where(conversations.c.client_system == exchanges.c.digest),
)


def digested(user: str, system: str, history: Iterable[tuple[str, str]]) -> ClientHistory:
    links: list[_Link] = []
    for message, answer in history:
        exchange = _text(user, storable(message), storable(answer))
        parent = links[-1].digest if links else None
        links.append(_Link(_digest(parent or "", exchange.digest), parent, exchange))
    system = storable(system)
    return ClientHistory(_Text(_digest(user, system), system, "") if system else None, links)


def attach(db: Connection, conversation: str, brought: ClientHistory) -> None:
    """Store what is new of it, for a conversation that has no turn yet."""
    system, history = brought.digests
    if not (system or history):
        return
    if db.dialect.name == "postgresql":
        _SHARE_LOCK.first(db)  # nothing that is found here may be swept before the commit
    if not _ATTACH.run(db, conversation=conversation, client_system=system, client_history=history).rowcount:
        return
    if brought.system:
        _add_text(db, brought.system)
    for digest, parent, exchange in reversed(brought.links):
        _add_text(db, exchange)
        if not _ADD_LINK.run(db, digest=digest, parent=parent, exchange=exchange.digest).rowcount:
            break  # it is stored, and so are all before it


def note_answer(db: Connection, user: str, row: TurnRow, answer: str) -> None:
    """Let a turn stand for its exchange when a client sends that back."""
    _add_text(db, _text(user, row.input, answer), row.id)


def system_of(db: Connection, conversation: ConversationRow) -> str:
    digest = conversation.client_system
    return str(_SYSTEM.first(db, digest=digest).message) if digest else ""


def history_of(db: Connection, conversation: ConversationRow, budget: int) -> list[Exchange]:
    """The latest exchanges, oldest first, back to the first that passes the budget of tokens."""
    rows = _LATEST.run(db, digest=conversation.client_history, budget=budget)
    return [Exchange(BEFORE_FIRST_TURN, *row) for row in rows]


def delete_conversations(db: Connection, ids: Collection[int]) -> None:
    """Delete them, with the history and files that only they used. What others use of turns is copied out."""
    advisory_lock(db, _TOPIC)
    brought = select(*conversations.c["client_system", "client_history"])
    gone = db.execute(brought.where(conversations.c.id.in_(ids))).all()
    their_turns = select(turns.c.id).where(turns.c.conversation_id.in_(ids))
    of_turn = turns.c.id == exchanges.c.turn_id
    db.execute(
        exchanges.update()
        .where(exchanges.c.turn_id.in_(their_turns), _IS_IN_A_HISTORY)
        .values(
            message=select(turns.c.input).where(of_turn).scalar_subquery(),
            answer=select(_ANSWER)
            .select_from(turns.outerjoin(steps, _IS_ANSWER))
            .where(of_turn)
            .scalar_subquery(),
            turn_id=null(),
        )
    )
    their_files = files.of_conversations(db, ids)
    db.execute(conversations.delete().where(conversations.c.id.in_(ids)))
    files.drop_unused(db, their_files)
    texts = [system for system, _ in gone if system]
    for _, history in gone:
        while history and (dropped := _DROP_LINK.first(db, digest=history)):
            history = dropped.parent
            texts.append(dropped.exchange)
    for some in in_batches(texts):
        db.execute(_DROP_TEXTS, {"digests": some})


def _add_text(db: Connection, text: _Text, turn_id: int | None = None) -> None:
    message, answer = (None, None) if turn_id else (text.message, text.answer)
    tokens = estimate_tokens(text.message) + estimate_tokens(text.answer)
    _ADD_EXCHANGE.run(db, digest=text.digest, turn_id=turn_id, tokens=tokens, message=message, answer=answer)


def _text(user: str, message: str, answer: str) -> _Text:
    # Many clients trim what they keep.
    return _Text(_digest(user, message.strip(), answer.strip()), message, answer)


def _digest(*parts: str) -> str:
    """No stored text holds NUL, so it can part them."""
    return urlsafe_b64encode(blake2b("\0".join(parts).encode(), digest_size=18).digest()).decode()
