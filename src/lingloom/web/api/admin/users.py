"""Users, their groups and keys, and the audit trail."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

from lingloom.accounts.keys import Key
from lingloom.accounts.users import Credentials, User
from lingloom.records import Page
from lingloom.web.api.admin.common import AdminAccounts, Body, Json, Paged, Sliced, admin_router
from lingloom.web.api.admin.parsing import for_managers
from lingloom.web.auth import AdminOrManager, OpenLoom

router = admin_router("users")

Cap = Annotated[
    int | None,
    Field(strict=True, description="Tokens a day, in the installation's time zone. Null is no cap"),
]


class UserChange(Body):
    password: str | None = None
    display_name: str = ""
    role: Literal["admin", "manager", "user"] = "user"
    manages: list[str] = Field([], description="A manager's groups. With none, it is their own group")
    group: str | None = None
    active: bool = True
    daily_tokens: Cap = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class NewUser(UserChange):
    name: str


class GroupChange(Body):
    active: bool


class Group(BaseModel):
    name: str
    active: bool
    users: int


class KeyChange(Body):
    label: str = ""
    daily_tokens: Cap = None
    expires_at: AwareDatetime | None = None
    teams: list[str] | None = Field(None, description="The only teams that it may ask. Null is its user's")
    requests_per_minute: int | None = Field(None, strict=True)


class NewKey(KeyChange):
    user: str


@router.get("/users")
@for_managers
async def list_users(
    loom: OpenLoom, staff: AdminOrManager, paging: Paged, group: str | None = None
) -> Page[User]:
    return await loom.accounts.users(
        paging.q, group=group, limit=paging.limit, offset=paging.offset, scope=staff.scope
    )


@router.post("/users", status_code=201)
async def create_user(accounts: AdminAccounts, body: NewUser) -> Json:
    """Without a password, one is generated, and shown only in this reply."""
    return _with_password(await accounts.add_user(**body.given()))


@router.get("/users/{name}")
@for_managers
async def get_user(loom: OpenLoom, staff: AdminOrManager, name: str) -> User:
    return await loom.accounts.user(name, scope=staff.scope)


@router.put("/users/{name}")
async def update_user(accounts: AdminAccounts, name: str, body: UserChange) -> User:
    """Fields that are left out stay as they are."""
    return await accounts.update_user(name, **body.given())


@router.delete("/users/{name}", status_code=204)
async def delete_user(accounts: AdminAccounts, name: str) -> None:
    await accounts.delete_user(name)


@router.post("/users/{name}/reset-password")
@for_managers
async def reset_password(loom: OpenLoom, staff: AdminOrManager, name: str) -> Json:
    """Generate a password, and end the user's sessions."""
    return _with_password(await loom.accounts.acting_as(staff.user).reset_password(name, scope=staff.scope))


@router.get("/groups")
@for_managers
async def list_groups(loom: OpenLoom, staff: AdminOrManager, paging: Sliced) -> Page[Group]:
    groups = await loom.accounts.groups(scope=staff.scope)
    return paging.page((Group(**group._asdict()) for group in groups), lambda g: [g.name])


@router.get("/groups/{name:path}")
async def get_group(accounts: AdminAccounts, name: str) -> Group:
    return Group(**(await accounts.group(name))._asdict())


@router.put("/groups/{name:path}")
async def update_group(accounts: AdminAccounts, name: str, body: GroupChange) -> Group:
    return Group(**(await accounts.set_group_active(name, body.active))._asdict())


@router.get("/keys")
async def list_keys(accounts: AdminAccounts, paging: Paged, user: str | None = None) -> Page[Key]:
    return await accounts.keys(user, search=paging.q, limit=paging.limit, offset=paging.offset)


@router.post("/keys", status_code=201)
async def create_key(accounts: AdminAccounts, body: NewKey) -> Json:
    """`key` is shown only in this reply."""
    key, secret = await accounts.create_key(**body.model_dump(exclude_unset=True))
    return key.to_json() | {"key": secret}


@router.get("/keys/{id}")
async def get_key(accounts: AdminAccounts, id: int) -> Key:
    return await accounts.key(id)


@router.put("/keys/{id}")
async def update_key(accounts: AdminAccounts, id: int, body: KeyChange) -> Key:
    """Fields that are left out stay as they are. Null lifts a limit."""
    return await accounts.update_key(id, **body.model_dump(exclude_unset=True))


@router.delete("/keys/{id}", status_code=204)
async def revoke_key(accounts: AdminAccounts, id: int) -> None:
    await accounts.revoke_key(id)


@router.get("/audit")
async def list_audit_entries(accounts: AdminAccounts, paging: Paged) -> Page[Json]:
    """Newest first. `q` is part of the actor, the action or the subject."""
    page = await accounts.audit(paging.q, limit=paging.limit, offset=paging.offset)
    return Page([entry.to_json() for entry in page.items], page.total)


def _with_password(credentials: Credentials) -> Json:
    return credentials.user.to_json() | {"password": credentials.password}
