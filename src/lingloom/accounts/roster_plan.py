"""Which account each person of a roster gets, and what changes for it."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.accounts import rules, users
from lingloom.accounts.groups import GroupNames
from lingloom.accounts.roster import Person, Roster, login_of
from lingloom.accounts.users import User, UserFields

Action = Literal["add", "move", "update", "keep", "ask"]
Namesakes = Literal["move", "add"]

_SHOWN = ("display_name", "group", "daily_tokens")
_MAX_SEAT_DIGITS = 3
_MAX_GAP = 3
"""How many of the numbered names in a row may have been deleted."""


class Answers(NamedTuple):
    """For people who have the name of a user in another group, and nothing else to tell them apart."""

    namesakes: Namesakes | None = None
    new: Collection[str] = ()
    """The names of those who are added, whatever `namesakes` says."""


class Change(NamedTuple):
    place: str
    action: Action
    name: str
    fields: UserFields
    was: User | None = None

    def to_json(self) -> dict[str, Any]:
        was = self.was and {field: getattr(self.was, field) for field in _SHOWN}
        now = {**(was or {"display_name": "", "group": None, "daily_tokens": None}), **self.fields}
        return {"place": self.place, "action": self.action, "name": self.name, **now, "was": was}


class Preview(NamedTuple):
    roster: Roster
    changes: list[Change]
    version: str
    """Differs once the file or one of its people's accounts has changed."""

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": [column._asdict() for column in self.roster.columns],
            "left_out": self.roster.left_out,
            "people": [change.to_json() for change in self.changes],
            "version": self.version,
        }


def preview(db: Connection, roster: Roster, answers: Answers) -> Preview:
    changes = unanswered = _Planner(db, roster, Answers()).changes()
    asked = {change.name for change in unanswered if change.action == "ask"}
    new = {login_of(name) for name in answers.new}
    if unknown := new - asked:
        raise Refusal("not_a_namesake", "There is no question about {!r} in this roster.", min(unknown))
    if asked and (answers.namesakes or new):
        changes = _Planner(db, roster, Answers(answers.namesakes, new)).changes()
    return Preview(roster, changes, hashlib.sha256(repr(unanswered).encode()).hexdigest()[:16])


class _Planner:
    def __init__(self, db: Connection, roster: Roster, answers: Answers) -> None:
        self._db = db
        self._people = roster.people
        self._answers = answers
        self._groups = GroupNames(db)
        self._listed = {person.name for person in roster.people}

    def changes(self) -> list[Change]:
        by_name = defaultdict[str, list[Person]](list)
        for person in self._people:
            by_name[person.name].append(self._with_stored_group(person))
        found = {change.place: change for people in by_name.values() for change in self._of_one_name(people)}
        return [found[person.place] for person in self._people]

    def _of_one_name(self, people: list[Person]) -> Iterator[Change]:
        name = people[0].name
        if not people[0].own_name:
            yield _change(people[0], self._user(name))
            return
        accounts, unmatched = list(self._namesakes(name)), []
        for person in sorted(people, key=lambda person: "group" not in person.fields):
            if same := next((u for u in accounts if person.fields.get("group", u.group) == u.group), None):
                accounts.remove(same)
                yield _change(person, same)
            else:
                unmatched.append(person)
        if accounts and unmatched and not self._is_new(accounts[0]):
            yield from self._moved(unmatched, accounts)
            return
        free = (n for n in _numbered(name) if (n == name or n not in self._listed) and not self._user(n))
        for person in unmatched:
            given = next(free)
            shown = UserFields() if given == person.own_name else UserFields(display_name=person.own_name)
            yield Change(person.place, "add", given, shown | person.fields)

    def _is_new(self, namesake: User) -> bool:
        return self._answers.namesakes == "add" or namesake.name in self._answers.new

    def _moved(self, people: list[Person], accounts: list[User]) -> list[Change]:
        if self._answers.namesakes is None:
            return [_change(person, accounts[0])._replace(action="ask") for person in people]
        if len(people) > 1 or len(accounts) > 1:
            raise Refusal(
                "unclear_namesake",
                "Several people are called {}, so it is not clear who has moved. Change that user's group "
                "first (one of {}), and import again.",
                people[0].own_name,
                ", ".join(user.name for user in accounts),
            )
        return [_change(people[0], accounts[0])]

    def _namesakes(self, name: str) -> Iterator[User]:
        """The user of that name, and those who got it with a number."""
        gap = 0
        for numbered in _numbered(name):
            user = self._user(numbered)
            if (gap := 0 if user else gap + 1) > _MAX_GAP:
                return
            if user and (
                numbered == name or (login_of(user.display_name) == name and numbered not in self._listed)
            ):
                yield user

    def _user(self, name: str) -> User | None:
        row = users.lookup(self._db, name)
        return users.describe(row) if row else None

    def _with_stored_group(self, person: Person) -> Person:
        if not (group := person.fields.get("group")):
            return person
        return person._replace(fields=person.fields | UserFields(group=self._groups.spelling(group)))


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (rules.canonical(f"{name}{number}") for number in count(2))


def _change(person: Person, user: User | None) -> Change:
    if user is None:
        return Change(person.place, "add", person.name, person.fields)
    changed = {field for field, value in person.fields.items() if getattr(user, field) != value}
    is_seat_number = user.name.isdigit() and len(user.name) <= _MAX_SEAT_DIGITS
    if is_seat_number and user.display_name and user.group and changed >= {"display_name", "group"}:
        raise Refusal(
            "number_taken",
            "{}: the user {} is {} in {}. If each class counts from 1, remove that column, or add a column "
            "of user names.",
            person.place,
            user.name,
            user.display_name,
            user.group,
        )
    action: Action = "move" if "group" in changed else "update" if changed else "keep"
    return Change(person.place, action, user.name, person.fields, user)
