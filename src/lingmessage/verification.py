"""Checks every signature, from the files."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import asdict, dataclass

from lingmessage.store import HEADER_FILE, Store
from lingmessage.types import SignatureStatus, SourceType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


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

    def to_dict(self) -> dict[str, Any]:
        return {"checked": self.valid + self.invalid + self.unsigned, **asdict(self)}


def verify(store: Store, thread_id: str | None) -> Verification:
    store.require_key()
    if thread_id is not None and not os.path.isdir(store.folder(thread_id).path):
        raise store.folder(thread_id).missing()
    statuses: Counter[str] = Counter()
    sources: Counter[str] = Counter()
    failures = {}
    for folder in map(store.folder, store.thread_ids() if thread_id is None else [thread_id]):
        for entry in folder.entries():
            if not (loaded := folder.load(entry.name)):
                continue
            claims_verified, message = loaded[0].source_type is SourceType.VERIFIED, folder.check(*loaded)
            statuses[message.signature_status] += 1
            sources[str(message.source_type)] += 1
            if message.signature_status is SignatureStatus.INVALID:
                failures[entry.path] = "invalid"
            elif claims_verified and message.signature_status is SignatureStatus.UNSIGNED:
                failures[entry.path] = "unproved"
        failures |= {folder.file(name): "unreadable" for name in folder.damaged if name != HEADER_FILE}
    counts = (statuses["valid"], statuses["invalid"], statuses["unsigned"])
    return Verification(*counts, dict(sorted(sources.items())), dict(sorted(failures.items())))
