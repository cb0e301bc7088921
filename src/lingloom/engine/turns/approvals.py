"""Listing and answering the calls that wait for a person. Everything here runs inside one transaction."""

import json
import re
from itertools import groupby

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.errors import Conflict, Forbidden, NotFound
from lingloom.records import Approval, Caller, Status, Turn
from lingloom.steps import ApprovalStep, RequestStep, open_requests
from lingloom.store import audit, conversations, steps, turns
from lingloom.text import storable

MAX_REASON_CHARS = 2000
AUDITED_CHARS = 2000


def listed(db: Connection, caller: Caller) -> list[Approval]:
    """Those that this caller may answer, oldest first."""
    approvals = [
        Approval.of(request, *turn)
        for turn, rows in groupby(steps.of_approvals(db), lambda row: row[0])
        for request in open_requests([step for _, step in rows])
    ]
    return sorted(filter(caller.may_approve, approvals), key=lambda approval: approval.requested_at)


def answer(
    db: Connection, approval_id: str, caller: Caller, is_approved: bool, reason: str, owner: str
) -> Turn:
    """Record a yes or a no. A waiting turn is queued for `owner`; a running one finds the answer itself."""
    if len(reason) > MAX_REASON_CHARS:
        raise Refusal(
            "too_long", "The reason has {:,} characters. Keep it to {:,}.", len(reason), MAX_REASON_CHARS
        )
    missing = NotFound("approval", approval_id, advice="`lingloom approvals` lists the open ones.")
    numbers = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,9})", approval_id)
    place = turns.place_of(db, int(numbers[1])) if numbers else None
    if not (numbers and place and (conversation := conversations.lock(db, place.conversation))):
        raise missing
    row = turns.lock(db, conversation.id, place.number)
    recorded = {step.position: step for step in steps.load(db, row.id)}
    if not isinstance(request := recorded.get(int(numbers[2])), RequestStep):
        raise missing
    approval = Approval.of(
        request, row.id, row.number, conversation.name, conversation.team, conversation.user_name
    )
    if not caller.may_approve(approval):
        if caller.user != approval.user or not caller.reaches(approval.team):
            raise missing  # someone else's looks like none at all
        raise Forbidden("not_approver", "Only {} can answer this approval.", approval.approver_in_words)
    if isinstance(given := recorded.get(request.answer_position), ApprovalStep):
        verb = Phrase("approved" if given.approved else "denied")
        raise Conflict(
            "approval_answered", "This call of {} was already {}, by {}.", request.tool, verb, given.by
        )
    if not Status(row.status).is_open:
        raise Conflict(
            "approval_withdrawn", "This approval is withdrawn: its turn is {}.", Phrase(row.status)
        )

    reason = storable(reason.strip())
    step = ApprovalStep(
        key=request.key,
        position=request.answer_position,
        elapsed_ms=request.elapsed_ms,
        tool=request.tool,
        approved=is_approved,
        by=caller.user,
        text=reason,
    )
    steps.add(db, steps.Fence(row.id, row.epoch), step)
    action = "approval.approve" if is_approved else "approval.deny"
    arguments = json.dumps(approval.arguments, ensure_ascii=False)[:AUDITED_CHARS]
    detail = {"user": approval.user, "tool": approval.tool, "arguments": arguments}
    audit.record(
        db, caller.user, action, conversation.name, **detail, **({"reason": reason} if reason else {})
    )
    if row.status == Status.WAITING:
        turns.reopen(db, row.id, Status.QUEUED, owner)
    conversations.touch(db, conversation.id)
    return turns.load_one(db, conversation, row.number)
