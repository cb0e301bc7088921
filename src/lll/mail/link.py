"""A workdir's link to a mail thread, and the news that waits in the queue until it has been posted.

This module is quick to import. Only `lll.mail.thread` loads the mailbox.
"""

from __future__ import annotations

import os
import time
from typing import NamedTuple

from lingbase.errors import Refusal
from lll.layout import Layout
from lll.store.rows import Row
from lll.texts import one_line, read_object
from lll.workdir import Workdir

SCHEMA = "lll.link.v1"
_NEWS_KEPT = 50  # for each task, while its thread takes no mail
_NEWS_CHARS = 8000


class Link(NamedTuple):
    mailbox: str
    thread_id: str
    member: str
    """The workdir's own name in the mailbox."""


def is_linked(layout: Layout) -> bool:
    return os.access(layout.link, os.F_OK)


def load_link(layout: Layout) -> Link | None:
    if not is_linked(layout):
        return None
    stored = read_object(layout.link)
    if lacking := [name for name in Link._fields if not (stored.get(name) and isinstance(stored[name], str))]:
        message = f"{layout.link} lacks {', '.join(lacking)}. Write it again with 'lll link'."
        raise Refusal("invalid_link", message)
    return Link(*(stored[name] for name in Link._fields))


def read_link(workdir: Workdir) -> Row | None:
    link = load_link(workdir.layout)
    return link._asdict() if link else None


def unlink_thread(workdir: Workdir) -> bool:
    """Return whether there was a link."""
    if was_linked := is_linked(workdir.layout):
        os.unlink(workdir.layout.link)
    return was_linked


def with_news(row: Row, happening: str, text: str) -> Row:
    """The change that queues a post. It is stored with the result, so a crash keeps both or neither."""
    news = {
        "key": os.urandom(8).hex(),
        "at": time.time(),
        "subject": f"{row['id']} {happening}: {one_line(row.get('title') or '', 200)}",
        "body": text[:_NEWS_CHARS],
    }
    return {"unposted": [*(row.get("unposted") or ())[1 - _NEWS_KEPT :], news]}
