"""The base of the objects that `Loom` holds, most of whose methods run one function in one transaction."""

from collections.abc import Callable, Coroutine
from copy import copy
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy import Connection

from lingloom.records import ADMIN
from lingloom.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")
Method = Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]


class Facade:
    _database: Database
    _actor = ADMIN

    def acting_as(self, actor: str) -> Self:
        """The same, with changes recorded under this user in the audit trail."""
        acting = copy(self)
        acting._actor = actor
        return acting


def reads(function: Callable[Concatenate[Connection, P], T]) -> Method[P, T]:
    """A method that takes the function's other parameters, and runs it in a reading transaction."""

    async def method(self: Facade, /, *args: P.args, **keywords: P.kwargs) -> T:
        return await self._database.read(lambda db: function(db, *args, **keywords))

    return method


def edits(function: Callable[Concatenate[Connection, str, P], T]) -> Method[P, T]:
    """Like `reads`, in the transaction of the class's `_edit`, which also gives the function the actor."""

    async def method(self: Any, /, *args: P.args, **keywords: P.kwargs) -> Any:
        return await self._edit(lambda db, actor: function(db, actor, *args, **keywords))

    return method
