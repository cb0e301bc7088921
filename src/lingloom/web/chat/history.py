"""Teams and conversations, as Chainlit's profiles and threads."""

from collections.abc import Sequence
from typing import Any

from lingloom.catalog.starters import TEAMS as STARTERS
from lingloom.catalog.teams import TeamInfo
from lingloom.loom import Loom
from lingloom.providers import TRIAL_MODEL
from lingloom.records import Caller, Conversation
from lingloom.web.chat import markdown
from lingloom.web.chat.transcript import Entry
from lingloom.web.chat.wording import Words


async def offered(loom: Loom, caller: Caller) -> list[TeamInfo]:
    """The first is the default: the installation's own teams come before the starters."""
    teams = await loom.catalog.offered(caller)
    return sorted(teams, key=lambda t: (t.name in STARTERS, t.name != "review", _title(t).casefold()))


def profile(team: TeamInfo, words: Words) -> dict[str, Any]:
    lines = [f"**{markdown.literal(_title(team))}**", markdown.literal(team.spec.description)]
    if team.published and any(agent.model == TRIAL_MODEL for agent in team.published.agents.values()):
        lines.append(markdown.literal(words["trial_team"]))
    return {
        "name": team.name,
        "display_name": _title(team),
        "markdown_description": "\n\n".join(filter(None, lines)),
        "icon": "/public/mark.svg",
    }


def thread(conversation: Conversation, entries: Sequence[Entry] = (), **metadata: Any) -> Any:
    return {
        "id": conversation.id,
        "name": conversation.title,
        "createdAt": conversation.updated_at.isoformat(),  # the sidebar sorts and groups by this
        "userId": conversation.user,
        "userIdentifier": conversation.user,
        "tags": [],
        "metadata": metadata,
        "steps": list(entries),
        "elements": [],
    }


def _title(team: TeamInfo) -> str:
    return team.spec.name or team.name
