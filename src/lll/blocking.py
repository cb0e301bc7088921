"""How a question and its answer change a task. Callers are inside `queue.changing`."""

from __future__ import annotations

from lll.store.rows import UNCLAIMED, Row, cleared, refund_attempt
from lll.texts import one_line
from lll.workdir import Workdir

MAX_CHARS = 20_000
_ANSWERS_KEPT = 10


def block_task(workdir: Workdir, row: Row, question: str, key: str) -> Row:
    row = workdir.queue.put(
        row,
        **UNCLAIMED,
        **cleared(row, "work_done", "waits"),
        **(refund_attempt(row) if row.get("claim_id") else {}),
        status="blocked",
        not_before=None,
        error=f"It asked: {one_line(question, 500)}",
        question={"key": key, "text": question[:MAX_CHARS]},
    )
    workdir.queue.log("asked", task_id=row["id"], status="warning", message=one_line(question, 500))
    workdir.queue.log_step(row, row["error"])
    return row


def unblock_task(workdir: Workdir, row: Row, answer: str, actor: str, message_id: str | None = None) -> Row:
    asked = row["question"]
    entry = {"key": asked["key"], "question": asked["text"], "answer": answer[:MAX_CHARS], "by": actor}
    answers = [*(row.get("answers") or ())[1 - _ANSWERS_KEPT :], entry | {"message_id": message_id}]
    row = workdir.queue.put(row, status="pending", question=None, answers=answers)
    workdir.queue.log("answered", task_id=row["id"], actor=actor, message=one_line(answer, 500))
    workdir.queue.log_step(row, f"answered by {actor}")
    return row
