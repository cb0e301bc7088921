"""Connections. A token goes in, and only its mask comes out."""

from pydantic import BaseModel

from lingbase.phrases import Phrase
from lingloom.catalog.connections import ConnectionInfo
from lingloom.catalog.teamfile import narrow
from lingloom.errors import ProviderError
from lingloom.records import Page
from lingloom.specs import ConnectionSpec, Name
from lingloom.web.api.admin.common import AdminCatalog, Body, Sliced, Worded, admin_router, check_same_name

router = admin_router("connections")


class NewConnection(ConnectionSpec, Body):
    name: Name
    token: str | None = None


class ConnectionChange(ConnectionSpec, Body):
    name: Name | None = None
    token: str | None = None


class Connection(ConnectionSpec, Body):
    name: str
    masked_token: str | None
    expires_soon: bool


class ConnectionTest(BaseModel):
    ok: bool
    code: str | None = None
    message: Worded
    models: list[str] = []


@router.get("/connections")
async def list_connections(catalog: AdminCatalog, paging: Sliced) -> Page[Connection]:
    return paging.page(map(_shown, await catalog.connections()), lambda c: (c.name, c.kind, c.url))


@router.post("/connections", status_code=201)
async def create_connection(catalog: AdminCatalog, body: NewConnection) -> Connection:
    spec = narrow(body, ConnectionSpec)
    return _shown(await catalog.save_connection(body.name, spec, body.token, is_new=True))


@router.get("/connections/{name}")
async def get_connection(catalog: AdminCatalog, name: str) -> Connection:
    return _shown(await catalog.connection(name))


@router.put("/connections/{name}")
async def replace_connection(catalog: AdminCatalog, name: str, body: ConnectionChange) -> Connection:
    """A token that is left out is kept, unless `base_url` changes. An empty one is removed."""
    check_same_name(body.name, name)
    return _shown(await catalog.save_connection(name, narrow(body, ConnectionSpec), body.token, is_new=False))


@router.delete("/connections/{name}", status_code=204)
async def delete_connection(catalog: AdminCatalog, name: str) -> None:
    await catalog.delete_connection(name)


@router.post("/connections/{name}/test")
async def test_connection(catalog: AdminCatalog, name: str) -> ConnectionTest:
    """Ask the service for its models. A test that fails is still HTTP 200, with `ok` false and the cause."""
    try:
        return ConnectionTest(
            ok=True, message=Phrase("The connection works."), models=await catalog.models(name)
        )
    except ProviderError as error:
        return ConnectionTest(ok=False, code=error.code, message=error.message)


def _shown(info: ConnectionInfo) -> Connection:
    return Connection(
        **dict(info.spec), name=info.name, masked_token=info.masked_token, expires_soon=info.expires_soon
    )
