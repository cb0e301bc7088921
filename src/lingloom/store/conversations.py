"""Conversations: finding, starting, listing and deleting them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, cast, func, select, true

from lingbase.errors import Refusal
from lingloom.records import HIDDEN_SOURCES, Conversation, Page, Status
from lingloom.store import time_zone
from lingloom.store.caps import MAY_BE_CAPPED
from lingloom.store.conversation_search import matches
from lingloom.store.rows import ConversationRow
from lingloom.store.schema.accounts import groups, users
from lingloom.store.schema.catalog import agents, revisions, teams
from lingloom.store.schema.log import IS_OPEN, conversations, receipts, turns
from lingloom.store.scope import EVERYONE, Scope
from lingloom.store.sql import Prepared, Query, binds, inserting, paged
from lingloom.text import storable
from lingloom.times import now_ms, to_datetime

_IS_LAST = (turns.c.conversation_id == conversations.c.id) & (turns.c.number == conversations.c.turn_count)
_LAST_STATUS = select(turns.c.status).where(_IS_LAST).scalar_subquery()
_JOINED_COLUMNS = {
    "user_name": users.c.name,
    "display_name": users.c.display_name,
    "group_name": users.c.group_name,
    "may_be_capped": MAY_BE_CAPPED,
    "time_zone": time_zone.NAME,
    "agents_stamp": select(
        cast(func.coalesce(func.sum(agents.c.updated_ms), 0), BigInteger)
    ).scalar_subquery(),
    "is_user_active": users.c.active & groups.c.active.is_not(False),
    "team": revisions.c.team,
    "version": func.coalesce(revisions.c.version, 0),
    "context_tokens": revisions.c.context_tokens,
    "audience": teams.c.audience,
    "is_last_turn_done": func.coalesce(_LAST_STATUS, "") == Status.DONE.value,
}
_COLUMNS = {**conversations.c, **_JOINED_COLUMNS}
_SELECT = select(*(_COLUMNS[name] for name in ConversationRow._fields)).select_from(
    conversations.join(users)
    .join(revisions)
    .outerjoin(teams, teams.c.name == revisions.c.team)
    .outerjoin(groups, groups.c.name == users.c.group_name)
)
_BY_NAME = _SELECT.where(conversations.c.name == bindparam("name"))
_FIND = Query(ConversationRow, _BY_NAME)
_LOCK = Query(ConversationRow, _BY_NAME.with_for_update(of=conversations, key_share=True))
_given = binds(
    conversations, "name", "revision_id", "source", "title", "turn_count", "created_ms", "updated_ms"
)
_of_user = select(*_given.values(), users.c.id).where(users.c.name == bindparam("user"))
_START = Prepared(
    conversations.insert().from_select([*_given, "user_id"], _of_user), "ON CONFLICT DO NOTHING"
)
_ADD_RECEIPT = inserting(receipts)
_FIND_RECEIPT = Prepared(
    select(receipts.c.number).filter_by(**binds(receipts, "conversation_id", "message_id"))
)


@dataclass(frozen=True, slots=True, kw_only=True)
class ConversationFilter:
    id: str | None = None
    user: str | None = None
    group: str | None = None
    team: str | None = None
    asked_ms: range | None = None
    """When one of its messages must have come."""
    search: str = ""
    """Words, or parts of words, that must each be in the title, a message or an answer."""
    search_names: bool = True
    """Whether they may be in the user's name or the conversation's id instead."""
    status: str | None = None
    """The status of the last turn."""
    before: datetime | None = None
    include_hidden: bool = True
    below: str = ""
    """The `cursor_of` a conversation: only those listed after it. Unlike an offset, it outlasts deletions."""
    scope: Scope = EVERYONE


def find(db: Connection, name: str) -> ConversationRow | None:
    return _FIND.first(db, name=storable(name))


def get(db: Connection, name: str) -> ConversationRow:
    """One that this transaction knows to be there."""
    return _FIND.one(db, name=name)


def lock(db: Connection, name: str) -> ConversationRow | None:
    """Like `find`, and no other writer gets past this call until the commit."""
    return _LOCK.first(db, name=storable(name))


def lock_each(db: Connection, names: Sequence[str]) -> dict[str, ConversationRow | None]:
    """In one order for all processes, since two that waited for each other would both start over."""
    in_order = sorted(set(names))
    found = _LOCK.first_of_each(db, [{"name": storable(name)} for name in in_order])
    return dict(zip(in_order, found, strict=True))


def start(db: Connection, name: str, *, user: str, revision_id: int, source: str, title: str) -> None:
    """Add a conversation, unless another process just did or the user is unknown."""
    now = now_ms()
    values = {"source": source, "title": title, "turn_count": 0, "created_ms": now, "updated_ms": now}
    _START.run(db, name=name, user=user, revision_id=revision_id, **values)


def touch(db: Connection, conversation_id: int) -> None:
    db.execute(conversations.update().filter_by(id=conversation_id).values(updated_ms=now_ms()))


def add_receipt(db: Connection, conversation_id: int, message_id: str, number: int) -> None:
    _ADD_RECEIPT.run(db, conversation_id=conversation_id, message_id=message_id, number=number)


def find_receipt(db: Connection, conversation_id: int, message_id: str) -> int | None:
    row = _FIND_RECEIPT.first(db, conversation_id=conversation_id, message_id=message_id)
    return row.number if row else None


def search(db: Connection, wanted: ConversationFilter, limit: int, offset: int) -> Page[Conversation]:
    """Most recently used first."""
    newest_first = (conversations.c.updated_ms.desc(), conversations.c.id.desc())
    # Only the page is joined with its users and revisions, however many rows are counted or skipped.
    matching = select(conversations.c.id).where(*_conditions(db, wanted)).order_by(*newest_first)
    ids = paged(db, matching, lambda row: row.id, limit=limit, offset=offset)
    rows = db.execute(_SELECT.where(conversations.c.id.in_(ids.items)).order_by(*newest_first))
    return Page([describe(ConversationRow(*row)) for row in rows], ids.total)


def starting_at(
    db: Connection, wanted: ConversationFilter, first_id: int, limit: int
) -> list[ConversationRow]:
    """Rows in the order of their ids, which a long walk can follow while conversations change."""
    statement = _SELECT.where(conversations.c.id >= first_id, *_conditions(db, wanted))
    return [ConversationRow(*row) for row in db.execute(statement.order_by(conversations.c.id).limit(limit))]


def open_of_disabled_users(db: Connection) -> set[str]:
    """The names of those that have an open turn."""
    with_open_turn = (
        turns.join(conversations).join(users).outerjoin(groups, groups.c.name == users.c.group_name)
    )
    statement = select(conversations.c.name).select_from(with_open_turn)
    return set(db.scalars(statement.where(IS_OPEN, ~_JOINED_COLUMNS["is_user_active"])))


def last_statuses(db: Connection, names: Collection[str]) -> dict[str, str]:
    statement = select(conversations.c.name, turns.c.status).where(_IS_LAST, conversations.c.name.in_(names))
    return {row.name: row.status for row in db.execute(statement)}


def _conditions(db: Connection, wanted: ConversationFilter) -> Iterator[ColumnElement[bool]]:
    yield wanted.scope.has_id(conversations.c.user_id)
    if wanted.id is not None:
        yield conversations.c.name == storable(wanted.id)
    if wanted.user is not None:
        user_id = select(users.c.id).filter_by(name=storable(wanted.user)).correlate(None)
        yield conversations.c.user_id == user_id.scalar_subquery()
    if wanted.group is not None:
        members = select(users.c.id).filter_by(group_name=storable(wanted.group)).correlate(None)
        yield conversations.c.user_id.in_(members)
    if asked := wanted.asked_ms:
        of_it = select(turns.c.id).where(turns.c.conversation_id == conversations.c.id)
        yield of_it.where(turns.c.created_ms >= asked.start, turns.c.created_ms < asked.stop).exists()
    if wanted.team is not None:
        of_team = select(revisions.c.id).filter_by(team=storable(wanted.team)).correlate(None)
        yield conversations.c.revision_id.in_(of_team)
    if wanted.search:
        yield matches(db, wanted.search, in_names=wanted.search_names)
    if wanted.status is not None:
        yield select(turns.c.id).where(_IS_LAST, turns.c.status == wanted.status).exists()
    if wanted.before is not None:
        yield conversations.c.updated_ms < int(wanted.before.timestamp() * 1000)
    if not wanted.include_hidden:
        yield conversations.c.source.not_in(HIDDEN_SOURCES)
    if wanted.below:
        yield _is_below(wanted.below)


def cursor_of(conversation: Conversation) -> str:
    return f"{round(conversation.updated_at.timestamp() * 1000)}:{conversation.id}"


def _is_below(cursor: str) -> ColumnElement[bool]:
    """If that conversation is gone, others of its millisecond may be listed again, but none is missed."""
    digits, _, name = cursor.partition(":")
    if not (digits.isdecimal() and len(digits) < 16):
        raise Refusal("invalid_value", "{!r} is not a place in the list. Reload the page.", cursor[:100])
    last_id = select(conversations.c.id).filter_by(name=storable(name)).correlate(None).scalar_subquery()
    is_later = func.coalesce(conversations.c.id < last_id, true())
    return (conversations.c.updated_ms < int(digits)) | (
        (conversations.c.updated_ms == int(digits)) & is_later
    )


def rename(db: Connection, conversation_id: int, title: str) -> None:
    db.execute(conversations.update().filter_by(id=conversation_id).values(title=title))


def describe(row: ConversationRow) -> Conversation:
    return Conversation(
        id=row.name,
        user=row.user_name,
        display_name=row.display_name,
        group=row.group_name,
        team=row.team,
        revision=row.version,
        revision_id=row.revision_id,
        title=row.title,
        source=row.source,
        turns=row.turn_count,
        forked_from=row.forked_from,
        created_at=to_datetime(row.created_ms),
        updated_at=to_datetime(row.updated_ms),
    )
