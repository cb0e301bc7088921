"""What all admin routes share: the guard, the shapes of bodies and refusals, and paging."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, ConfigDict, SkipValidation

from lingbase.errors import Refusal
from lingloom.accounts.accounts import Accounts
from lingloom.catalog.catalog import Catalog
from lingloom.records import Page
from lingloom.specs import Spec
from lingloom.store.sql import MAX_PAGE
from lingloom.web.api.admin.parsing import AdminRoute
from lingloom.web.auth import Admin, OpenLoom

T = TypeVar("T")
Json = dict[str, Any]

PREFIX = "/api/admin"

Worded = SkipValidation[str]
"""Validation would turn a phrase into plain text, which cannot be translated."""

Search = Annotated[str, Query(max_length=200, description="Text to look for")]
Day = Annotated[str | None, Query(description="A day that counts: 2027-01-31, today or 7d")]
InGroup = Annotated[str | None, Query(description="Only this group's present members")]
Offset = Annotated[int, Query(ge=0, le=2**31 - 1)]


class Body(Spec):
    """What a request may hold. Any other key is refused."""

    model_config = ConfigDict(defer_build=False)  # FastAPI warns when it has to build one mid-request


class Problem(BaseModel):
    code: str
    message: Worded


class BrokenRule(Problem):
    path: str


class Refused(BaseModel):
    ok: bool
    error: Problem
    detail: str
    issues: list[BrokenRule] = []


@dataclass
class Paging:
    q: Search = ""
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50
    offset: Offset = 0


@dataclass
class Slicing:
    """For a list that is read whole anyway. It also comes whole, unless a limit is given."""

    q: Search = ""
    limit: Annotated[int | None, Query(ge=1, le=MAX_PAGE)] = None
    offset: Offset = 0

    def page(self, items: Iterable[T], words: Callable[[T], Iterable[str | None]]) -> Page[T]:
        found = list(items)
        if wanted := self.q.casefold():
            found = [item for item in found if any(wanted in (word or "").casefold() for word in words(item))]
        return Page(found[self.offset :][: self.limit], len(found))


async def _catalog(loom: OpenLoom, caller: Admin) -> Catalog:
    return loom.catalog.acting_as(caller.user)


async def _accounts(loom: OpenLoom, caller: Admin) -> Accounts:
    return loom.accounts.acting_as(caller.user)


Paged = Annotated[Paging, Depends()]
Sliced = Annotated[Slicing, Depends()]
AdminCatalog = Annotated[Catalog, Depends(_catalog)]
AdminAccounts = Annotated[Accounts, Depends(_accounts)]


def admin_router(tag: str) -> APIRouter:
    """Its routes are for admins alone unless marked `for_managers`, and refuse in the product's one shape."""
    return APIRouter(
        prefix=PREFIX,
        tags=[tag],
        route_class=AdminRoute,
        responses={"4XX": {"model": Refused, "description": "A refusal"}},
        generate_unique_id_function=lambda route: route.name,
    )


def check_same_name(given: str | None, name: str) -> None:
    if given not in (None, name):
        raise Refusal("cannot_rename", "{!r} cannot be renamed. Add {!r} as a new one.", name[:100], given)


def attachment(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file_name}"'}
