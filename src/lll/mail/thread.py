"""A workdir in its mail thread. This is the only module of `lll` that knows the mailbox.

Every post has a key, so any process may repeat any step here after a crash.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from hashlib import sha256

from lingbase.errors import Refusal
from lingbase.files import StrPath
from lingmessage import times
from lingmessage.mailbox import Mailbox
from lingmessage.types import ALL, Message, MessageType, SignatureStatus, SourceType
from lll.blocking import unblock_task
from lll.mail.link import Link, with_news
from lll.store.rows import Row, is_waiting_for_answer
from lll.texts import one_line
from lll.workdir import Workdir

_MARK = ("source", "lll")
_ABOUT = "The work in "
_MAIL_IN_BRIEF = 20
_THREADS_READ = 20


def new_link(workdir: Workdir, thread_id: str, mailbox: StrPath | None, member: str | None) -> Link:
    root = os.path.abspath(Mailbox(mailbox).root)
    return Link(root, thread_id, member or f"work-{_digest(thread_id, workdir.root)[:6]}")


class LinkedThread:
    def __init__(self, workdir: Workdir, link: Link) -> None:
        self._workdir, self._link = workdir, link
        self._mailbox = Mailbox(link.mailbox, on_warning=workdir.warn)
        self._opened_at = times.now()

    def introduce(self) -> None:
        link, root = self._link, self._workdir.root
        self._mailbox.thread(link.thread_id)
        if not self._mailbox.join(link.member, description=_ABOUT + root).description.startswith(_ABOUT):
            message = f"{link.member!r} is someone else's name in this mailbox. Give the workdir a new one."
            raise Refusal("name_taken", message)
        body = (
            f"The work in {root} reports here: its failures, its questions and its closeout. "
            f"From now on, mail in this thread to all or to {link.member} is given to its workers."
        )
        self._post(link.member, f"Work has begun: {os.path.basename(root)}", body, f"link:{root}")
        self._mailbox.ack_all(link.member, thread_id=link.thread_id)

    def join(self, row: Row) -> str:
        """Return the name of a task's worker, who is a member from now on."""
        name = row.get("member") or f"{self._link.member}-{row['id'].lower()}"
        if not row.get("member") and not re.fullmatch(r"[a-z0-9_-]{1,80}", name):
            name = f"{name.replace('.', '-')[:73]}-{_digest(row['id'])[:6]}"
        about = f"Works on {row['id']} in {self._workdir.root}"
        return str(self._mailbox.join(name, description=about).name)

    def unread(self, member: str) -> tuple[list[Message], list[str]]:
        """The latest mail for a worker, and the ids of what is in its own inbox."""
        link = self._link
        # Finding a member's threads looks at every thread, and one who has only just joined has none.
        is_new = self._mailbox.member(member).joined_at > self._opened_at
        # The whole inbox would hold every broadcast in the mailbox.
        threads = (
            () if is_new else self._mailbox.threads(participant=member, recent=True, limit=_THREADS_READ)
        )
        own = [
            message
            for header in threads
            for message in self._latest(member, header.thread_id)
            if header.thread_id != link.thread_id or message.recipient == member
        ]
        shared = [
            message for message in self._latest(link.member, link.thread_id) if message.sender != member
        ]
        mail = sorted({*own, *shared}, key=lambda message: message.position)[-_MAIL_IN_BRIEF:]
        return mail, [message.message_id for message in mail if message in own]

    def acknowledge(self, member: str, message_ids: Iterable[str]) -> None:
        self._mailbox.ack(member, message_ids)

    def exchange(self, rows: list[Row]) -> list[str]:
        """Post these tasks' news and questions, and return the tasks that have been answered."""
        due = sorted((news for row in rows for news in row.get("unposted") or ()), key=lambda x: x["at"])
        for news in due:
            self._post(self._link.member, news["subject"], news["body"], news["key"])
        waiting = [row for row in rows if is_waiting_for_answer(row)]
        questions = {row["id"]: self._ask(row) for row in waiting}
        answers = self._answers(questions)
        if due or answers or any(questions[row["id"]] != row["question"] for row in waiting):
            posted, queue = {news["key"] for news in due}, self._workdir.queue
            with queue.changing(despite_damage=True):
                for row in filter(None, (queue.rows.get(row["id"]) for row in rows)):
                    self._record_exchange(row, posted, questions.get(row["id"]), answers.get(row["id"]))
        return list(answers)

    def post_closeout(self, body: str, state: object) -> str:
        """Post once for each `state` of the work, and return the message's id."""
        subject = f"Closed out: {os.path.basename(self._workdir.root)}"
        return self._post(self._link.member, subject, body, f"closeout:{_digest(state)}").message_id

    def _record_exchange(self, row: Row, posted: set[str], asked: Row | None, answer: Message | None) -> None:
        """Record an exchange in a row, which others may have changed meanwhile."""
        queue, unposted = self._workdir.queue, row.get("unposted") or []
        if (left := [news for news in unposted if news["key"] not in posted]) != unposted:
            row = queue.put(row, unposted=left or None)
        if not (asked and is_waiting_for_answer(row) and row["question"]["key"] == asked["key"]):
            return
        if answer:
            text = answer.body if answer.body.strip() else answer.subject
            said = f"The reply of {answer.sender} is taken as the answer, and {row['id']} is queued again."
            news = with_news(row, "was answered", f"{said}\n\n{one_line(text, 500)}")
            unblock_task(self._workdir, row | news, text, str(answer.sender), answer.message_id)
        elif asked != row["question"]:
            queue.put(row, question=asked)

    def _ask(self, row: Row) -> Row:
        """Return a task's question, with where it has been posted."""
        question: Row = row["question"]
        if question.get("thread_id") == self._link.thread_id:
            return question
        member = self.join(row)
        command = f"lingmessage reply {self._link.thread_id} --sender YOU --recipient {member} --body ANSWER"
        body = f"{question['text']}\n\n{row['id']} is blocked until someone answers:\n{command}"
        subject = f"{row['id']} asks: {one_line(question['text'], 200)}"
        message = self._post(member, subject, body, question["key"], MessageType.QUESTION)
        return question | {"thread_id": message.thread_id, "message_id": message.message_id, "member": member}

    def _answers(self, questions: dict[str, Row]) -> dict[str, Message]:
        """Find each task's answer. A message that might be for several is noted in their questions."""
        tasks = {question["message_id"]: task_id for task_id, question in questions.items()}
        unanswered: list[str] = []
        answers: dict[str, Message] = {}
        for message in self._since(set(tasks)):
            if message.message_id in tasks:
                unanswered.append(tasks[message.message_id])
            meant = [task_id for task_id in unanswered if self._may_answer(message, questions[task_id])]
            if len(meant) == 1:
                answers[meant[0]] = message
                unanswered.remove(meant[0])
                continue
            for task_id in meant:  # or it would count for the last of them, once the others are answered
                questions[task_id] = questions[task_id] | {"unclear_until": message.timestamp}
        return answers

    def _may_answer(self, message: Message, question: Row) -> bool:
        """Only a person may answer, so mail from personas and from our own workers is passed over."""
        member = self._link.member
        is_worker = message.sender == question["member"] or f"{message.sender}-".startswith(f"{member}-")
        if is_worker or message.is_persona or not _is_for_workers(message):
            return False
        if message.reply_to == question["message_id"]:
            return True
        is_plain = message.message_type is MessageType.REPLY and not message.reply_to
        is_for_it = message.recipient == question["member"] or (
            is_plain and message.recipient in (ALL, member)
        )
        return is_for_it and message.timestamp > question.get("unclear_until", "")

    def _since(self, message_ids: set[str]) -> tuple[Message, ...]:
        """Enough of the thread's end to hold these messages."""
        length = 16
        while message_ids:
            page = self._mailbox.read(self._link.thread_id, offset=-length)
            if length >= page.total or message_ids <= {message.message_id for message in page.messages}:
                return page.messages
            length *= 8
        return ()

    def _latest(self, member: str, thread_id: str) -> list[Message]:
        page = self._mailbox.inbox(member, thread_id=thread_id, limit=5 * _MAIL_IN_BRIEF)
        if page.remaining:
            page = self._mailbox.inbox(member, thread_id=thread_id, offset=page.remaining)
        return list(filter(_is_for_workers, page))

    def _post(self, sender: str, subject: str, body: str, key: str, kind: str = MessageType.REPLY) -> Message:
        return self._mailbox.reply(
            self._link.thread_id,
            sender,
            ALL,
            subject,
            body,
            kind,
            dict([_MARK]),
            SourceType.GENERATED,
            key=key,
        )


def _is_for_workers(message: Message) -> bool:
    return _MARK not in message.metadata and message.signature_status is not SignatureStatus.INVALID


def _digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:32]
