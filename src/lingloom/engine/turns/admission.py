"""Accepting a message. Everything here runs inside one write transaction."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingbase.limits import check_text_length
from lingbase.phrases import English, Phrase
from lingloom.engine.caps import TURN_TOKENS, check_cap
from lingloom.engine.claim import Claim, load_claim, load_context
from lingloom.engine.turns.ownership import QUEUE, end_wait
from lingloom.errors import Conflict, Forbidden, NotFound, OverLimit
from lingloom.records import API_SOURCE, Caller, Status, Turn
from lingloom.steps import PersonStep, next_position
from lingloom.store import attachments, client_history, conversations, revisions, steps, turns
from lingloom.store.attachments import Upload
from lingloom.store.client_history import ClientHistory
from lingloom.store.rows import ConversationRow
from lingloom.store.sql import in_batches
from lingloom.store.writer import Batched
from lingloom.text import estimate_tokens, storable, to_json

MAX_OPEN_TURNS = 100
MAX_ID_CHARS = 400
TITLE_CHARS = 80
LOCKED_AT_ONCE = 32
"""Few, since a refusal undoes the locks that were taken for the messages after it."""


class Request(NamedTuple):
    team: str
    text: str
    conversation: str
    caller: Caller
    source: str
    message_id: str | None = None
    answers: int | None = None
    revision_id: int | None = None
    """A revision that is not the team's published one, to begin the conversation on."""
    options: Mapping[str, Any] | None = None
    brought: ClientHistory | None = None
    uploads: Sequence[Upload] = ()
    version: int | None = None
    """The revision that was asked for, as NAME@REVISION."""


def checked(request: Request) -> Request:
    """Refuse at once what could never be stored."""
    check_text_length(request.text, "message")
    if request.uploads and not request.text.strip():
        request = request._replace(text=", ".join(upload.file.name for upload in request.uploads))
    if not request.text or request.text.isspace():
        raise Refusal("empty_message", "The message is empty. Write something to ask.")
    check_id("conversation", request.conversation)
    if request.message_id is not None:
        check_id("message", request.message_id)
    if "@" in request.team:
        request = _with_version(request)
    return request._replace(text=storable(request.text), team=storable(request.team))


def _with_version(request: Request) -> Request:
    team, _, version = request.team.partition("@")
    if not request.caller.is_admin:
        raise Forbidden("admin_required", "Only an admin can choose a revision. Ask {!r} itself.", team[:100])
    if not re.fullmatch(r"[0-9]{1,9}", version):
        message = "{!r} is not the number of a revision. Name one as in {}@2."
        raise Refusal("invalid_revision", message, version[:100], team[:100])
    return request._replace(team=team, version=int(version))


def check_id(kind: English, name: str) -> None:
    if not (0 < len(name) <= MAX_ID_CHARS and name.isprintable()):
        message = "{!r} is not a valid {} id. Use 1 to {} printable characters."
        raise Refusal("invalid_id", message, name[:100], Phrase(kind), MAX_ID_CHARS)


class Admitted(NamedTuple):
    turn: Turn
    claim: Claim | None = None
    is_for_queue: bool = False


def _admit_each(db: Connection, arrivals: Sequence[tuple[Request, str, str]]) -> Iterator[Admitted]:
    """Takes the last three arguments of `admit_one`."""
    for some in in_batches(arrivals, LOCKED_AT_ONCE):
        locked = conversations.lock_each(db, [request.conversation for request, _, _ in some])
        turns.read_ahead(db, locked.values())
        for request, owner, starter in some:
            name = request.conversation  # a second message must see what the first has changed
            found = locked.pop(name) if name in locked else conversations.lock(db, name)
            yield admit_one(db, found or _start(db, request), request, owner, starter)


admit = Batched(_admit_each, may_overtake=False)  # or a stop that came before a message would end it too


def admit_one(
    db: Connection, conversation: ConversationRow, request: Request, owner: str, starter: str
) -> Admitted:
    """Store the message in a locked conversation, as a turn reserved for `owner`.

    If nothing is ahead of it, it goes to `starter`: `owner`, who claims it at once, or `QUEUE`.
    """
    _check_caller(conversation, request)
    if request.message_id and (seen := conversations.find_receipt(db, conversation.id, request.message_id)):
        return Admitted(_repeated(db, conversation, seen, request, owner))
    ahead = turns.open_in(db, conversation)
    if ahead and ahead[0].status == Status.WAITING and end_wait(db, conversation, ahead[0].number):
        ahead = ahead[1:]  # a client that goes on will send no results
    is_capped = conversation.may_be_capped and check_cap(
        db, conversation, request.caller.key_id, estimate_tokens(request.text)
    )
    waiting = ahead[0].number if ahead and ahead[0].status == Status.WAITING else None
    if waiting:
        _refuse_if_approval_is_open(turns.load_one(db, conversation, waiting))
    if request.uploads:
        _check_uploads(db, conversation, is_answer=bool(waiting))
    if request.answers not in (None, waiting):
        cause = Phrase("Turn {} is not waiting for an answer, so this one came too late.", request.answers)
        raise Conflict("late_answer", "{} Send it as a new message if it still matters.", cause)
    if waiting:
        admitted = _answer(db, conversation, waiting, request.text, owner)
    elif len(ahead) > MAX_OPEN_TURNS:
        message = "{} turns are already waiting in this conversation. Let them finish first."
        raise OverLimit("too_many_turns", message, MAX_OPEN_TURNS, retry_after=5)
    else:
        holder = owner if ahead else starter
        reserved = _reservation(db, conversation, request) if is_capped else None
        starts = starter == owner and not ahead
        admitted = _add_turn(db, conversation, request, holder, reserved, starts=starts)
    if request.message_id:
        conversations.add_receipt(db, conversation.id, request.message_id, admitted.turn.turn)
    return admitted


def require_access(conversation: ConversationRow | None, name: str, caller: Caller) -> ConversationRow:
    """Pass a conversation through if it exists for this caller. Any other looks like none at all."""
    if conversation is None or not exists_for(caller, conversation):
        raise NotFound("conversation", name)
    return conversation


def exists_for(caller: Caller, conversation: ConversationRow) -> bool:
    is_theirs = caller.is_operator or conversation.user_name == caller.user
    return is_theirs and caller.reaches(conversation.team)


def title_of(text: str) -> str:
    return storable(" ".join(text.lstrip()[: TITLE_CHARS * 4].split())[:TITLE_CHARS])


def may_use(caller: Caller, team: str, audience: str | None) -> bool:
    return caller.may_ask(team, json.loads(audience) if audience else None)


def _start(db: Connection, request: Request) -> ConversationRow:
    revision_id = request.revision_id or published_revision(db, request)
    name, user, title = request.conversation, request.caller.user, title_of(request.text)
    conversations.start(db, name, user=user, revision_id=revision_id, source=request.source, title=title)
    if request.brought:
        client_history.attach(db, name, request.brought)
    if started := conversations.lock(db, name):
        return started
    raise NotFound("user", user)


def published_revision(db: Connection, request: Request) -> int:
    team = revisions.find_team(db, request.team)
    if team is None or not may_use(request.caller, request.team, team.audience):
        offered = revisions.offered_teams(db)
        known = [row.name for row in offered if may_use(request.caller, row.name, row.audience)]
        raise NotFound(
            "team", request.team, known, Phrase("Choose from: {}.", ", ".join(known[:20])) if known else ""
        )
    if team.revision_id is None:
        raise Conflict("team_unpublished", "Team {!r} is only a draft. Publish it first.", request.team)
    if not team.enabled:
        raise Conflict("team_disabled", "Team {!r} is disabled. An admin can enable it.", request.team)
    if request.version is None:
        return int(team.revision_id)
    if revision_id := revisions.id_of(db, request.team, request.version):
        return revision_id
    raise NotFound("revision", f"{request.team}@{request.version}")


def _check_caller(conversation: ConversationRow, request: Request) -> None:
    caller = request.caller
    require_access(conversation, request.conversation, caller)
    if conversation.team != request.team:
        raise Conflict(
            "wrong_team",
            "Conversation {!r} is with team {!r}, not {!r}. Ask that team, or start a new conversation.",
            conversation.name,
            conversation.team,
            request.team,
        )
    if request.version not in (None, conversation.version):
        raise Conflict(
            "wrong_team",
            "Conversation {!r} is not on revision {}. Leave the revision out, or start a new conversation.",
            conversation.name,
            request.version,
        )
    check_standing(conversation, caller)


def check_standing(conversation: ConversationRow, caller: Caller) -> None:
    if caller.is_operator:
        return
    if not conversation.is_user_active:
        raise Forbidden("user_disabled", "User {!r} is disabled. Ask an admin.", caller.user)
    if not may_use(caller, conversation.team, conversation.audience):
        raise Forbidden(
            "team_forbidden", "Team {!r} is no longer open to you. Ask an admin.", conversation.team
        )


def _refuse_if_approval_is_open(turn: Turn) -> None:
    """A message such as "yes" must never pass for an approval."""
    if approvals := turn.approvals:
        first = approvals[0]
        raise Conflict(
            "approval_pending",
            "Turn {} waits for {} to approve a call of {}, and a message cannot answer that. Have it "
            "approved or denied, or stop the turn.",
            turn.turn,
            first.approver_in_words,
            first.tool,
            approvals=[approval.to_json() for approval in approvals],
        )


def _check_uploads(db: Connection, conversation: ConversationRow, *, is_answer: bool) -> None:
    if not revisions.load(db, conversation.revision_id).team.uploads:
        advice = Phrase(
            "Send the message without files. An admin can set uploads = true for new conversations."
        )
        raise Refusal("uploads_off", "This chat takes only text. {}", advice)
    if is_answer:
        raise Refusal(
            "answer_takes_text", "The question that waits takes only text. Answer it without files."
        )


def _repeated(
    db: Connection, conversation: ConversationRow, number: int, request: Request, owner: str
) -> Turn:
    turn = turns.load_one(db, conversation, number)
    if request.source != API_SOURCE:
        return turn
    if not _is_same(db, conversation, turn, request):
        message = "This Idempotency-Key came with other messages before. Give each request a key of its own."
        raise Refusal("idempotency_key_reused", message)
    if turn.status is not Status.FAILED or number < conversation.turn_count:
        return turn
    check_cap(db, conversation, request.caller.key_id)
    turns.reopen(db, turn.id, Status.QUEUED, owner)  # a client's retry is its `resume`
    return turns.load_one(db, conversation, number)


def _is_same(db: Connection, conversation: ConversationRow, turn: Turn, request: Request) -> bool:
    stored = (conversation.client_system, conversation.client_history)
    if request.brought is not None and request.brought.digests != stored:
        return False
    if any(isinstance(step, PersonStep) and step.text == request.text for step in turn.steps):
        return True
    options = json.loads(turns.get(db, conversation.id, turn.turn).options or "{}")
    return (
        request.text == turn.input
        and [upload.file.digest for upload in request.uploads] == [file.digest for file in turn.attachments]
        and (request.options or {}).get("output_schema") == options.get("output_schema")
    )


def _reservation(db: Connection, conversation: ConversationRow, request: Request) -> int:
    system, history = load_context(db, conversation, conversation.turn_count + 1)
    prompt = estimate_tokens(system) + sum(e.tokens for e in history) + estimate_tokens(request.text)
    return TURN_TOKENS + prompt


def _add_turn(
    db: Connection,
    conversation: ConversationRow,
    request: Request,
    owner: str | None,
    reserved: int | None,
    *,
    starts: bool,
) -> Admitted:
    row = turns.add(
        db,
        conversation,
        status=(Status.RUNNING if starts else Status.QUEUED).value,
        owner=owner,
        key_id=request.caller.key_id,
        reserved_tokens=reserved,
        options=to_json(request.options) if request.options else None,
        parts=attachments.add(db, conversation.id, request.uploads),
        input=request.text,
    )
    claim = load_claim(db, conversation, row, []) if starts else None
    return Admitted(turns.describe(conversation, row, []), claim, is_for_queue=owner == QUEUE)


def _answer(db: Connection, conversation: ConversationRow, number: int, text: str, owner: str) -> Admitted:
    row = turns.lock(db, conversation.id, number)
    recorded = steps.load(db, row.id)
    question = next(step for step in recorded if step.position == row.answer_position)
    answer = PersonStep(
        key=question.key, position=next_position(recorded), text=text, elapsed_ms=question.elapsed_ms
    )
    steps.add(db, steps.Fence(row.id, row.epoch), answer)
    turns.reopen(db, row.id, Status.QUEUED, owner)
    conversations.touch(db, conversation.id)
    return Admitted(turns.load_one(db, conversation, number))
