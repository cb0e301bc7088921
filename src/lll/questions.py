"""A task that needs a person: its question blocks it, and the answer puts it back in the queue."""

from __future__ import annotations

import os

from lingbase.errors import Refusal
from lingbase.limits import check_text_length
from lll.link import exchange_mail, is_linked, with_news
from lll.statuses import ACTIVE, CLAIMABLE
from lll.store.folders import log_step
from lll.store.rows import UNCLAIMED, Row, is_waiting_for_answer, uncounted
from lll.texts import one_line
from lll.workdir import Workdir

MAX_CHARS = 20_000
_ANSWERS_KEPT = 10


def ask_question(workdir: Workdir, task_id: str, question: str) -> Row:
    """Block a task until a person answers, at no cost in attempts.

    A task that a runner holds is blocked once its command has ended.
    """
    _check(question, "question")
    queue = workdir.queue
    with queue.changing():
        row = queue.get(task_id)
        if row["status"] not in ACTIVE | CLAIMABLE:
            message = f"{task_id} is {row['status']}. Only a task that is queued or being worked on can ask."
            raise Refusal("cannot_ask", message)
        if row["status"] in ACTIVE and row.get("runner"):
            row = queue.put(row, question={"key": row["run_id"], "text": question})
        else:
            row = block_task(workdir, row, question, os.urandom(8).hex())
    exchange_mail(workdir)
    return row


def answer_question(workdir: Workdir, task_id: str, answer: str, *, actor: str = "a person") -> Row:
    """Answer a blocked task without mail. Its next attempt is given the answer."""
    _check(answer, "answer")
    exchange_mail(workdir)  # the thread hears the question first
    with workdir.queue.changing():
        row = workdir.queue.get(task_id)
        if not is_waiting_for_answer(row):
            raise Refusal("no_question", f"{task_id} is {row['status']}, and waits for no answer.")
        news = with_news(row, "was answered", f"{actor}: {answer}") if is_linked(workdir.layout) else {}
        row = unblock_task(workdir, row | news, answer, actor)
    exchange_mail(workdir)
    return row


def block_task(workdir: Workdir, row: Row, question: str, key: str) -> Row:
    """This and `unblock_task` work inside `queue.changing`."""
    row = workdir.queue.put(
        row,
        **UNCLAIMED,
        **(uncounted(row) if row.get("claim_id") else {}),
        status="blocked",
        not_before=None,
        error=f"It asked: {one_line(question, 500)}",
        question={"key": key, "text": question[:MAX_CHARS]},
    )
    workdir.queue.log("asked", task_id=row["id"], status="warning", message=one_line(question, 500))
    workdir.queue.afterwards(lambda: log_step(workdir.layout, row, row["error"]))
    return row


def unblock_task(workdir: Workdir, row: Row, answer: str, actor: str, message_id: str | None = None) -> Row:
    asked = row["question"]
    entry = {"key": asked["key"], "question": asked["text"], "answer": answer[:MAX_CHARS], "by": actor}
    answers = [*(row.get("answers") or ())[1 - _ANSWERS_KEPT :], entry | {"message_id": message_id}]
    row = workdir.queue.put(row, status="pending", question=None, answers=answers)
    workdir.queue.log("answered", task_id=row["id"], actor=actor, message=one_line(answer, 500))
    workdir.queue.afterwards(lambda: log_step(workdir.layout, row, f"answered by {actor}"))
    return row


def _check(text: str, what: str) -> None:
    check_text_length(text, what)
    if not text.strip() or len(text) > MAX_CHARS:
        raise Refusal(f"invalid_{what}", f"The {what} must be 1 to {MAX_CHARS:,} characters long.")
