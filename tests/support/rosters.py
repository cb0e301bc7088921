"""Making users from the text of a roster."""

from lingloom.accounts.roster import parse
from lingloom.accounts.roster_columns import score
from lingloom.documents.spreadsheets import csv_tables


def parsed(text):
    return parse(csv_tables(text, "roster", score), "roster")


async def import_roster(accounts, text):
    return await accounts.rosters.apply(parsed(text))
