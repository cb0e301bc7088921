"""The one base error of the product."""

from __future__ import annotations

from lingbase.phrases import English, Phrase


class Refusal(Exception):
    """A request that cannot be met. The message names the bad value and the next step.

    `code` is stable, for programs. `values` fill the fields of `message`.
    `details` become extra keys of a JSON reply.
    """

    def __init__(self, code: str, message: English, *values: object, **details: object) -> None:
        self.code = code
        self.message = Phrase(message, *values)
        super().__init__(code, self.message)
        self.details = details

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[object, ...]:
        """Unpickle without `__init__`, whose arguments differ in each subclass."""
        return Exception.__new__, (type(self), *self.args), vars(self)

    def reply(self) -> dict[str, object]:
        return {"ok": False, "error": {"code": self.code, "message": self.message}, **self.details}


def cause_of(error: OSError) -> Phrase:
    """The system's words, of which the catalog has the commonest."""
    return Phrase(error.strerror or str(error))


def describe_os_error(error: OSError) -> Refusal:
    """Word a full disk, a missing file or a read-only folder for the person who can mend it."""
    where = f"{error.filename}: " if error.filename else ""
    return Refusal(
        "io_error", "{}{}. Check the path, its permissions and the free space.", where, cause_of(error)
    )
