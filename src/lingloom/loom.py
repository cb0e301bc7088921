"""The Python API, which every other interface calls."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.accounts.bootstrap import ensure_admin
from lingloom.catalog import starters
from lingloom.catalog.catalog import Catalog
from lingloom.catalog.definitions import Definition
from lingloom.catalog.edit import Edit
from lingloom.catalog.transfer import Applied
from lingloom.documents.reader import Reader
from lingloom.engine.demands import with_model
from lingloom.engine.live import LiveTurn
from lingloom.engine.run.context import Services
from lingloom.engine.turns import approvals, client_calls, commands, forks, sources
from lingloom.engine.turns.asking import Asking, or_new_id, to_request
from lingloom.engine.turns.engine import Engine
from lingloom.engine.turns.runner import Runner
from lingloom.engine.turns.sources import Download
from lingloom.evals.feedback import Feedback
from lingloom.knowledge.purchases import Purchases
from lingloom.knowledge.searcher import Searcher
from lingloom.providers.base import Prompt
from lingloom.providers.environment import Environment
from lingloom.providers.gateway import Gateway
from lingloom.providers.provider import Provider
from lingloom.records import ADMIN, OPERATOR, Approval, Caller, Citation, Conversation, Event, Page, Turn
from lingloom.settings import Settings
from lingloom.specs import Blueprint
from lingloom.steps import StepKey
from lingloom.store import conversations
from lingloom.store.conversations import ConversationFilter
from lingloom.store.database import Database
from lingloom.store.liveness import liveness_for
from lingloom.store.migrate import migrate
from lingloom.store.sql import advisory_lock
from lingloom.store.vault import Vault
from lingloom.templates import TEMPLATES
from lingloom.templates.base import Program
from lingloom.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from lingloom.accounts.accounts import Accounts
    from lingloom.cluster.member import Member
    from lingloom.discuss.convening import Continuing, Discussing, Discussion
    from lingloom.discuss.planning import Plan, Planning
    from lingloom.evals.evals import Evals
    from lingloom.knowledge.knowledge import Knowledge


class Loom:
    """Use as `async with Loom() as loom`. `providers` replaces the provider of each kind that it names."""

    def __init__(
        self,
        home: str | Path | None = None,
        *,
        settings: Settings | None = None,
        providers: Mapping[str, Provider] | None = None,
        tools: Iterable[Callable[..., Any]] = (),
    ) -> None:
        self.settings = settings or Settings.load(home)
        self.settings.make_home()
        self.database = Database(self.settings.url, is_open=False)
        self._vault = Vault.of(self.settings)
        self._gateway = Gateway(self.settings.home / "models", providers, Environment.of(self.settings))
        self._toolbox = Toolbox(tools)
        self.reader = Reader()
        self.feedback = Feedback(self.database)
        self._purchases = Purchases(self.database, self._vault, self._gateway)
        self._searcher = Searcher(self.database, self._purchases, self.settings.index_folder)
        self._liveness = liveness_for(self.database)
        self._runner = Runner(
            Services(self.database, self._vault, self._gateway, self._toolbox, self._searcher), _program_for
        )
        self._engine = Engine(self.database, self._liveness, self._runner, self.settings.max_active_turns)
        self._member: Member | None = None
        self._opened = AsyncExitStack()
        self.catalog = Catalog(self.settings, self.database, self._vault, self._gateway, self._toolbox)

    @cached_property
    def accounts(self) -> "Accounts":
        from lingloom.accounts.accounts import Accounts  # a plain `ask` has no use for password hashing

        return Accounts(self.settings, self.database, self._vault, commands.stopping_disabled_users)

    @cached_property
    def knowledge(self) -> "Knowledge":
        from lingloom.knowledge.knowledge import Knowledge  # a plain `ask` has no use for it

        return Knowledge(
            self.database, self._vault, self._liveness, self.reader, self._purchases, self._searcher
        )

    @cached_property
    def evals(self) -> "Evals":
        from lingloom.evals.evals import Evals  # a plain `ask` has no use for it

        evals = Evals(self, self._liveness)
        self._opened.push_async_callback(evals.close)
        return evals

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.database.close)
            await asyncio.to_thread(migrate, self.database)
            self.database.is_open = True
            await self._set_up()
            await self._liveness.start()
            for part in (self._liveness, self._gateway, self._toolbox, self.reader):
                stack.push_async_callback(part.close)
            stack.push_async_callback(self.drain, 0)
            self._opened = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opened.aclose()

    async def apply(
        self, source: str | Path | Definition, /, *more: Definition, force: bool = False
    ) -> list[Applied]:
        """Check and publish a team file or definitions, then add the documents that they list."""
        file = self.catalog.team_file(source, more)
        applied = await self.catalog.apply_file(file, force=force)
        if file.documents:
            await self.knowledge.add_listed(file.documents)
        return applied

    async def ask(self, team: str, text: str, **how: Unpack[Asking]) -> Turn:
        """Return the turn once it has ended, or raise `TurnFailed`. Cancelling this call stops the turn."""
        async with self._attached(team, text, how) as live:
            return with_model(await live.unless_failed(), how.get("output"))

    async def stream(self, team: str, text: str, **how: Unpack[Asking]) -> AsyncGenerator[Event, None]:
        """Like `ask`, with the turn's events as they happen. Closing the stream early stops the turn."""
        async with self._attached(team, text, how) as live:
            async for event in live.events():
                yield event._replace(turn=with_model(event.turn, how.get("output"))) if event.turn else event
            await live.unless_failed()

    async def submit(self, team: str, text: str, **how: Unpack[Asking]) -> LiveTurn:
        """Store a message and return at once. The turn goes on whether or not anyone follows it.

        On a server that shares PostgreSQL with others, another process may run it.
        """
        return await (self._member or self._engine).submit(await to_request(self.reader, team, text, how))

    async def fork(
        self,
        conversation: str,
        *,
        turn: int | None = None,
        latest: bool = False,
        new_id: str | None = None,
        caller: Caller = OPERATOR,
    ) -> Conversation:
        """Copy a conversation, up to `turn`. With `latest`, the copy goes on with the published revision.

        A repeat with the same `new_id` returns the first one's fork.
        """
        how = forks.Forking(conversation, or_new_id(new_id), caller, latest)
        return await self.database.write(forks.fork, how, turn)

    async def resubmit(
        self,
        conversation: str,
        turn: int,
        text: str | None = None,
        *,
        latest: bool = False,
        new_id: str | None = None,
        caller: Caller = OPERATOR,
    ) -> LiveTurn:
        """`fork` just before a turn, and `submit` its message there with its files, or `text` instead."""
        how = forks.Forking(conversation, or_new_id(new_id), caller, latest)
        return await self._engine.resubmit(forks.Resubmitting(how, turn, text))

    async def discuss(self, topic: str, **how: Unpack["Discussing"]) -> "Discussion":
        """Hold a roundtable in a new mail thread. After a kill, the same call goes on with it."""
        from lingloom.discuss.convening import discuss

        return await discuss(self, topic, how)

    async def continue_discussion(self, thread_id: str, **how: Unpack["Continuing"]) -> "Discussion":
        from lingloom.discuss.convening import continue_discussion

        return await continue_discussion(self, thread_id, how)

    async def plan(self, thread_id: str, **how: Unpack["Planning"]) -> "Plan":
        """Turn a thread's standing decision into a workdir. A repeat returns the same one."""
        from lingloom.discuss.planning import plan

        return await plan(self, thread_id, how)

    async def follow(self, conversation: str, turn: int, *, caller: Caller = OPERATOR) -> LiveTurn:
        """Join a turn, wherever it runs."""
        return self._engine.follow(await self.turn(conversation, turn, caller=caller))

    async def until_changed(self, waiting: Turn) -> None:
        """Return once a turn that waits or broke off has been moved on or deleted, in whichever process."""
        await self._engine.watcher.until_changed(waiting)

    async def approvals(self, *, caller: Caller = OPERATOR) -> list[Approval]:
        """The calls that wait for a yes or no which this caller may give, oldest first."""
        return await self.database.read(approvals.listed, caller)

    async def approve(self, approval: str, *, caller: Caller = OPERATOR) -> Turn:
        """Let one call act. Return its turn once that has gone as far as it can, or raise `TurnFailed`."""
        return await (await self.decide(approval, approved=True, caller=caller)).unless_failed()

    async def deny(self, approval: str, reason: str = "", *, caller: Caller = OPERATOR) -> Turn:
        """Like `approve`, but the call is not made, and the model is told the reason."""
        live = await self.decide(approval, approved=False, reason=reason, caller=caller)
        return await live.unless_failed()

    async def decide(
        self, approval: str, *, approved: bool, reason: str = "", caller: Caller = OPERATOR
    ) -> LiveTurn:
        """`approve` or `deny` without waiting. The turn may be another user's, and private."""
        return await self._engine.decide(approval, caller, approved, reason)

    async def deliver(self, results: client_calls.Results, *, caller: Caller = OPERATOR) -> LiveTurn | None:
        """Go on with a turn that waits for its client's own tools. None if it no longer can."""
        return await self._engine.deliver(results, caller)

    async def restart(
        self,
        conversation: str | None = None,
        *,
        turn: int | None = None,
        caller: Caller = OPERATOR,
        audited_as: str | None = None,
    ) -> list[LiveTurn]:
        """Like `resume`, without waiting. Given a `turn`, it is refused unless that one is still the last."""
        if conversation is None:
            return await self._engine.adopt_abandoned()
        revive = commands.audited(commands.revive, "resume", audited_as)
        revived = await self.database.write(revive, conversation, caller, self._liveness, turn)
        return [self._engine.follow(turn) for turn in revived]

    async def resume(self, conversation: str | None = None, *, caller: Caller = OPERATOR) -> list[Turn]:
        """Finish all interrupted turns. Given a conversation, also retry its failed or stopped last turn."""
        return [await live.result() for live in await self.restart(conversation, caller=caller)]

    async def stop(
        self,
        conversation: str,
        turn: int | None = None,
        *,
        caller: Caller = OPERATOR,
        audited_as: str | None = None,
    ) -> list[Turn]:
        """Stop a conversation's open turns, or just one, in whichever process they run."""
        stop = commands.audited(commands.stop, "stop", audited_as)
        return await self._engine.stop(stop, conversation, caller, turn)

    async def show(
        self,
        conversation: str,
        *,
        last: int | None = None,
        before: int | None = None,
        caller: Caller = OPERATOR,
    ) -> list[Turn]:
        """A conversation's turns in order: all, or the `last` so many that come `before` a turn."""
        return await self.database.read(commands.show, conversation, caller, last, before)

    async def turn(self, conversation: str, turn: int, *, caller: Caller = OPERATOR) -> Turn:
        return await self.database.read(commands.one_turn, conversation, turn, caller)

    async def passages(self, conversation: str, turn: int, *, caller: Caller = OPERATOR) -> list[Citation]:
        """All that a turn was shown, whether or not its answer cites them."""
        return await self.database.read(sources.shown, conversation, turn, caller)

    async def document(
        self, conversation: str, turn: int, number: int, *, caller: Caller = OPERATOR
    ) -> Download:
        """The file behind a turn's passage. Only an admin gets it from a base without `downloads`."""
        return await self.database.read(sources.document, conversation, turn, number, caller)

    async def attachment(
        self, conversation: str, turn: int, index: int, *, caller: Caller = OPERATOR
    ) -> Download:
        """The file of `Turn.attachments[index]`."""
        return await self.database.read(sources.attachment, conversation, turn, index, caller)

    async def prompts(self, conversation: str, turn: int) -> dict[StepKey, Prompt]:
        """What each model call of a turn was sent. Nothing, if a fork has carried it to another revision."""
        claim = await self.database.read(commands.as_it_ran, conversation, turn, OPERATOR)
        return await self._runner.prompts(claim)

    async def conversation(self, conversation: str, *, caller: Caller = OPERATOR) -> Conversation:
        return conversations.describe(await self.database.read(commands.visible, conversation, caller))

    async def blueprint(self, conversation: str) -> Blueprint:
        """The team and agents of the revision that a conversation is on."""
        return await self._runner.blueprint((await self.conversation(conversation)).revision_id)

    async def is_on_trial_model(self, conversation: str) -> bool:
        blueprint = await self.blueprint(conversation)
        return any(map(self.catalog.is_on_trial_model, blueprint.agents.values()))

    async def conversations(
        self, wanted: ConversationFilter | None = None, *, limit: int = 50, offset: int = 0
    ) -> Page[Conversation]:
        return await self.database.read(conversations.search, wanted or ConversationFilter(), limit, offset)

    async def rename(self, conversation: str, title: str, *, caller: Caller = OPERATOR) -> None:
        await self.database.write(commands.rename, conversation, caller, title)

    async def delete(self, conversation: str, *, caller: Caller = OPERATOR) -> None:
        await self.database.write(commands.delete, conversation, caller)

    async def keep_recovering(self, *, as_worker: bool = False) -> None:
        """Take over dead processes' turns and keep knowledge up to date, until cancelled. Servers run this.

        On PostgreSQL it also starts sharing turns with the other processes, which goes on until `drain`.
        """
        self.database.commit_off_the_loop()
        if not self.settings.is_sqlite and self._member is None:
            from lingloom.cluster.member import Member

            # A worker takes all that it can, even if it shares its variables with a server.
            own_turns = self.settings.max_active_turns if as_worker else self.settings.local_turns
            self._member = Member(self.database.url, self._liveness.me, self._engine, own_turns)
        upkeep = asyncio.create_task(self.knowledge.keep_up())
        try:
            await self._engine.keep_adopting()
        finally:
            upkeep.cancel()
            await asyncio.wait([upkeep])

    async def drain(self, seconds: float) -> None:
        """Accept no more turns. Give running ones this long to end, and leave the rest to other processes."""
        try:
            await self._engine.close(seconds)
        finally:
            self.database.stop_waiting()  # or a request that waits out an outage would outlast the server
        if self._member:
            await self._member.close()

    async def _set_up(self) -> None:
        def is_set_up(db: Connection) -> bool:
            found = starters.are_set_up(db, self.catalog.environment)
            if found:
                self._vault.prove_key(db)
            return found

        def first_run(db: Connection) -> None:
            advisory_lock(db, "catalog")
            self._vault.prove_key(db)
            ensure_admin(db)
            starters.set_up(Edit(db, self._vault, ADMIN), self.catalog.environment)

        if not await self.database.read(is_set_up):
            await self.database.write(first_run)

    @asynccontextmanager
    async def _attached(self, team: str, text: str, how: Asking) -> AsyncIterator[LiveTurn]:
        """A turn that stops when its caller goes away, even while the message is still being stored."""
        submitting = self._engine.submit(await to_request(self.reader, team, text, how))
        try:
            yield await asyncio.shield(submitting)
        except (asyncio.CancelledError, GeneratorExit):
            with suppress(Refusal):
                if not (live := await submitting).has_ended:
                    await self.stop(live.turn.conversation, live.turn.turn)
            raise


def _program_for(template: str) -> Program:
    if template in TEMPLATES:
        return TEMPLATES[template].program
    from lingloom.discuss.programs import PROGRAMS  # a plain `ask` has no use for mail

    return PROGRAMS[template]
