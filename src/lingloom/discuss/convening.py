"""Starting a roundtable: in a new thread, or in one that exists."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from lingbase.errors import Refusal
from lingbase.files import StrPath
from lingbase.limits import check_text_length
from lingloom.discuss.file_steps import mailbox_of
from lingloom.discuss.jobs import (
    Host,
    Job,
    name_for,
    release,
    reserve,
    run_job,
    thread_of,
)
from lingloom.discuss.participants import PERSONAS, ModelOptions, Participants
from lingloom.discuss.roundtable import TEMPLATE
from lingloom.discuss.thread_log import MEMBERS_KEY, POSTED, RoundtableOptions
from lingloom.discuss.transcript import read_ends, topic_of
from lingloom.errors import check_keywords
from lingloom.records import Turn
from lingloom.specs import MAX_NODES, MAX_ROUNDS, Blueprint, Node
from lingloom.steps import Step, Usage
from lingloom.text import storable
from lingmessage import Mailbox, init_mailbox
from lingmessage.posting import drafts
from lingmessage.storage.members import canonical, split_names
from lingmessage.types import ALL, Message, check_text

MAX_MEMBERS = MAX_NODES - 2  # the chair and the initiator have nodes too
DEFAULT_CHAIR = "lingyi"


class Continuing(ModelOptions, total=False):
    mailbox: Mailbox | StrPath | None
    participants: Sequence[str] | str | None
    """Built-in members and agents of the catalog."""
    chair: str | None
    rounds: int
    speakers: int
    """The most who speak in one round."""
    key: str | None
    """A repeat with the same key and topic returns the first result, even once that has been reported."""
    on_message: Callable[[Message], object] | None
    """Is called with each message that the roundtable has posted."""


class Discussing(Continuing, total=False):
    body: str
    """The opening message. Left out, the initiator's persona writes it."""
    initiator: str
    channel: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Discussion:
    thread_id: str
    topic: str
    text: str
    """The decision with its dissent, or "no agreement"."""
    consensus_reached: bool
    """Whether more than half of the members voted yes."""
    proposal: str
    proposal_id: str | None
    decision_id: str | None
    votes: dict[str, str]
    """Each member's yes, no, abstain or unreadable."""
    rounds: int
    speakers: list[str]
    messages_generated: int
    """The statements made in the rounds."""
    limit: str | None
    conversation: str
    usage: Usage

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "usage": self.usage._asdict()}


async def discuss(host: Host, topic: str, how: Discussing) -> Discussion:
    check_keywords(how, Discussing)
    check_text(topic, "topic")
    if not (topic := storable(" ".join(topic.split()))):
        raise Refusal("empty_topic", "The topic is empty. Say what is to be discussed.")
    check_text_length(body := how.get("body") or "", "body")
    drafts.check_channel(channel := how.get("channel", "ecosystem"))
    mailbox = mailbox_of(how.get("mailbox"))
    agents = Participants(host, how, await host.catalog.agents(), PERSONAS)
    typed = how.get("initiator", "lingflow")
    initiator = agents.find(typed) or str((await asyncio.to_thread(mailbox.member, typed)).name)
    opener = None if body.strip() else agents.find(initiator)
    members = _named(agents, how.get("participants")) or list(PERSONAS)
    options = RoundtableOptions(str(mailbox.root), how.get("rounds", 2), how.get("speakers", 3))._replace(
        initiator=initiator, channel=str(channel), body=storable(body) if body.strip() else ""
    )
    _check_sizes(options)
    blueprint = await _blueprint(agents, members, how.get("chair"), opener)
    await asyncio.to_thread(init_mailbox, mailbox.root)
    return await _run_roundtable(host, topic, options, blueprint, how)


async def continue_discussion(host: Host, thread_id: str, how: Continuing) -> Discussion:
    check_keywords(how, Continuing)
    mailbox = mailbox_of(how.get("mailbox"))
    options = RoundtableOptions(str(mailbox.root), how.get("rounds", 1), how.get("speakers", 2), thread_id)
    _check_sizes(options)
    header, messages = await asyncio.to_thread(read_ends, mailbox, thread_id)
    agents = Participants(host, how, await host.catalog.agents(), PERSONAS)
    if not (members := _named(agents, how.get("participants"))):
        earlier = [seated for message in messages if (seated := dict(message.metadata).get(MEMBERS_KEY))]
        names = _with_all(earlier[-1].split(",") if earlier else header.participants)
        members = list(dict.fromkeys(filter(None, map(agents.find, names))))
    if not members:
        message = "No member of thread {} has a persona or an agent. Name some with --participants."
        raise Refusal("no_speakers", message, thread_id)
    blueprint = await _blueprint(agents, members, how.get("chair"), None)
    return await _run_roundtable(host, topic_of(header), options, blueprint, how)


def _check_sizes(options: RoundtableOptions) -> None:
    for name, most in (("rounds", MAX_ROUNDS), ("speakers", MAX_MEMBERS)):
        if not 1 <= (value := getattr(options, name)) <= most:
            raise Refusal("invalid_option", "The number of {} must be 1 to {}, not {}.", name, most, value)


def _with_all(names: Sequence[str]) -> list[str]:
    return [each for name in names for each in (PERSONAS if canonical(name) is ALL else [name])]


def _named(agents: Participants, participants: Sequence[str] | str | None) -> list[str]:
    typed = split_names(participants) if isinstance(participants, str) else participants or ()
    return list(dict.fromkeys(map(agents.require, _with_all(typed))))


async def _blueprint(
    agents: Participants, members: list[str], chair: str | None, opener: str | None
) -> Blueprint:
    if len(members) > MAX_MEMBERS:
        message = "The limit is {} members, not {}. Name fewer with --participants."
        raise Refusal("too_many_members", message, MAX_MEMBERS, len(members))
    # If all members are catalog agents, the chair is one too, so that no other model is needed.
    needs_model = any(map(agents.is_built_in, members))
    chair = agents.require(chair or (DEFAULT_CHAIR if needs_model else members[0]))
    nodes = [Node(id="_chair", role="chair", agent=chair)]
    nodes += (Node(id=name, role="member", agent=name) for name in members)
    if opener and opener not in members and (needs_model or not agents.is_built_in(opener)):
        nodes.append(Node(id=opener, role="initiator", agent=opener))
    return await agents.blueprint(TEMPLATE, nodes)


async def _run_roundtable(
    host: Host, topic: str, options: RoundtableOptions, blueprint: Blueprint, how: Continuing
) -> Discussion:
    mailbox, on_message = Mailbox(options.mailbox), how.get("on_message")

    async def report(step: Step) -> None:
        if on_message and step.node == POSTED:
            on_message(await asyncio.to_thread(mailbox.get_message, step.data["message_id"]))

    def has_lost_its_thread(turn: Turn) -> bool:
        return (thread_id := thread_of(turn)) is not None and mailbox.load_thread_header(thread_id) is None

    command = name_for(TEMPLATE, topic, options, [(node.role, node.agent) for node in blueprint.team.nodes])
    if key := how.get("key"):
        name = name_for(TEMPLATE, options.mailbox, options.thread_id, topic, key)
    else:
        name = await host.database.write(reserve, command)

    def stored_options(conversation: str) -> dict[str, Any]:
        return options._replace(key=name, conversation=conversation, nonce=secrets.token_hex(8))._asdict()

    job = Job(name, blueprint, topic, stored_options, has_lost_its_thread)
    try:
        turn = await run_job(host, job, report)
    except Refusal as error:
        if error.code == "thread_closed":
            await host.database.write(release, command, name)
        raise
    await host.database.write(release, command, name)
    about = {"limit": turn.limit, "conversation": turn.conversation, "usage": turn.usage}
    return Discussion(topic=turn.input, text=turn.text, **turn.steps[-1].data, **about)  # type: ignore[arg-type]
