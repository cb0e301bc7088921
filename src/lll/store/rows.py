"""The fields of a task row, and how a row that a person typed is read."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lingbase.errors import Refusal
from lingbase.limits import check_text_length
from lingbase.names import NAME_PATTERN, NAME_RULE
from lll.statuses import ACTIVE, check_status
from lll.times import CLOCK_SLACK, moment_of

Row = dict[str, Any]

# What the loop records about a task. Every other field is its definition, which people may edit.
STATE_FIELDS = (
    *("status", "attempts", "extra_attempts", "rev", "updated_at", "error", "failed_in", "not_before"),
    *("claim_id", "lease_until", "claimed_check", "runner", "run_id", "previous_run_id", "workers"),
    *("checked", "worktree", "branch", "commit", "merging", "integration_branch"),
    *("turn", "question", "answers", "unposted", "announced", "claimed_at", "seconds_spent", "waits"),
    *("baseline", "restart", "conflicts", "work_done", "diffstat", "to_accept", "accepted"),
)
UNCLAIMED = dict.fromkeys(("claim_id", "lease_until", "claimed_check", "merging"))
DELIVERIES = ("handoff", "local-commit", "merge")
DEFAULT_ACCEPTANCE = "handoff.md says what was done"
DEFAULT_PRIORITY = 10
DEFAULT_TIMEOUT = 3600
DEFAULT_LEASE = 7200
DEFAULT_RETRY_DELAY = 1.0
MAX_RETRY_DELAY = 300.0
MAX_SECONDS = 366 * 86400
MAX_COMMAND_BYTES = 100_000  # Linux takes 128 KiB in one argument

_OPTION_NAMES = {
    "verify": "verify_cmd",
    "timeout": "timeout_seconds",
    "lease_ttl": "lease_ttl_seconds",
    "retry_delay": "retry_delay_seconds",
    "silence_timeout": "silence_seconds",
}
_ID = re.compile(r"[A-Za-z0-9_.-]{1,100}")


def clean_row(typed: Mapping[str, Any]) -> Row:
    """Return a queue row with its known fields in their stored types. Unknown fields are kept."""
    row = clean_fields(typed)
    if row.get("id") is None:
        raise Refusal("invalid_task", "The task has no id. Give it one, or add it with 'lll task import'.")
    row["status"] = row.get("status") or "pending"
    return row


def clean_fields(typed: Mapping[str, Any]) -> Row:
    return _clean(typed, _READERS)


def clean_settings(typed: Mapping[str, Any]) -> Row:
    """Like `clean_fields`, for a workdir's settings."""
    return _clean(typed, _SETTING_READERS)


def _clean(typed: Mapping[str, Any], readers: Mapping[str, Callable[[Any], object]]) -> Row:
    row: Row = {}
    for key, value in typed.items():
        name = key if key in readers else _stored_name(key)
        read = readers.get(name)
        if read and value is not None:
            try:
                value = None if value == "" else read(value)
            except (ValueError, OverflowError) as error:
                raise Refusal("invalid_task", f"{key} is {repr(value)[:80]}, but must be {error}.") from None
        if row.get(name) is None:
            row[name] = value
        elif value is not None and value != row[name]:
            raise Refusal("invalid_task", f"{name} is given twice, under two spellings. Keep one.")
    return row


def without_none(fields: Mapping[str, Any]) -> Row:
    return {name: value for name, value in fields.items() if value is not None}


def extra_fields(names: Iterable[str]) -> list[str]:
    """The names that are not fields of ours. Such fields are stored and never read."""
    return [name for name in names if _stored_name(name) not in (*_READERS, *STATE_FIELDS, "created_at")]


def task_number(task_id: str) -> int:
    digits = task_id[1:]
    return int(digits) if task_id[0] == "T" and digits.isdigit() else 0


def priority_of(row: Row) -> int:
    priority: int | None = row.get("priority")
    return DEFAULT_PRIORITY if priority is None else priority


def timeout_of(row: Row) -> float:
    return row.get("timeout_seconds") or DEFAULT_TIMEOUT


def retry_delay_of(row: Row) -> float:
    delay: float | None = row.get("retry_delay_seconds")
    return DEFAULT_RETRY_DELAY if delay is None else delay


def delivery_of(row: Row) -> str:
    return row.get("delivery") or "handoff"


def back_off_end(row: Row) -> float:
    """When the task may be claimed again. 0 if the time was set while the clock was ahead."""
    end = moment_of(row.get("not_before"))
    is_back_off = end and row["status"] == "failed_retryable"
    if is_back_off and end > time.time() + max(retry_delay_of(row), MAX_RETRY_DELAY) + 1:
        return 0.0
    if end and row.get("waits") and moment_of(row.get("updated_at")) > time.time() + CLOCK_SLACK:
        return 0.0
    return end


def workers_with(row: Row, name: str) -> list[str]:
    return list(dict.fromkeys([*(row.get("workers") or ()), name]))


def attempts_allowed(row: Row) -> int:
    return int((row.get("max_attempts") or 1) + (row.get("extra_attempts") or 0))


def refund_attempt(row: Row) -> Row:
    """The changes that take back the present attempt.

    An agent's own claim leaves no output, so the next brief is pointed back at the attempt before it.
    """
    changes: Row = {"attempts": max(0, (row.get("attempts") or 0) - 1)}
    if row.get("previous_run_id") and row["status"] == "in_progress":
        changes["run_id"] = row["previous_run_id"]
    return changes


def is_untouched(row: Row) -> bool:
    return row["status"] == "pending" and not row.get("attempts") and (row.get("rev") or 0) <= 1


def has_claim(row: Row, claimed: Row) -> bool:
    """Tell whether a claim still stands."""
    return row["status"] in ACTIVE and row.get("claim_id") == claimed["claim_id"]


def has_lease_expired(row: Row) -> bool:
    return bool(row.get("lease_until")) and moment_of(row["lease_until"]) < time.time()


def is_unchanged(current: Row, before: Row) -> bool:
    return all(current.get(name) == before.get(name) for name in ("status", "claim_id", "attempts"))


def is_waiting_for_answer(row: Row) -> bool:
    return row["status"] == "blocked" and bool(row.get("question"))


def is_on_hold(row: Row) -> bool:
    """Tell whether the task waits for a person to fix its repository."""
    return row["status"] == "pending" and bool(row.get("waits")) and row["waits"]["for"] != "limit"


def request_of(row: Row) -> str | None:
    """The key of the question, or of the changes to accept, that a blocked task has for a person."""
    request = row["status"] == "blocked" and (row.get("question") or row.get("to_accept"))
    return request["key"] if request else None


def own_question(row: Row) -> str | None:
    """What the worker of the present attempt has asked."""
    question = row.get("question")
    return question["text"] if question and question["key"] == row.get("run_id") else None


def cleared(row: Row, *names: str) -> Row:
    """The changes that empty these fields, without adding them to a row that never had them."""
    return {name: None for name in names if row.get(name)}


def _stored_name(key: str) -> str:
    """People name fields as the command line does. Taking `verify` for an extra field would lose a check."""
    spelled = key.strip().lower().replace("-", "_").replace(" ", "_")
    name = _OPTION_NAMES.get(spelled, spelled)
    return name if name in _READERS else key


def _text(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        raise ValueError("text")
    check_text_length(value, "text of a task field")
    return value


def _id(value: object) -> str:
    text = _text(value).strip()
    if not _ID.fullmatch(text) or text in (".", ".."):
        raise ValueError("1 to 100 of A-Z, a-z, 0-9, '_', '.' and '-', and not '.' or '..'")
    return text


def _ids(value: object) -> list[str]:
    parts = (part for text in _texts(value) for part in re.split(r"[,，;\s]+", text))
    return list(dict.fromkeys(filter(None, parts)))


def _texts(value: object) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list | tuple) else [value]) if item != ""]


def _system_text(value: object) -> str | None:
    """Text that is handed to the operating system: a command or a path."""
    text = _text(value)
    try:
        size = len(text.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        raise ValueError("valid Unicode") from None
    if "\0" in text or size > MAX_COMMAND_BYTES:
        raise ValueError(f"at most {MAX_COMMAND_BYTES:,} bytes, with no NUL. Put a long command in a script")
    return text if text.strip() else None


def _number(low: float, high: float, *, whole: bool) -> Callable[[Any], float]:
    expected = f"a {'whole ' if whole else ''}number from {low:,} to {high:,}"

    def read(value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(expected) from None
        if not low <= number <= high or (whole and not number.is_integer()):
            raise ValueError(expected)
        return int(number) if number.is_integer() else number

    return read


def _flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "1")


def _time(value: object) -> str:
    try:
        moment_of(text := _text(value))
    except ValueError:
        raise ValueError("a time such as 2026-06-08T15:00:00+08:00") from None
    return text


def _word(value: object) -> str:
    return _text(value).strip().lower()


def _name(value: object) -> str:
    if not re.fullmatch(NAME_PATTERN, name := _word(value)):
        raise ValueError(NAME_RULE)
    return name


def _record(*keys: str, many: bool = False) -> Callable[[Any], object]:
    def read(value: Any) -> object:
        records = value if many and isinstance(value, list) else [value]
        if not all(isinstance(record, dict) and record.keys() >= set(keys) for record in records):
            shape = f"{'a list of objects' if many else 'an object'} with {', '.join(keys)}"
            raise ValueError(f"{shape}. lll writes this field: remove it, or name yours otherwise")
        return records if many else value

    return read


def _delivery(value: object) -> str:
    if (delivery := _word(value).replace("_", "-")) not in DELIVERIES:
        raise ValueError(f"one of {', '.join(DELIVERIES)}")
    return delivery


def _proposal(value: object) -> Row | None:
    fields = clean_fields(value) if isinstance(value, dict) else None
    if fields is None or any(name in fields for name in ("id", "proposed", *STATE_FIELDS)):
        raise ValueError("an object of definition fields, such as command and verify_cmd")
    return without_none(fields) or None


_count = _number(0, 10**12, whole=True)
_seconds = _number(0.001, MAX_SECONDS, whole=False)
_delay = _number(0, MAX_SECONDS, whole=False)
_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("id", "runner", "run_id", "previous_run_id"), _id),
    **dict.fromkeys(("title", "goal", "out", "claim_id", "carrier"), _text),
    **dict.fromkeys(("command", "verify_cmd", "claimed_check", "repo", "cwd", "worktree"), _system_text),
    "setup_cmd": _system_text,
    "agent": lambda value: value,  # see `agent_of`: an older row may use this name for a field of its own
    **dict.fromkeys(("may_edit", "protect", "conflicts"), _texts),
    **dict.fromkeys(("acceptance", "inputs", "workers"), _texts),
    **dict.fromkeys(("attempts", "extra_attempts", "rev"), _count),
    **dict.fromkeys(("timeout_seconds", "lease_ttl_seconds", "silence_seconds"), _seconds),
    **dict.fromkeys(("lease_until", "not_before", "claimed_at"), _time),
    **dict.fromkeys(("executor", "preset"), _word),
    "status": lambda value: check_status(_text(value)),
    "priority": _number(-(10**9), 10**9, whole=True),
    "max_attempts": _number(1, 10**6, whole=True),
    "retry_delay_seconds": _delay,
    "seconds_spent": _number(0, 10**12, whole=False),
    **dict.fromkeys(("team", "member"), _name),
    "turn": _record("team", "conversation"),
    "question": _record("key", "text"),
    "answers": _record("key", "question", "answer", "by", many=True),
    "unposted": _record("key", "at", "subject", "body", many=True),
    "depends_on": _ids,
    "waits": _record("for", "why"),
    "restart": _record("work"),
    "to_accept": _record("key", "files"),
    "diffstat": _record("files", "added", "removed", "paths"),
    **dict.fromkeys(("use_worktree", "allow_empty", "work_done"), _flag),
    "delivery": _delivery,
    "proposed": _proposal,
}
_SETTING_READERS = _READERS | {
    "hook_cmd": _system_text,
    "agent_pause_seconds": _delay,
    "limit_wait_seconds": _delay,
}
DEFINITION_FIELDS = frozenset(_READERS) - {"id", "proposed", *STATE_FIELDS}
