"""What an agent is given to answer from: passages of its knowledge, and the conversation's attached files.

Each search is a step that names passages by id. A passage keeps one number for the whole turn, so a citation
means the same whichever agent passes it on.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

from lingloom.engine.run.context import Context
from lingloom.marks import without_marks
from lingloom.messages import File, Image
from lingloom.records import Citation, Passage
from lingloom.specs import AgentSpec, PublishedTool
from lingloom.steps import SearchStep, Shown, StepKey, shown_passages
from lingloom.store import attachments, files, passages
from lingloom.text import estimate_tokens
from lingloom.times import now_ms

PASSAGES_A_SEARCH = 5
FOUND_TOKENS = 6000
"""The most that the passages of one search add to a prompt."""
WHOLE_TOKENS = 8000
"""Attached documents go in whole while they fit in this, the latest first. The others are searched."""
MAX_IMAGES = 10
_EARLIER_CHARS = 600
SEARCH = "__search__"
SEARCH_TOOL = PublishedTool(
    name="search_documents",
    description="Search the documents again, with other words or for another subject.",
    parameters={"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    toolset="",
    reads=True,
)


class Material(NamedTuple):
    """What goes with the request."""

    passages: Sequence[Citation] | None = None
    """None if there was nothing to search."""
    files: Sequence[File] = ()
    excerpted: Sequence[File] = ()
    images: Sequence[Image] = ()


NO_MATERIAL = Material()


class Sources:
    def __init__(self, context: Context) -> None:
        self.passages: dict[int, Passage] = {}
        """Those that were shown in this turn, by id."""
        self._context = context
        # Reads go through the writer, which waits for a database that is restarting.
        self._read = context.services.database.write
        self._numbers = {id: number for number, id in shown_passages(context.claim.recorded).items()}
        self._attached: Material | None = None
        self._by_knowledge: dict[tuple[str, ...], Material] = {}
        self._searching = asyncio.Lock()

    async def for_request(self, agent: AgentSpec) -> Material:
        """Agents with the same knowledge share one search."""
        claim, blueprint = self._context.claim, self._context.blueprint
        if not (agent.knowledge or blueprint.team.uploads):
            return NO_MATERIAL
        async with self._searching:
            attached = self._attached = self._attached or await self._load_attached()
            if not (agent.knowledge or any(file.document_id for file in attached.files)):
                return attached
            if agent.knowledge not in self._by_knowledge:
                # The key must not depend on which of several reviewers gets here first.
                kinds = sorted({each.knowledge for each in blueprint.agents.values()})
                key = StepKey(0, SEARCH, kinds.index(agent.knowledge))
                find = partial(self._find, agent, attached)
                found = await self._recorded(key, claim.row.input[:_EARLIER_CHARS], find)
                self._by_knowledge[agent.knowledge] = attached._replace(passages=found)
        return self._by_knowledge[agent.knowledge]

    async def search(self, key: StepKey, agent: AgentSpec, text: str) -> list[Citation]:
        async def find() -> list[Passage]:
            return _first_that_fit(await self._search(agent, text))

        return await self._recorded(key, text, find)

    async def _load_attached(self) -> Material:
        claim = self._context.claim
        if not self._context.blueprint.team.uploads:
            return NO_MATERIAL
        attached = await self._read(attachments.of_conversation, claim.conversation.id, claim.row.number)
        images = [file for file in attached if file.document_id is None][-MAX_IMAGES:]
        room, excerpted = WHOLE_TOKENS, []
        for file in reversed(attached):
            if file.tokens > room:
                excerpted.append(file)
            else:
                room -= file.tokens
        return Material(
            files=[file for file in attached if file.document_id or file in images],
            excerpted=excerpted,
            images=[Image(file, await self._read(files.read, file.digest)) for file in images],
        )

    async def _find(self, agent: AgentSpec, attached: Material) -> list[Passage]:
        whole: list[Passage] = []
        rankings = [await self._search(agent, text) for text in self._queries()]
        for file in attached.files:
            if file.document_id and file not in attached.excerpted:
                whole += await self._read(passages.of_document, file.document_id)
            elif file.document_id and not file.is_earlier:  # "summarise this" matches nothing
                rankings.append(await self._read(passages.of_document, file.document_id, 2))
        best_first = filter(None, chain.from_iterable(zip_longest(*rankings)))
        in_whole = {passage.id for passage in whole}
        return whole + _first_that_fit(passage for passage in best_first if passage.id not in in_whole)

    def _queries(self) -> list[str]:
        """The message, and the message after what led up to it: "and the second one?" names no subject."""
        claim = self._context.claim
        if not claim.history:
            return [claim.row.input]
        earlier = [*(each.message for each in claim.history[-2:]), without_marks(claim.history[-1].answer)]
        return [claim.row.input, "\n".join([*(text[:_EARLIER_CHARS] for text in earlier), claim.row.input])]

    async def _search(self, agent: AgentSpec, text: str) -> list[Passage]:
        claim, has_long_files = self._context.claim, self._attached and self._attached.excerpted
        if not (agent.knowledge or has_long_files):
            return []
        return await self._context.services.searcher.search(
            agent.knowledge,
            text,
            limit=PASSAGES_A_SEARCH,
            conversation_id=claim.conversation.id if has_long_files else None,
            payer=claim.payer,
        )

    async def _recorded(
        self, key: StepKey, text: str, find: Callable[[], Awaitable[list[Passage]]]
    ) -> list[Citation]:
        async def do() -> SearchStep:
            started_ms = now_ms()
            with self._context.budget:
                found = await find()
            self.passages |= {passage.id: passage for passage in found}
            numbers = self._numbers
            shown = [Shown(number=numbers.setdefault(p.id, len(numbers) + 1), id=p.id) for p in found]
            took = max(0, now_ms() - started_ms)
            return SearchStep(key=key, text=text, passages=shown, started_ms=started_ms, duration_ms=took)

        step = await self._context.journal.step(key, do)
        if unknown := [shown.id for shown in step.passages if shown.id not in self.passages]:
            self.passages |= await self._read(passages.load, unknown)
        return [Citation.of(shown.number, self.passages.get(shown.id)) for shown in step.passages]


def _first_that_fit(best_first: Iterable[Passage]) -> list[Passage]:
    chosen: dict[int, Passage] = {}
    room = FOUND_TOKENS
    for passage in best_first:
        if passage.id not in chosen and (tokens := estimate_tokens(passage.text)) <= room:
            chosen[passage.id] = passage
            room -= tokens
    return list(chosen.values())
