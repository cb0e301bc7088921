"""The statements of every turn, sent straight to libpq.

A psycopg cursor costs as much as PostgreSQL's own work on such a statement, and gives up the interpreter's
lock several times for each. Values and errors are still psycopg's.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import psycopg
from psycopg import abc
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

_PARAMETER = re.compile(r"%\((\w+)\)s|%%")


class DirectSession(psycopg.Connection[Any]):
    """Open it with `prepare_threshold=None`, or psycopg will drop these statements along with its own."""

    @cached_property
    def _statements(self) -> dict[str, "_Statement"]:
        return {}

    def run_prepared(self, sql: str, values: Mapping[str, Any]) -> "Result":
        if sql not in self._statements:
            self._statements[sql] = _Statement(self, f"lingloom_{len(self._statements)}", sql)
        return self._statements[sql].run(values)

    def run_script(self, sql: bytes) -> PGresult:
        """Several statements in one round trip. Returns the last one's result."""
        return _checked(self.pgconn.exec_(sql))


class Result:
    """As much of a cursor as `Prepared` hands out."""

    def __init__(self, result: PGresult, transformer: abc.Transformer) -> None:
        self.rowcount = result.command_tuples or 0
        self._result = result
        self._transformer = transformer

    @property
    def description(self) -> list[tuple[str]]:
        return [((self._result.fname(index) or b"").decode(),) for index in range(self._result.nfields)]

    def __iter__(self) -> Iterator[Any]:
        self._transformer.set_pgresult(self._result)
        rows = self._transformer.load_rows(0, self._result.ntuples, tuple)
        self._transformer.set_pgresult(None, set_loaders=False)
        return iter(rows)

    def close(self) -> None:
        self._result.clear()


class _Statement:
    def __init__(self, session: DirectSession, name: str, sql: str) -> None:
        self._session = session
        self._name = name.encode()
        self._transformer = Transformer(session)
        self._parameters = list(dict.fromkeys(filter(None, _PARAMETER.findall(sql))))
        self._formats = [PyFormat.TEXT] * len(self._parameters)
        numbered = _PARAMETER.sub(lambda m: f"${self._parameters.index(m[1]) + 1}" if m[1] else "%", sql)
        _checked(session.pgconn.prepare(self._name, numbered.encode()))

    def run(self, values: Mapping[str, Any]) -> Result:
        dumped: Any = self._transformer.dump_sequence(
            [values[name] for name in self._parameters], self._formats
        )
        return Result(_checked(self._session.pgconn.exec_prepared(self._name, dumped)), self._transformer)


def _checked(result: PGresult) -> PGresult:
    if result.status == ExecStatus.FATAL_ERROR:
        raise error_from_result(result)
    return result
