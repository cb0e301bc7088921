"""What a call goes by that no revision freezes: today's prices, and whether its user has a cap."""

import time
from contextlib import suppress

from sqlalchemy import Connection

from lingloom.catalog import agents
from lingloom.engine.claim import Claim
from lingloom.errors import Unavailable
from lingloom.providers.base import Call
from lingloom.specs import Prices
from lingloom.store import conversations
from lingloom.store.database import Database

FRESH_SECONDS = 1.0

_Listed = dict[tuple[str, str, str | None], Prices | None]
"""By agent, connection, and model, bot or workflow."""


class PriceList:
    """A process's copy of the agents' prices, read again when an agent has changed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._stamp: int | None = None
        self._listed: _Listed = {}

    async def at(self, stamp: int) -> _Listed:
        if stamp != self._stamp:
            # Asked through the writer, which waits for a database that is restarting.
            self._listed, self._stamp = await self._database.write(_read_prices), stamp
        return self._listed


class Terms:
    def __init__(self, claim: Claim, database: Database, prices: PriceList) -> None:
        self.conversation = claim.conversation
        self._read_at = claim.taken_at
        self._database = database
        self._prices = prices

    async def refresh(self) -> None:
        if time.monotonic() - self._read_at < FRESH_SECONDS:
            return
        self._read_at = time.monotonic()
        with suppress(Unavailable):  # the last that were read stand meanwhile
            found = await self._database.read(conversations.find, self.conversation.name)
            self.conversation = found or self.conversation

    async def priced(self, name: str, call: Call) -> Call:
        """An agent that has been deleted, or has moved to another model, keeps its revision's prices."""
        await self.refresh()
        agent, listed = call.agent, await self._prices.at(self.conversation.agents_stamp)
        prices = listed.get((name, agent.connection, agent.target), agent.prices)
        if prices == agent.prices:
            return call
        return call._replace(agent=agent.model_copy(update={"prices": prices}))


def _read_prices(db: Connection) -> _Listed:
    return {
        (name, each.connection, each.target): each.prices
        for name, agent in agents.listed(db).items()
        for each in reversed(agent.on_each_model())
    }
