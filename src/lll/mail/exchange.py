"""Linking to a thread, and exchanging mail with it. The mailbox is loaded only when there is some."""

from __future__ import annotations

from contextlib import suppress

from lingbase.errors import Refusal
from lingbase.files import StrPath, make_folder, replace_file
from lll.mail.link import SCHEMA, is_linked, load_link
from lll.store.rows import Row
from lll.texts import explain, indented_json
from lll.workdir import Workdir


def link_thread(
    workdir: Workdir, thread_id: str, *, mailbox: StrPath | None = None, member: str | None = None
) -> Row:
    """Have a workdir post to a thread and read its mail, under the name `member`. A repeat is harmless."""
    from lll.mail.thread import LinkedThread, new_link

    link = new_link(workdir, thread_id, mailbox, member)
    with suppress(Refusal):  # a damaged link is replaced
        before = load_link(workdir.layout)
        if before and before[:2] == link[:2] and member in (None, before.member):
            exchange_mail(workdir)
            return before._asdict()
    LinkedThread(workdir, link).introduce()
    make_folder(workdir.layout.state)
    replace_file(workdir.layout.link, indented_json({"schema": SCHEMA, **link._asdict()}))
    exchange_mail(workdir)
    return link._asdict()


def exchange_mail(workdir: Workdir) -> list[str]:
    """Post what is due, and return the tasks that a reply has unblocked. What fails is tried next time."""
    if not is_linked(workdir.layout):
        return []
    with workdir.queue.reading():
        rows = workdir.schedule.needing_mail()
    answered: list[str] = []
    if rows:
        from lll.mail.thread import LinkedThread

        try:
            if link := load_link(workdir.layout):
                thread = LinkedThread(workdir, link)
                if answered := thread.exchange(rows):  # post at once which reply was taken as the answer
                    unblocked = filter(None, map(workdir.queue.rows.get, answered))
                    thread.exchange([row for row in unblocked if row["status"] == "pending"])
        except (Refusal, OSError) as error:
            workdir.warn(f"Mail for the linked thread has to wait. {explain(error)}")
    return answered
