"""Writing mail to the disk. A message is written whole, synced, and never replaced."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from lingbase.files import TEMP_SUFFIX, create_file, replace_file, sync_folder, write_new_file
from lingbase.locks import FileLock
from lingbase.phrases import Phrase
from lingmessage.cache.export import Exporter
from lingmessage.errors import MailError
from lingmessage.ids import new_id
from lingmessage.storage import audit
from lingmessage.storage.disk import NotRegularFile, encode_file, explain
from lingmessage.storage.folder import HEADER_FILE, ThreadFolder, message_file
from lingmessage.storage.hint import Hint
from lingmessage.storage.state import THAW, pause_of
from lingmessage.storage.store import Store
from lingmessage.types import Message, MessageType, ThreadHeader, ThreadStatus

LOCK_SECONDS = 60


@contextmanager
def locked(folder: ThreadFolder) -> Iterator[None]:
    lock = FileLock(folder.require().path)
    if not lock.acquire(LOCK_SECONDS):
        message = "{} has been locked for {} seconds. Look for a suspended process, then try again."
        raise MailError("busy", message, folder.path, LOCK_SECONDS)
    try:
        yield
    finally:
        lock.release()


def _check_status(header: ThreadHeader, message: Message) -> None:
    thaws, thread = pause_of(message) == THAW, Phrase("Thread {}", header.thread_id)
    if header.status is ThreadStatus.CLOSED:
        raise MailError("thread_closed", "{} is closed. Start a new one with 'send'.", thread)
    if header.status is ThreadStatus.FROZEN and not thaws:
        raise MailError("thread_frozen", "{} is frozen. Use 'thaw' to go on with it.", thread)
    if header.status is not ThreadStatus.FROZEN and thaws:
        raise MailError(
            "not_frozen", "{} is {}, not frozen. There is nothing to thaw.", thread, header.status
        )


def _check_links(folder: ThreadFolder) -> None:
    """A linked file is not read, so the thread's status is unknown: that file might have closed it."""
    for path in map(folder.file, folder.damaged):
        if os.path.islink(path) and os.path.isfile(path):
            message = "Thread {} takes no mail while part of it is a link. {}"
            raise MailError("not_plain", message, folder.thread_id, NotRegularFile(path))


def _audit_line(message: Message) -> bytes:
    details = f"source_type={message.source_type}, signed={bool(message.signature)}"
    return audit.line("post_message", message.thread_id, message.message_id, message.sender, details)


def _already_stored(folder: ThreadFolder, message_id: str) -> Message | None:
    name = message_file(message_id)
    if not os.path.lexists(folder.file(name)):
        return None
    if not (message := folder.message(name)):
        if isinstance(error := folder.damaged.get(name), NotRegularFile):
            raise error  # `repair` leaves it alone
        cause = explain(error) if error else folder.file(name)
        raise MailError("damaged", "This message's file is damaged: {} Run 'lingmessage repair'.", cause)
    # Its writer may have died between publishing it and syncing.
    sync_folder(folder.path)
    sync_folder(folder.store.threads)
    return message


class Writer:
    def __init__(self, store: Store, exporter: Exporter) -> None:
        self.store = store
        self.exporter = exporter

    def post(self, header: ThreadHeader, message: Message) -> Message:
        """Store a finished message. `header` is used only if its thread is new."""
        if self._start(header, message):
            return message
        return self.append(message.thread_id, message.message_id, lambda _: message)

    def _start(self, header: ThreadHeader, message: Message) -> bool:
        """Publish a thread's folder with its first message in it. Return False if the thread exists."""
        folder = ThreadFolder(self.store, header.thread_id)
        files = {HEADER_FILE: encode_file(header), message_file(message.message_id): encode_file(message)}
        self.store.create()
        exists = folder.is_link or os.path.exists(folder.file(HEADER_FILE))
        if exists or not self._publish_folder(folder, files):
            return False
        posted, details = _audit_line(message), f"topic={header.topic}, channel={header.channel}"
        opened = audit.line("open_thread", header.thread_id, message.message_id, message.sender, details)
        audit.record(self.store, [posted, opened])
        self._update_hint_and_index(folder)
        return True

    def append(self, thread_id: str, message_id: str, compose: Callable[[ThreadHeader], Message]) -> Message:
        """Store what `compose` makes of the locked thread, or return the message that already has this id."""
        folder = ThreadFolder(self.store, thread_id)
        with locked(folder):
            if earlier := _already_stored(folder, message_id):
                return earlier
            hint, stored = Hint(folder).load(), folder.stored_header()
            _check_links(folder)
            if not (header := hint.state.header(thread_id, stored)):
                raise folder.missing()
            message = compose(header)
            _check_status(header, message)
            if message.reply_to and not folder.has_message(message.reply_to):
                unknown = Phrase(
                    "Thread {} has no message {!r} to reply to.", thread_id, message.reply_to[:100]
                )
                raise MailError("unknown_message", "{} See 'lingmessage read'.", unknown)
            if pause_of(message) or message.message_type is MessageType.CLOSING:
                hint.discard()  # a crash must not leave a hint that states the old status
            if not create_file(folder.file(message_file(message_id)), encode_file(message)):
                raise MailError("duplicate_id", "Another program has just stored message {}.", message_id)
            hint.add(message)
            hint.save()
            audit.record(self.store, [_audit_line(message)])
            self.exporter.after_write(lambda: hint.state.header(thread_id, stored))
        return message

    def ingest(self, header: ThreadHeader, messages: Sequence[Message]) -> list[Message]:
        """Store those messages of a thread's history that are not here yet, whatever its status."""
        files = {message_file(message.message_id): (message, encode_file(message)) for message in messages}
        added = [messages[0]] if self._start(header, messages[0]) else []
        folder = ThreadFolder(self.store, header.thread_id)
        with locked(folder):
            stored = folder.stored_header()
            missing = [name for name in files if not os.path.lexists(folder.file(name))]
            for name in missing:
                message, data = files[name]
                if create_file(folder.file(name), data):
                    audit.record(self.store, [_audit_line(message)])
                    added.append(message)
            restated = stored is not None and stored.status != header.status
            if stored and restated:
                replace_file(folder.file(HEADER_FILE), encode_file(replace(stored, status=header.status)))
        if missing or restated:
            self._update_hint_and_index(folder)
        return added

    def _update_hint_and_index(self, folder: ThreadFolder) -> None:
        with locked(folder):
            hint = Hint(folder).load()
            hint.save()
            self.exporter.after_write(lambda: hint.state.header(folder.thread_id, folder.stored_header()))

    def _publish_folder(self, folder: ThreadFolder, files: dict[str, bytes]) -> bool:
        staging = os.path.join(self.store.threads, f".{new_id()}{TEMP_SUFFIX}")
        os.mkdir(staging)
        try:
            for name, data in files.items():
                write_new_file(os.path.join(staging, name), data)
            sync_folder(staging)
            os.rename(staging, folder.path)
        except OSError:
            from shutil import rmtree

            rmtree(staging, ignore_errors=True)
            if folder.names() or os.path.exists(folder.file(HEADER_FILE)):
                return False
            raise
        sync_folder(self.store.threads)
        return True
