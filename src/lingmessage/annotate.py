"""Gives a source type to old messages that have none, judging by their timing."""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from stat import S_IMODE

from lingbase.files import StrPath, replace_file
from lingmessage import times
from lingmessage.posting.writer import locked
from lingmessage.signing import signature_of
from lingmessage.storage.disk import encode_file, read_object
from lingmessage.storage.folder import ThreadFolder
from lingmessage.storage.store import Store, log_warning
from lingmessage.types import Json, Message, Record, SourceType

SECOND = len("2026-03-05T07:30:00")
RAPID_SECONDS = 60
_TIMING = ("message_id", "thread_id", "sender", "timestamp")


@dataclass(frozen=True, slots=True)
class AnnotationResult(Record):
    total_scanned: int = 0
    already_annotated: int = 0
    annotated_generated: int = 0
    annotated_inferred: int = 0
    skipped: int = 0
    errors: int = 0
    """Files that could not be read."""


def _has_several_senders(messages: list[Json]) -> bool:
    return len({message["sender"] for message in messages}) > 1


def _same_second_groups(messages: Iterable[Json]) -> dict[str, list[str]]:
    """Ids of messages that several senders wrote in one second of one thread, by "thread|second"."""
    groups = defaultdict(list)
    for message in messages:
        groups[f"{message['thread_id']}|{message['timestamp'][:SECOND]}"].append(message)
    return {
        key: [message["message_id"] for message in group]
        for key, group in groups.items()
        if _has_several_senders(group)
    }


def _rapid_runs(messages: Iterable[Json]) -> list[set[str]]:
    """Ids of each run of messages in one thread that has several senders and only short gaps."""
    threads = defaultdict(list)
    for message in messages:
        if moment := times.parse(message["timestamp"]):
            threads[message["thread_id"]].append((moment.timestamp(), message))
    runs = []
    for timed in threads.values():
        timed.sort(key=lambda pair: pair[0])
        runs.append([timed[0][1]])
        for (before, _), (seconds, message) in pairwise(timed):
            if seconds - before >= RAPID_SECONDS:
                runs.append([])
            runs[-1].append(message)
    return [{message["message_id"] for message in run} for run in runs if _has_several_senders(run)]


def _labels(thread_id: str, messages: list[Json]) -> dict[str, tuple[SourceType, dict[str, str]]]:
    """Each message's source type and the reason for it. Later rules override earlier ones."""
    fallback = "discuss_engine" if thread_id.startswith("disc_") else "historical_backfill"
    labels = {raw["message_id"]: (SourceType.INFERRED, {"annotation_reason": fallback}) for raw in messages}
    for batch in _rapid_runs(messages):
        reason = {"annotation_reason": "rapid_succession_discussion"}
        labels |= dict.fromkeys(batch, (SourceType.INFERRED, reason))
    for key, message_ids in _same_second_groups(messages).items():
        reason = {"annotation_reason": "same_second_multi_member", "anomaly_key": key}
        labels |= dict.fromkeys(message_ids, (SourceType.GENERATED, reason))
    return labels


def _relabel(path: str, source_type: SourceType, reason: dict[str, str]) -> None:
    data = read_object(path)
    if signature := signature_of(Message.from_dict(data)):
        data["signature"] = signature  # it may have been in the trace
    data |= {"source_type": str(source_type), "source_trace": json.dumps(reason, ensure_ascii=False)}
    replace_file(path, encode_file(data), mode=S_IMODE(os.stat(path).st_mode))


def _annotate_thread(folder: ThreadFolder, dry_run: bool) -> Counter[str]:
    messages: list[Json] = []
    unlabelled = {}
    for file in folder.files():
        messages.append({name: file.fields[name] for name in _TIMING})
        if "source_type" not in file.fields:
            unlabelled[folder.file(file.name)] = file.fields["message_id"]
    labelled = len(messages) - len(unlabelled)
    counts = Counter(total_scanned=len(messages), already_annotated=labelled, errors=len(folder.damaged))
    labels = _labels(folder.thread_id, messages) if unlabelled else {}
    for path, message_id in unlabelled.items():
        counts[f"annotated_{labels[message_id][0]}"] += 1
        if not dry_run:
            with locked(folder):
                _relabel(path, *labels[message_id])
    return counts


def annotate_all(
    threads_dir: StrPath, dry_run: bool = True, *, on_warning: Callable[[str], None] = log_warning
) -> AnnotationResult:
    """Label the messages under a mailbox's `threads` folder. A dry run only counts."""
    root, threads = os.path.split(os.path.abspath(os.path.expanduser(threads_dir)))
    store = Store(root, on_warning, threads)
    counts: Counter[str] = Counter()
    for thread_id in store.thread_ids():
        counts.update(_annotate_thread(ThreadFolder(store, thread_id), dry_run))
    return AnnotationResult(**counts)
