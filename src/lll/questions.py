"""A task that needs a person: its question blocks it, and the answer puts it back in the queue."""

from __future__ import annotations

import os

from lingbase.errors import Refusal
from lingbase.limits import check_text_length
from lll.blocking import MAX_CHARS, block_task, unblock_task
from lll.mail.exchange import exchange_mail
from lll.mail.link import is_linked, with_news
from lll.running.hook import announce_requests
from lll.statuses import ACTIVE, CLAIMABLE
from lll.store.rows import Row, is_waiting_for_answer
from lll.workdir import Workdir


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
    if row["status"] == "blocked":
        announce_requests(workdir)
    return row


def answer_question(
    workdir: Workdir, task_id: str, answer: str, *, actor: str = "a person", key: str | None = None
) -> Row:
    """Answer a blocked task without mail. Its next attempt is given the answer.

    With `key`, the answer is refused unless the task still asks the question of that key.
    """
    _check(answer, "answer")
    exchange_mail(workdir)  # post the question before its answer
    with workdir.queue.changing():
        row = workdir.queue.get(task_id)
        if not is_waiting_for_answer(row):
            raise Refusal("no_question", "{} is {}, and waits for no answer.", task_id, row["status"])
        if key not in (None, row["question"]["key"]):
            raise Refusal(
                "question_changed", "{} now asks another question. Read it, then answer again.", task_id
            )
        news = with_news(row, "was answered", f"{actor}: {answer}") if is_linked(workdir.layout) else {}
        row = unblock_task(workdir, row | news, answer, actor)
    exchange_mail(workdir)
    return row


def _check(text: str, what: str) -> None:
    check_text_length(text, what)
    if not text.strip() or len(text) > MAX_CHARS:
        raise Refusal(f"invalid_{what}", f"The {what} must be 1 to {MAX_CHARS:,} characters long.")
