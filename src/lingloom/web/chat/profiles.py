"""Teams, as the profiles in Chainlit's menu."""

from typing import Any

from lingloom.catalog.starters import TEAMS as STARTERS
from lingloom.loom import Loom
from lingloom.operations.default_team import default_team
from lingloom.records import Caller
from lingloom.web import offers
from lingloom.web.chat import markdown
from lingloom.web.chat.wording import Words
from lingloom.web.offers import Offer


async def menu(loom: Loom, caller: Caller) -> list[Offer]:
    """The default team comes first, and the installation's own teams before the starters."""
    teams, default = await offers.offered(loom, caller), await default_team(loom)
    return sorted(
        teams, key=lambda t: (t.name != default, t.name in STARTERS, t.name != "review", t.title.casefold())
    )


async def for_page(loom: Loom, caller: Caller, words: Words, linked: str | None) -> list[dict[str, Any]]:
    """A new chat opens on the first: the team that a link named, or else one that says why not."""
    teams = sorted(await menu(loom, caller), key=lambda team: team.name != linked)
    described = [describe(team, words) for team in teams]
    if linked and teams and teams[0].name != linked:
        notice = words.say("The link's team, {}, is not open to you.", linked)
        described[0]["markdown_description"] += f"\n\n{markdown.literal(notice)}"
    return described


def describe(team: Offer, words: Words) -> dict[str, Any]:
    lines = [f"**{markdown.literal(team.title)}**", markdown.literal(team.description)]
    if team.is_on_trial_model:
        lines.append(
            markdown.literal(
                words.say("Runs on the built-in trial model, which is small and speaks only English.")
            )
        )
    return {
        "name": team.name,
        "display_name": team.title,
        "markdown_description": "\n\n".join(filter(None, lines)),
        "icon": "/public/mark.svg",
    }
