"""Checks every signature, from the files."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass

from lingbase.phrases import Phrase
from lingmessage.errors import MailError
from lingmessage.storage.folder import HEADER_FILE, ThreadFolder
from lingmessage.storage.store import Store
from lingmessage.types import Json, SignatureStatus, SourceType


@dataclass(frozen=True, slots=True)
class Verification:
    valid: int
    invalid: int
    unsigned: int
    by_source_type: dict[str, int]
    failures: dict[str, str]
    """By path: `invalid`, `unproved` (it calls itself verified and has no signature) or `unreadable`."""

    @property
    def ok(self) -> bool:
        return not self.failures

    def refusal(self) -> MailError | None:
        cause = Phrase("{:,} message(s) failed the check. Do not trust them.", len(self.failures))
        return None if self.ok else MailError("bad_signature", cause, **self.to_dict())

    def to_dict(self) -> Json:
        return {"checked": self.valid + self.invalid + self.unsigned, **asdict(self)}


def verify(store: Store, thread_id: str | None) -> Verification:
    store.require_key()
    thread_ids = (
        store.thread_ids() if thread_id is None else [ThreadFolder(store, thread_id).require().thread_id]
    )
    statuses: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    failures = {}
    for folder in (ThreadFolder(store, name) for name in thread_ids):
        for file in folder.files():
            message = folder.check(file)
            claims_verified = file.fields.get("source_type") == SourceType.VERIFIED
            statuses[message.signature_status] += 1
            sources[str(message.source_type)] += 1
            if message.signature_status is SignatureStatus.INVALID:
                failures[folder.file(file.name)] = "invalid"
            elif claims_verified and message.signature_status is SignatureStatus.UNSIGNED:
                failures[folder.file(file.name)] = "unproved"
        failures |= {folder.file(name): "unreadable" for name in folder.damaged if name != HEADER_FILE}
    counts = (statuses["valid"], statuses["invalid"], statuses["unsigned"])
    return Verification(*counts, dict(sorted(sources.items())), dict(sorted(failures.items())))
