"""The backup file: JSON Lines in gzip.

The first line is a header. Each table follows as an object that names it and its columns, and then an array
for each row. Bytes are in base64. The last line counts the rows.
"""

import gzip
import json
import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, Self

from pydantic import BaseModel, Field, ValidationError

from lingbase.errors import Refusal

FORMAT = "lingloom-backup"
VERSION = 1
SUFFIX = ".jsonl.gz"

# A row's texts are each within the limit of a record, and JSON may escape one byte as six.
_MAX_LINE_BYTES = 256 * 1024 * 1024
_MAX_HEADER_BYTES = 65_536
_BATCH_BYTES = 1024 * 1024
_encode = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, default=lambda data: b64encode(data).decode()
).encode


class Header(BaseModel):
    format: str
    version: int
    lingloom: str
    created_at: str
    database_schema: str = Field(pattern=r"^\d{4}$")
    master_key_proof: str | None
    """Sealed with the master key, which is not in the backup."""


class Section(BaseModel):
    table: str
    columns: list[str]
    last_id: int | None
    """The highest id that the table has ever given out."""


class ArchiveWriter:
    def __init__(self, target: IO[bytes], header: Header) -> None:
        self.rows: dict[str, int] = {}
        self._file = gzip.GzipFile("", "wb", 1, target)  # higher levels take thrice the time for a fifth less
        self._write([header.model_dump()])

    def add(self, section: Section, batches: Iterable[Sequence[Sequence[Any]]]) -> None:
        self._write([section.model_dump()])
        self.rows[section.table] = 0
        for batch in batches:
            self._write(map(tuple, batch))
            self.rows[section.table] += len(batch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Only a backup that met no failure gets its last line."""
        with self._file:
            if failure is None:
                self._write([{"rows": self.rows}])

    def _write(self, lines: Iterable[object]) -> None:
        self._file.write("".join([f"{_encode(line)}\n" for line in lines]).encode())


class ArchiveReader:
    def __init__(self, source: IO[bytes]) -> None:
        self.rows: dict[str, int] = {}
        self._file = gzip.GzipFile(fileobj=source, mode="rb")
        self._bytes_read = 0
        self.header = self._header()
        self._line = self._next()

    def sections(self) -> Iterator[tuple[Section, Iterator[list[list[Any]]]]]:
        """Each table with its rows in batches. Only a whole, unharmed file gets to the end."""
        while isinstance(self._line, dict) and "table" in self._line:
            try:
                section = Section.model_validate(self._line)
            except ValidationError:
                raise damaged("a table's heading is wrong") from None
            yield section, self._batches(section)
        if self._line != {"rows": self.rows} or self._next() is not None:
            raise damaged("rows are missing")

    def _batches(self, section: Section) -> Iterator[list[list[Any]]]:
        self.rows[section.table] = 0
        self._line = self._next()
        while isinstance(self._line, list):
            batch, full = [], self._bytes_read + _BATCH_BYTES
            while isinstance(self._line, list) and self._bytes_read < full:
                if len(self._line) != len(section.columns):
                    raise damaged(f"a row of {section.table} does not fit its columns")
                batch.append(self._line)
                self._line = self._next()
            self.rows[section.table] += len(batch)
            yield batch

    def _header(self) -> Header:
        try:
            first = json.loads(self._file.readline(_MAX_HEADER_BYTES))
        except (gzip.BadGzipFile, ValueError, RecursionError):
            first = None
        except (EOFError, zlib.error) as error:
            raise damaged(error) from None
        if not isinstance(first, dict) or first.get("format") != FORMAT:
            message = "This is not a backup. Give the file as `lingloom backup` wrote it, still compressed."
            raise Refusal("not_a_backup", message)
        if first.get("version") != VERSION:
            raise too_new(first.get("lingloom"))
        try:
            return Header.model_validate(first)
        except ValidationError:
            raise damaged("its header is wrong") from None

    def _next(self) -> Any:
        try:
            line = self._file.readline(_MAX_LINE_BYTES)
            self._bytes_read += len(line)
            return json.loads(line.decode()) if line else None
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
            raise damaged(error) from None


def damaged(cause: object) -> Refusal:
    message = f"The backup is damaged or cut short ({cause}). Nothing was restored. Use another copy."
    return Refusal("damaged_backup", message)


def too_new(release: object) -> Refusal:
    return Refusal(
        "backup_too_new", f"The backup is from a later Lingloom ({release}). Upgrade this one first."
    )
