"""The Python API. Commands, tools and pages call nothing else.

Each module here adds one kind of work to `Mailbox`. What needs SQLite, or what few commands use, is imported
where it is called, for a quick start.
"""

from __future__ import annotations

from lingbase.files import StrPath
from lingmessage import drafts
from lingmessage.audit import AuditLogEntry
from lingmessage.errors import MailError
from lingmessage.mailbox.base import HOME_VARIABLE
from lingmessage.mailbox.deliberating import Deliberating
from lingmessage.types import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lingmessage.annotate import AnnotationResult
    from lingmessage.health import Health
    from lingmessage.verification import Verification

__all__ = ["HOME_VARIABLE", "AuditLogEntry", "MailError", "Mailbox", "init_mailbox"]


class Mailbox(Deliberating):
    """A folder of mail. Any number of threads and processes may use one at once.

    Nothing is created before the first write. `on_warning` hears of damaged files, or else the log does.
    """

    def sign(self, message: Message) -> Message:
        """Return a copy signed with the mailbox's key, ready to `post`. The caller never sees the key."""
        if message.is_persona:
            raise drafts.persona_refusal()
        return drafts.seal(self._store, message, sign=True)

    def verify(self, thread_id: str | None = None) -> Verification:
        """Check the signatures in one thread or all. Without a key this is refused."""
        from lingmessage.verification import verify

        return verify(self._store, thread_id)

    def annotate(self, *, dry_run: bool = True) -> AnnotationResult:
        """Give a source type to old messages that have none."""
        from lingmessage.annotate import annotate_all

        return annotate_all(self._store.threads, dry_run, on_warning=self.warn)

    def health(self) -> Health:
        from lingmessage.health import examine

        return examine(self._store.root)

    def repair(self) -> Health:
        """Mend what `health` finds, and report what is left. No message is ever deleted."""
        from lingmessage.health import repair

        return repair(self._store.root)


def init_mailbox(root: StrPath | None = None) -> Mailbox:
    """Open a mailbox, and create its folder now."""
    mailbox = Mailbox(root)
    mailbox._store.create()
    return mailbox
