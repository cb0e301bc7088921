"""Rosters, and the lists of passwords to hand out."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from lingbase.phrases import Phrase
from lingloom.accounts.roster_plan import Answers, Namesakes
from lingloom.accounts.rosters import HANDOUT_HEADER, handout_rows, read_roster, with_passwords
from lingloom.accounts.users import Credentials
from lingloom.operations.spreadsheet import to_csv
from lingloom.web.api.admin.common import AdminAccounts, Json, admin_router
from lingloom.web.auth import OpenLoom

router = admin_router("users")

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_TYPES = {
    "text/csv": {"schema": {"type": "string"}},
    _XLSX: {"schema": {"type": "string", "format": "binary"}},
}
_FILE_BODY = {"requestBody": {"required": True, "content": _TYPES}}


class Choices(BaseModel):
    preview: bool = Field(False, description="Say what would change, and change nothing")
    version: str | None = Field(None, description="A preview's. The import is refused if that is outdated")
    namesakes: Namesakes | None = Field(None, description="For those named like a user in another group")
    new: list[str] = Field([], description="Namesakes to add as other people")


@router.post("/users/import", openapi_extra=_FILE_BODY)
async def import_roster(
    loom: OpenLoom, accounts: AdminAccounts, request: Request, choices: Annotated[Choices, Query()]
) -> Json:
    """Add or update everyone in an .xlsx or UTF-8 CSV file, or nobody. `handout` is the passwords, as CSV."""
    roster = await read_roster(loom.reader, await request.body(), Phrase("The roster"))
    answers = Answers(choices.namesakes, choices.new)
    if choices.preview:
        return (await accounts.rosters.preview(roster, answers)).to_json()
    imported = await accounts.rosters.apply(roster, answers, choices.version)
    return imported.to_json() | _handout(imported.created)


@router.post("/groups/{name:path}/reset-passwords")
async def reset_group_passwords(accounts: AdminAccounts, name: str) -> Json:
    """Generate passwords for the members of the role `user` who have one, and end their sessions."""
    reset = await accounts.rosters.reset_passwords(name)
    return {"users": with_passwords(reset)} | _handout(reset)


def _handout(people: Sequence[Credentials]) -> Json:
    return {"handout": to_csv(HANDOUT_HEADER, handout_rows(people)).decode()}
