"""Each agent answers, or passes the request along one of its edges."""

from collections.abc import Collection, Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

from lingloom.records import Issue
from lingloom.specs import TeamSpec
from lingloom.steps import ReplyStep
from lingloom.templates.base import Outcome, Question, Run, Template, from_user, roster, section
from lingloom.templates.control import END, as_text, match_name, split_control
from lingloom.templates.routing import DEFAULT_ROUNDS, route, unusable

BRIEF = """Answer the user yourself if you can. These colleagues can take over:
{roster}

To hand over, write what they need to know, then end with JSON that names them, as in {example}"""


async def hand_along(run: Run) -> Outcome:
    nodes = {node.id: node for node in run.team.nodes}
    node = nodes[run.team.entry_node or ""]
    notes: list[ReplyStep] = []
    for round in range(1, (run.team.max_rounds or DEFAULT_ROUNDS) + 1):
        peers = [edge[1] for edge in run.team.edges or () if edge[0] == node.id]
        request = [from_user(run.message, *(section(f"Handed over by {n.node}", n.text) for n in notes))]
        last_word = Question(request, with_history=True, is_last=True, may_act=True, read=_read_answer)
        if peers:
            example = as_text({"next_agent": peers[0]})
            brief = BRIEF.format(roster=roster(run, [nodes[peer] for peer in peers]), example=example)
            read = partial(_read, peers=peers)
            question = Question(request, brief, with_history=True, may_act=True, read=read)
            step, decision = await route(run, node, question, round, {"next_agent": END})
            chosen = decision.next_agent or END
        else:
            step, chosen = await run.ask(node, last_word, round), END
        if chosen == END:
            # A note for a colleague is no answer, be it an earlier one or one whose handover failed.
            has_answered = step.text and not step.unusable
            return Outcome(step if has_answered else await run.ask(node, last_word, round))
        if step.text:
            notes.append(step)
            run.keep(step)
        node = nodes[chosen]
    return Outcome(notes[-1] if notes else "", "max_rounds")


def _read_answer(reply: str) -> tuple[str, dict[str, Any]]:
    fields, prose, is_broken = split_control(reply, ("next_agent",))
    if fields is None and not is_broken:
        return reply, {}
    return prose or as_text((fields or {}).get("response")), {}


def _read(reply: str, *, peers: Collection[str]) -> tuple[str, dict[str, Any]]:
    fields, prose, is_broken = split_control(reply, ("next_agent",))
    if is_broken:
        return unusable(prose, reply, "its JSON is cut off or malformed")
    if fields is None:
        named = match_name(reply, peers)
        return ("", {"next_agent": named}) if named else (prose, {"next_agent": END})
    text = prose or as_text(fields.get("response"))
    chosen = match_name(fields["next_agent"] or END, [*peers, END])
    if chosen is None:
        return unusable(text, reply, f"next_agent must be one of {', '.join(peers)}")
    return text, {"next_agent": chosen}


def check_paths(team: TeamSpec) -> Iterator[Issue]:
    onward: dict[str, list[str]] = {node.id: [] for node in team.nodes}
    for source, target, *_ in team.edges or ():
        if source in onward and target in onward and source != target:
            onward[source].append(target)
    try:
        TopologicalSorter(onward).prepare()
    except CycleError as error:
        cycle = " → ".join(reversed(error.args[1]))
        yield Issue("edges", "cycle_forbidden", "Handoffs must not loop. Remove an edge of {}.", cycle)
    if not team.entry_node:
        yield Issue("entry_node", "entry_required", "Name the node that gets each message first.")
    elif team.entry_node not in onward:
        yield Issue("entry_node", "entry_unknown", "No node has the id {!r}.", team.entry_node)
    else:
        reached = [team.entry_node]
        for name in reached:
            reached.extend(target for target in onward[name] if target not in reached)
        for name in onward:
            if name not in reached:
                yield Issue(
                    "edges", "unreachable_node", "No edges lead from {!r} to {!r}.", team.entry_node, name
                )


TEMPLATE = Template(
    summary="Each agent answers, or passes the request along one of its edges.",
    program=hand_along,
    roles={"agent": (2, 32)},
    edges=(("agent", "agent"),),
    requires_edges=False,
    check=check_paths,
)
