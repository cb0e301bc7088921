"""Everyone's conversations. An id may hold slashes."""

from collections.abc import AsyncIterator
from dataclasses import asdict
from itertools import accumulate
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.calls import Calls
from lingloom.engine.live import LiveTurn
from lingloom.errors import Conflict, NotFound
from lingloom.messages import Image
from lingloom.operations.oversight import Exported, Listed, Oversight
from lingloom.operations.spreadsheet import MEDIA_TYPE
from lingloom.records import Citation, Page, Status, Turn
from lingloom.steps import StepKey
from lingloom.store.conversations import ConversationFilter
from lingloom.text import to_json
from lingloom.web import downloads
from lingloom.web.api.admin import exports
from lingloom.web.api.admin.common import Body, Day, InGroup, Json, Paged, Search, admin_router, attachment
from lingloom.web.api.admin.parsing import for_managers
from lingloom.web.api.admin.turns import event_json, turn_json
from lingloom.web.auth import AdminOrManager, OpenLoom, Staff, still_staff, while_allowed
from lingloom.web.language import language_of, translated

router = admin_router("conversations")


async def _oversight(request: Request, loom: OpenLoom, staff: AdminOrManager) -> Oversight:
    oversight = Oversight(loom, *staff)
    if "id" in request.path_params:
        await oversight.require(request.path_params["id"])
    return oversight


Overseer = Annotated[Oversight, Depends(_oversight)]


async def _wanted(
    oversight: Overseer,
    q: Search = "",
    id: str | None = None,
    user: str | None = None,
    team: str | None = None,
    status: Annotated[Status | None, Query(description="Of the last turn")] = None,
    group: InGroup = None,
    since: Day = None,
    until: Day = None,
) -> ConversationFilter:
    wanted = ConversationFilter(search=q, id=id, user=user, team=team, status=status and status.value)
    return await oversight.narrowed(wanted, group, since, until)


Wanted = Annotated[ConversationFilter, Depends(_wanted)]


async def _exported(
    request: Request, staff: AdminOrManager, oversight: Overseer, wanted: Wanted
) -> AsyncIterator[Exported]:
    return while_allowed(await oversight.export(wanted), lambda: still_staff(request, staff))


Batches = Annotated[AsyncIterator[Exported], Depends(_exported)]
OnlyTurn = Annotated[int | None, Query(ge=1, description="Act on this turn and no other")]


class Answer(Body):
    text: str


@router.get("/conversations")
@for_managers
async def list_conversations(oversight: Overseer, wanted: Wanted, paging: Paged) -> Page[Listed]:
    """Most recently used first. `q` looks in titles, messages, answers, ids and users' names."""
    return await oversight.search(wanted, paging.limit, paging.offset)


@router.get("/conversations.json", response_class=StreamingResponse)
@for_managers
async def export_conversations_as_json(batches: Batches) -> StreamingResponse:
    """Every turn of the matching conversations, with its steps."""
    return exports.Download(
        exports.as_json(batches), 200, attachment("conversations.json"), "application/json"
    )


@router.get("/conversations.csv", response_class=StreamingResponse)
@for_managers
async def export_conversations_as_csv(loom: OpenLoom, batches: Batches) -> StreamingResponse:
    """A row for each turn of the matching conversations."""
    sheet = exports.as_csv(batches, await loom.accounts.time_zone())
    return exports.Download(sheet, 200, attachment("conversations.csv"), MEDIA_TYPE)


@router.get("/conversations/{id:path}/turns/{turn}/prompt")
async def get_what_a_step_was_sent(
    loom: OpenLoom,
    oversight: Overseer,
    id: str,
    turn: int,
    node: str,
    round: int = 1,
    attempt: Annotated[int, Query(alias="try")] = 0,
    call: int = 0,
) -> Json:
    """The chat messages of one model call. Images are only described. A step with no call has none."""
    prompt = (await loom.prompts(id, turn)).get(StepKey(round, node, attempt, call))
    await oversight.note("view", id, turn=turn)
    return {"messages": prompt.as_chat(_described) if prompt else []}


@router.get("/conversations/{id:path}/turns/{turn}/passages")
async def list_passages_of_turn(loom: OpenLoom, oversight: Overseer, id: str, turn: int) -> Page[Citation]:
    """All that its searches found. Of a removed document's passage, only the `number` is left."""
    found = await loom.passages(id, turn)
    await oversight.note("view", id, turn=turn)
    return Page(found, len(found))


@router.get("/conversations/{id:path}/turns/{turn}/attachments/{index}", response_class=Response)
async def download_attachment(
    loom: OpenLoom, oversight: Overseer, id: str, turn: int, index: int
) -> Response:
    file = await loom.attachment(id, turn, index)
    await oversight.note("view", id, turn=turn, attachment=file.name)
    return downloads.response(*file)


@router.get("/conversations/{id:path}/turns/{turn}/steps/{position}/text", response_class=PlainTextResponse)
@for_managers
async def download_text_of_step(
    loom: OpenLoom, oversight: Overseer, id: str, turn: int, position: int
) -> PlainTextResponse:
    """All of a step's text. Elsewhere a tool's long result is cut."""
    step = next((step for step in (await loom.turn(id, turn)).steps if step.position == position), None)
    if step is None:
        raise NotFound("step", str(position))
    await oversight.note("view", id, turn=turn)
    return PlainTextResponse(step.text, headers=attachment(f"turn-{turn}-step-{position}.txt"))


@router.get("/conversations/{id:path}/turns/{turn}/events", response_class=StreamingResponse)
@for_managers
async def follow_turn(
    request: Request, loom: OpenLoom, staff: AdminOrManager, oversight: Overseer, id: str, turn: int
) -> StreamingResponse:
    """Server-sent events, from the turn's start to its end. Leaving does not stop the turn."""
    live = await loom.follow(id, turn)
    await oversight.note("view", id, turn=turn)
    return StreamingResponse(
        _frames(request, staff, live), headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream"
    )


@router.post("/conversations/{id:path}/turns/{turn}/answer", status_code=202)
async def answer_turn(loom: OpenLoom, oversight: Overseer, id: str, turn: int, body: Answer) -> Json:
    """Answer a waiting turn's question in its user's place, and return without waiting."""
    asking = await loom.turn(id, turn)
    if asking.status is not Status.WAITING:
        raise Conflict(
            "late_answer", "Turn {} is {}, and waits for no answer.", turn, Phrase(asking.status.value)
        )
    await oversight.note("answer", id, turn=turn)  # first, so that no answer lacks its row
    try:
        live = await loom.submit(asking.team, body.text, conversation=id, answer=turn)
    except Refusal as error:
        await oversight.note("answer.refused", id, turn=turn, code=error.code)
        raise
    return {"turns": [turn_json(live.turn)]}


@router.post("/conversations/{id:path}/resume", status_code=202)
async def resume_conversation(oversight: Overseer, id: str, turn: OnlyTurn = None) -> Json:
    """Retry a failed or stopped last turn from its last step, and return without waiting."""
    return {"turns": [turn_json(each) for each in await oversight.resume(id, turn)]}


@router.post("/conversations/{id:path}/stop")
async def stop_conversation(oversight: Overseer, id: str, turn: OnlyTurn = None) -> Json:
    return {"turns": [turn_json(each) for each in await oversight.stop(id, turn)]}


@router.get("/conversations/{id:path}")
@for_managers
async def get_conversation(
    loom: OpenLoom,
    oversight: Overseer,
    id: str,
    last: Annotated[int, Query(ge=1, le=200)] = 50,
    before: Annotated[int | None, Query(ge=1, description="A turn's number")] = None,
    enough_steps: Annotated[
        int | None, Query(ge=1, description="Stop adding earlier turns once the reply holds this many steps")
    ] = None,
) -> Json:
    """The conversation, and its `last` turns (of those `before` one) with their steps."""
    found = await oversight.note("view", id)
    turns = await loom.show(id, last=last, before=before)
    shown = _latest(turns, enough_steps) if enough_steps else turns
    return asdict(found) | {"turn_count": found.turns, "turns": [turn_json(turn) for turn in shown]}


@router.delete("/conversations/{id:path}", status_code=204)
async def delete_conversation(oversight: Overseer, id: str) -> None:
    await oversight.delete(id)


def _described(image: Image) -> Json:
    return {"type": "image", "image": image.file.to_json()}


def _latest(turns: list[Turn], enough_steps: int) -> list[Turn]:
    sums = accumulate(len(turn.steps) for turn in reversed(turns))
    return turns[-1 - sum(steps < enough_steps for steps in sums) :]


async def _frames(request: Request, staff: Staff, live: LiveTurn) -> AsyncIterator[str]:
    calls = Calls()
    try:
        async for event in while_allowed(live.events(), lambda: still_staff(request, staff)):
            yield f"data: {to_json(translated(event_json(event, calls), language_of(request)))}\n\n"
    except Refusal:  # the client connects again: to be told why, or to join the turn on another server
        return
