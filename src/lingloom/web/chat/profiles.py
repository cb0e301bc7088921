"""Teams, as the profiles in Chainlit's menu."""

from typing import Any

from lingloom.catalog.starters import TEAMS as STARTERS
from lingloom.loom import Loom
from lingloom.records import Caller
from lingloom.web import offers
from lingloom.web.chat import markdown
from lingloom.web.chat.wording import Words
from lingloom.web.offers import Offer


async def menu(loom: Loom, caller: Caller) -> list[Offer]:
    """The first is the default: the installation's own teams come before the starters."""
    teams = await offers.offered(loom, caller)
    return sorted(teams, key=lambda t: (t.name in STARTERS, t.name != "review", t.title.casefold()))


def describe(team: Offer, words: Words) -> dict[str, Any]:
    lines = [f"**{markdown.literal(team.title)}**", markdown.literal(team.description)]
    if team.is_on_trial_model:
        lines.append(markdown.literal(words["trial_team"]))
    return {
        "name": team.name,
        "display_name": team.title,
        "markdown_description": "\n\n".join(filter(None, lines)),
        "icon": "/public/mark.svg",
    }
