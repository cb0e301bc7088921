"""Calls to an embedder, each booked in the ledger."""

import asyncio
import logging
import time
from dataclasses import replace
from typing import NamedTuple

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.catalog import connections
from lingloom.errors import ProviderError
from lingloom.providers.base import Endpoint
from lingloom.providers.gateway import Gateway
from lingloom.specs import EmbedderSpec
from lingloom.store import usage
from lingloom.store.database import Database
from lingloom.store.schema.log import Charge
from lingloom.store.usage import Payer
from lingloom.store.vault import Vault
from lingloom.text import estimate_tokens

log = logging.getLogger("lingloom.knowledge")

QUERY_SECONDS = 4.0
LOCAL_QUERY_SECONDS = 30.0
"""A local model may have to be loaded first."""
REST_SECONDS = 30.0
"""How long an embedder that has failed is left alone, where asking it again would hold someone up."""


class Bought(NamedTuple):
    vectors: list[bytes]
    dimensions: int


def own_payer(user: str, base: str) -> Payer:
    """For work outside a turn. Reports show it as a team, under a name that no team can have."""
    return Payer(user, 0, f"knowledge:{base}")


class Purchases:
    def __init__(self, database: Database, vault: Vault, gateway: Gateway) -> None:
        self._database = database
        self._vault = vault
        self._gateway = gateway
        self._resting_until: dict[tuple[str, str], float] = {}

    async def endpoint(self, spec: EmbedderSpec) -> Endpoint:
        return await self._database.read(connections.endpoint, self._vault, spec.connection)

    async def buy(
        self, endpoint: Endpoint, spec: EmbedderSpec, texts: list[str], dimensions: int | None, payer: Payer
    ) -> Bought:
        """`dimensions` is the size of the vectors that the new ones must fit, if there are any."""
        made = await self._gateway.embed(endpoint, spec.model, texts)
        await self._book(
            spec, payer, made.usage.input_tokens if made.usage else sum(map(estimate_tokens, texts))
        )
        size = made.vectors.shape[1]
        if dimensions not in (None, size):
            raise ProviderError(
                "embedder_changed",
                "Model {!r} of connection {!r} now gives {} numbers a text, not {}. Put the earlier model "
                "back, or remove the embedder and set it again.",
                spec.model,
                spec.connection,
                size,
                dimensions,
            )
        from lingloom.knowledge.vectors import encoded  # the gateway has loaded numpy by now

        return Bought(list(map(encoded, made.vectors)), size)

    async def query(self, spec: EmbedderSpec, text: str, dimensions: int, payer: Payer) -> bytes | None:
        """The vector of a search's text, or soon None if the embedder is down."""
        if time.monotonic() < self._resting_until.get(spec.identity, 0):
            return None
        try:
            endpoint = await self.endpoint(spec)
            once = replace(endpoint, spec=endpoint.spec.model_copy(update={"max_retries": 0}))
            async with asyncio.timeout(LOCAL_QUERY_SECONDS if once.spec.kind == "local" else QUERY_SECONDS):
                return (await self.buy(once, spec, [text], dimensions, payer)).vectors[0]
        except TimeoutError:
            self._resting_until[spec.identity] = time.monotonic() + REST_SECONDS
            await self._book(spec, payer, estimate_tokens(text))
            cause = Phrase("Connection {!r} did not answer in time.", spec.connection)
        except Refusal as error:
            cause = error.message
        log.warning("The embedder failed, so this search goes by keywords alone. %s", cause)
        return None

    async def _book(self, spec: EmbedderSpec, payer: Payer, tokens: int) -> None:
        cost = tokens * spec.prices.input / 1e6 if spec.prices else 0
        charge = Charge(input_tokens=tokens, cost=cost, unpriced_tokens=0 if spec.prices else tokens)
        await asyncio.shield(self._database.keep(usage.book_extra, payer, charge))
