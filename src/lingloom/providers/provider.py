"""What a wire format must supply. Retries, limits and the wording of errors belong to the gateway."""

from abc import ABC, abstractmethod

from lingloom.providers.base import Call, Endpoint
from lingloom.providers.reply import ReplyWriter
from lingloom.specs import AgentSpec


class Provider(ABC):
    """One kind of service. Its methods raise `Failure`."""

    @abstractmethod
    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        """Make one attempt at the call, writing what arrives into `reply`."""

    async def models(self, endpoint: Endpoint) -> list[str]:
        """List the service's models, with a request that needs the token."""
        return []

    def capacity(self, endpoint: Endpoint) -> int:
        """How many calls may run at once."""
        return endpoint.spec.max_concurrent

    async def prepare(self, endpoint: Endpoint, agent: AgentSpec) -> None:
        """Do slow work that is needed once, such as loading a model."""
        return

    async def close(self) -> None:
        return
