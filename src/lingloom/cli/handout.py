"""`user import`: a roster file in, and a list of passwords out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from lingbase.errors import Refusal
from lingbase.files import replace_file, write_new_file
from lingbase.limits import MAX_RECORD_BYTES, too_large
from lingbase.replies import print_text, warn
from lingloom.accounts.roster import Imported
from lingloom.cli.common import print_table, reply
from lingloom.loom import Loom
from lingloom.operations.spreadsheet import to_csv

_HEADER = ("name", "display name", "group", "password")


async def import_roster(loom: Loom, file: Path, encoding: str, output: Path | None) -> None:
    text = _read(file, encoding)
    with _reserved(output) if output else nullcontext():
        imported = await loom.accounts.import_roster(text, str(file))
    rows = [(user.name, user.display_name, user.group or "", password) for user, password in imported.created]
    if output:
        try:
            replace_file(output, to_csv(_HEADER, rows), mode=0o600)
        except OSError as error:  # the users exist now, so their passwords must come out somehow
            warn(f"{output} could not be written: {error.strerror}. The passwords are shown here instead.")
            output = None

    def show() -> None:
        if rows and not output:
            print_table([title.upper() for title in _HEADER], rows)
        print_text(_summary(imported) + (f" The passwords are in {output}." if output else ""))

    reply(imported.to_json(), show)


def _read(file: Path, encoding: str) -> str:
    with file.open("rb") as opened:
        data = opened.read(MAX_RECORD_BYTES + 1)
    if len(data) > MAX_RECORD_BYTES:
        raise too_large(file)
    try:
        return data.decode(encoding)
    except LookupError:
        raise Refusal(
            "invalid_encoding", f"There is no encoding {encoding!r}. Try gb18030 or cp1252."
        ) from None
    except UnicodeError:
        raise Refusal(
            "not_utf8",
            f'{file} is not {encoding.upper()} text. In Excel, save it as "CSV UTF-8". '
            "Or name its encoding, such as --encoding gb18030 for a plain CSV from Chinese Windows.",
        ) from None


@contextmanager
def _reserved(path: Path) -> Iterator[None]:
    """Find out before anything changes whether the file can be made. An earlier list is never replaced."""
    write_new_file(path, b"", mode=0o600)
    try:
        yield
    except Refusal:
        os.unlink(path)
        raise


def _summary(imported: Imported) -> str:
    created, updated, unchanged = len(imported.created), len(imported.updated), len(imported.unchanged)
    return f"Added {created:,}, updated {updated:,}, unchanged {unchanged:,}."
