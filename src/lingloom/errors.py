"""Refusals, sorted by who must act. Interfaces map the class to an exit code or HTTP status."""

import re
from collections.abc import Iterable, Mapping, Sequence

from lingbase.errors import Refusal
from lingbase.names import suggest
from lingbase.phrases import English, Phrase, joined
from lingloom.records import Issue, Problem, Turn

# How libpq names a server, and how it and PostgreSQL, in any of its languages, quote a name.
_ADDRESS = re.compile(r"(connection failed: )?connection to server .*? failed:\s+")
_QUOTED = re.compile(r"""["«»„“].*["«»“”]|(?<!\w)'.*'""")

CAP_CODES = {"day": "daily_cap", "month": "monthly_cap"}
"""Of a cap that has no room, by its period."""


class NotFound(Refusal):
    def __init__(self, kind: English, name: object, known: Iterable[str] = (), advice: English = "") -> None:
        hint = suggest(str(name), known) or (Phrase(" {}", Phrase(advice)) if advice else "")
        code = f"{kind.replace(' ', '_')}_not_found"
        super().__init__(code, "There is no {} {!r}.{}", Phrase(kind), str(name)[:200], hint)


class Conflict(Refusal):
    """The request is sound, but the present state forbids it."""


class Unauthenticated(Refusal):
    """We do not know who asks: a password, session or key is missing, wrong or no longer valid."""


class Forbidden(Refusal):
    """The caller may not do this."""


class OverLimit(Refusal):
    """Too much was asked. The same request can succeed after `retry_after` seconds."""

    def __init__(
        self, code: str, message: English, *values: object, retry_after: int, **details: object
    ) -> None:
        super().__init__(code, message, *values, **details)
        self.retry_after = retry_after


class Unavailable(Refusal):
    """The database cannot be used just now, or this process is shutting down."""


class DatabaseFault(Unavailable):
    """Its `message` can go to any client, so it names no host, user or path. `str` does, for operators."""

    def __init__(self, where: str, cause: str, *, is_lock: bool = False) -> None:
        self.is_lock = is_lock
        unnamed = _QUOTED.sub("…", _ADDRESS.sub("", cause))
        super().__init__("database_error", "The database failed: {}. Try again, or tell an admin.", unnamed)
        self.finding = f"The database {where} failed: {cause}."

    def __str__(self) -> str:
        return f"{self.finding} Check it with `lingloom doctor`."


class Invalid(Refusal):
    """A definition breaks rules. All of them are listed."""

    def __init__(self, subject: English, issues: Sequence[Issue]) -> None:
        lines = joined("", (Phrase("\n  {}: {}", i.path or Phrase("top level"), i.message) for i in issues))
        listed = [issue._asdict() for issue in issues]
        super().__init__("invalid", "{} is not valid:{}", Phrase(subject), lines, issues=listed)
        self.issues = issues


class ProviderError(Refusal):
    """A model call failed. `transient` says that the same call may work later."""

    def __init__(
        self,
        code: str,
        message: English,
        *values: object,
        transient: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message, *values)
        self.transient = transient
        self.retry_after = retry_after


class TurnFailed(Refusal):
    """The turn is stored with its steps, and can be resumed."""

    def __init__(self, turn: Turn) -> None:
        problem = turn.error or Problem("turn_failed", "The turn failed.")
        details = turn.to_json()
        del details["error"]
        super().__init__(problem.code, problem.message, **details)
        self.turn = turn


def check_keywords(given: Mapping[str, object], known: type) -> None:
    """Do for keywords that a `TypedDict` describes what Python does for named ones."""
    if unknown := sorted(given.keys() - known.__annotations__.keys()):
        raise TypeError(
            f"unexpected keyword argument {unknown[0]!r}.{suggest(unknown[0], known.__annotations__)}"
        )


def own_fault(error: Exception) -> Refusal:
    """All that a caller is told of a bug: its own text might hold anything."""
    return Refusal(
        "internal_error", "Lingloom met a fault of its own ({}). See its log.", type(error).__name__
    )
