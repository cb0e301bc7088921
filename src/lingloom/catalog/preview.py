"""What applying a team file would change."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from lingloom.catalog import changes, teams, transfer
from lingloom.catalog.edit import Edit, Entry
from lingloom.catalog.teamfile import TeamFile
from lingloom.specs import ToolSpec


class Preview(NamedTuple):
    teams: list[transfer.Applied]
    saved: list[Entry]
    """The audit entries of all that would be added or changed."""
    changes: dict[str, list[changes.Change]]
    """For each published team that would get a new revision, how that differs from the live one."""

    def to_json(self) -> dict[str, Any]:
        return {
            "teams": [each._asdict() for each in self.teams],
            "saved": [entry._asdict() for entry in self.saved],
            "changes": {team: [each.to_json() for each in found] for team, found in self.changes.items()},
        }


class Undo(Exception):
    """Rolls the transaction back, and carries out of it what was found."""

    def __init__(self, preview: Preview) -> None:
        self.preview = preview


def apply_and_undo(
    edit: Edit, file: TeamFile, tools: Mapping[str, Sequence[ToolSpec]], force: bool
) -> NoReturn:
    """The real `apply` runs, so that a preview cannot differ from it."""
    before = {name: team.published for name in file.teams if (team := teams.find(edit.db, name))}
    applied = transfer.apply(edit, file, tools, force)
    differences = {
        each.team: changes.between(old, new)
        for each in applied
        if each.changed and (old := before.get(each.team))
        if (new := teams.get(edit.db, each.team).published)
    }
    raise Undo(Preview(applied, edit.entries, differences))
