"""Coze's chat bots and workflows."""

from typing import TYPE_CHECKING

from lingbase.phrases import Phrase
from lingloom.providers import failures
from lingloom.providers.base import Call, Endpoint
from lingloom.providers.coze.bots import Bots
from lingloom.providers.coze.wire import read_result
from lingloom.providers.coze.workflows import run_workflow
from lingloom.providers.failures import Failure
from lingloom.providers.http import Http
from lingloom.providers.provider import Provider
from lingloom.providers.reply import ReplyWriter

if TYPE_CHECKING:
    from lingloom.providers.gateway import Resources

_NO_PERMISSION = 4101


def create(resources: "Resources") -> Provider:
    return CozeProvider(resources.http)


class CozeProvider(Provider):
    def __init__(self, http: Http) -> None:
        self._http = http
        self._bots = Bots(http)

    async def complete(self, call: Call, reply: ReplyWriter) -> None:
        if call.agent.bot_id:
            await self._bots.chat(call, reply)
        elif call.agent.workflow_id:
            await run_workflow(self._http, call, reply)
        else:
            raise Failure(failures.REJECTED, Phrase("its agents need a bot_id or a workflow_id, not a model"))

    async def models(self, endpoint: Endpoint) -> list[str]:
        try:
            with await self._http.send(endpoint, "/v1/workspaces") as response:
                await read_result(response)
        except Failure as failure:
            if failure.status != _NO_PERMISSION:  # a token that may only chat is still a good token
                raise
        return []

    async def close(self) -> None:
        await self._bots.close()
