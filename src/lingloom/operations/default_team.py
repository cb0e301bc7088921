"""The team that a new chat opens on."""

from sqlalchemy import Connection, select

from lingloom.catalog import teams
from lingloom.errors import Conflict
from lingloom.loom import Loom
from lingloom.records import ADMIN
from lingloom.store import audit
from lingloom.store.schema import catalog as tables


async def default_team(loom: Loom) -> str | None:
    return await loom.database.read(_name)


async def set_default_team(loom: Loom, name: str | None, actor: str = ADMIN) -> None:
    """None sets none."""

    def change(db: Connection) -> None:
        if name is not None and not ((team := teams.get(db, name)).revision and team.enabled):
            raise Conflict(
                "team_unpublished", "Nobody can chat with {!r}. Publish and enable it first.", name
            )
        if _name(db) != name:
            db.execute(tables.teams.update().values(is_default=tables.teams.c.name == (name or "")))
            audit.record(db, actor, "team.default", name or "")

    await loom.database.write(change)


def _name(db: Connection) -> str | None:
    name: str | None = db.scalar(select(tables.teams.c.name).where(tables.teams.c.is_default))
    return name
