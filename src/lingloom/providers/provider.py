"""What a wire format must supply. Retries, limits and the wording of errors belong to the gateway."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lingloom.providers import failures
from lingloom.providers.base import Call, Endpoint
from lingloom.providers.failures import Failure
from lingloom.providers.reply import ReplyWriter
from lingloom.specs import AgentSpec

if TYPE_CHECKING:
    from lingloom.providers.embeddings import Embeddings


class Provider(ABC):
    """One kind of service. Its methods raise `Failure`."""

    embedding_batch = 10
    """The texts in one request. DashScope takes no more, and other services limit tokens a minute first."""

    @abstractmethod
    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        """Make one attempt at the call, writing what arrives into `reply`."""

    async def embed(self, endpoint: Endpoint, model: str, texts: Sequence[str]) -> "Embeddings":
        """Make one attempt at the vectors of up to `embedding_batch` texts."""
        raise Failure(failures.NO_EMBEDDINGS)

    async def models(self, endpoint: Endpoint) -> list[str]:
        """List the service's models, with a request that needs the token."""
        return []

    async def window(self, call: Call) -> int | None:
        """The tokens that the model reads, if its service would silently cut a prompt of this size."""
        return None

    def capacity(self, endpoint: Endpoint) -> int:
        """How many calls may run at once."""
        return endpoint.spec.max_concurrent

    async def prepare(self, endpoint: Endpoint, agent: AgentSpec) -> None:
        """Do slow work that is needed once, such as loading a model."""
        return

    async def prepare_embedder(self, endpoint: Endpoint, model: str) -> None:
        """As `prepare`, before `embed`."""
        return

    async def close(self) -> None:
        return
