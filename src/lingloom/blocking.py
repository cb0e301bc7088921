"""`ask` for a script that has no event loop."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from lingloom.catalog.definitions import Agent, Team, functions
from lingloom.engine.turns.asking import Asking
from lingloom.loom import Loom
from lingloom.records import Turn
from lingloom.tools.decorator import Function


def ask(
    team: Team | Agent | str,
    text: str,
    *,
    home: str | Path | None = None,
    tools: Iterable[Function] = (),
    **how: Unpack[Asking],
) -> Turn:
    """Open a `Loom`, apply the team if it is a definition, ask it, and close. Ctrl-C stops the turn."""

    async def run() -> Turn:
        async with Loom(home, tools=functions([team], tools)) as loom:
            if isinstance(team, str):
                return await loom.ask(team, text, **how)
            await loom.apply(team)
            return await loom.ask(team.name, text, **how)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise RuntimeError(
            "lingloom.ask would block the running event loop. "
            "In async code or a notebook, use `async with Loom() as loom: await loom.ask(...)`."
        )
    return asyncio.run(run())
