"""The people in a roster's tables."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.accounts import rules
from lingloom.accounts.roster_columns import columns_of
from lingloom.accounts.users import UserFields
from lingloom.documents.spreadsheets import Table
from lingloom.errors import Invalid
from lingloom.records import Issue

MAX_PEOPLE = 20_000
_MAX_ISSUES = 20

_CHINESE = re.compile(r"[一-鿿]+")
# Lists pad a Chinese name of two characters to the width of three.
_PADDING = re.compile(r"(?<=[一-鿿])\s+(?=[一-鿿])")
_LOOKS_LIKE_LOGIN = re.compile(r"[a-z-]+|.*[\d@_].*|\S+\.\S+")
_SUMMARY = re.compile(
    r"(?:(?:grand |sub)?total|合计|总计|小计|总人数|制表人?|备注)(?:[\s:：].*|\d+人)?"
    r"|共计?\s*\d+\s*[人名].*|#.*",
    re.IGNORECASE,
)
_FAILED_NUMBERS = ("nan", "inf", "infinity")
_NO_CAP = ("none", "unlimited", "无", "不限", "无限制")
_CAP = re.compile(r"(?:(\d{1,3}(?:[, ']\d{3})+|\d{1,3}(?:\.\d{3}){2,})|(\d{1,20}))(?:[.,]0{1,2})?")
_SHORT_CAP = re.compile(r"(\d{1,12}(?:\.\d{1,2})?) ?([km万])|\d(?:\.\d{1,15})?e\+?\d{1,2}")
_MULTIPLES = {"k": 1000, "万": 10_000, "m": 1_000_000}


class Person(NamedTuple):
    place: str
    name: str
    fields: UserFields
    """Only what the roster has a value for."""
    own_name: str = ""
    """Set if the user name was made from it, so that another person may have the same."""


class Column(NamedTuple):
    heading: str
    field: str | None
    """None if the column is ignored."""


class Roster(NamedTuple):
    columns: list[Column]
    people: list[Person]
    left_out: list[str]
    """Sheets without a header, and rows that are a total or a title."""


def parse(tables: Sequence[Table], source: str) -> Roster:
    """Everyone in the tables, or a refusal that lists the lines to mend."""
    if not any(table.header for table in tables):
        raise Refusal(
            "no_header",
            "{} has no header that names a column of user names. Start it with the line: name,display "
            "name,group (or 用户名,姓名,班级)",
            source,
        )
    if sum(len(table.rows) for table in tables) > MAX_PEOPLE:
        raise Refusal("too_large", "{} has over {:,} people. Split it.", source, MAX_PEOPLE)
    roster, issues = Roster([], [], [table.sheet for table in tables if not table.header]), list[Issue]()
    seen: dict[str, Person] = {}
    for table in filter(lambda table: table.rows, tables):
        columns = columns_of(table)
        roster.columns.extend(_described(table, columns))
        has_numbers = "name" in columns and any(
            row.cells[columns["name"]][:1].isdigit() for row in table.rows
        )
        for row in table.rows:
            place, cells = table.place(row), {field: row.cells[at] for field, at in columns.items()}
            if _is_remark(row.cells, is_last=row is table.rows[-1] and table is not tables[-1]):
                roster.left_out.append(Phrase("{}: {}", place, " ".join(filter(None, row.cells))[:100]))
                continue
            try:
                if not _is_repeat(person := _person(place, cells, has_numbers), seen):
                    roster.people.append(person)
            except Refusal as error:
                issues.append(Issue(place, error.code, error.message))
    if issues:
        raise Invalid(source, issues[:_MAX_ISSUES])
    if not roster.people:
        raise Refusal("empty_roster", "{} has nobody under its header. Add a row for each person.", source)
    return roster._replace(columns=list(dict.fromkeys(roster.columns)))


def login_of(own_name: str) -> str:
    """Such as ada.lovelace, or 王芳."""
    return rules.canonical(
        re.sub(r"[\s,.，]+", ".", re.sub("['’]", "", _PADDING.sub("", own_name))).strip(".")
    )


def _described(table: Table, columns: dict[str, int]) -> list[Column]:
    fields = {at: "name" if field == "own_name" else field for field, at in columns.items()}
    return [Column(heading[:100], fields.get(at)) for at, heading in enumerate(table.header) if heading]


def _is_remark(cells: list[str], *, is_last: bool) -> bool:
    """A total, or the title of the next list."""
    first, *others = [cell for cell in cells if cell] or [""]
    is_title = is_last and not others and re.search("名单|名册|名單|roster|class|list", first, re.IGNORECASE)
    is_total = _SUMMARY.fullmatch(first) and (not others or (first[0] != "#" and len(others) < 3))
    return bool(not first or is_title or is_total)


def _is_repeat(person: Person, seen: dict[str, Person]) -> bool:
    first = seen.setdefault(person.name, person)
    if first is person or (person.own_name and first.own_name):
        return False
    if first.fields != person.fields:
        raise Refusal("duplicate_user", "{!r} is also on {}. Rename one.", person.name, first.place)
    return True


def _person(place: str, cells: dict[str, str], has_numbers: bool) -> Person:
    fields = UserFields()
    if display_name := rules.label(cells.get("display_name") or _full_name(cells), "display name"):
        fields["display_name"] = display_name
    if group := rules.label(_as_typed(cells.get("group", "")), "group"):
        fields["group"] = group
    if (cap := cells.get("daily_tokens", "")) not in ("", "-"):
        fields["daily_tokens"] = rules.daily_tokens(_cap(cap))
    name = _as_typed(cells.get("name", cells.get("own_name", display_name)))
    if not name:
        raise Refusal("invalid_name", "This row has no user name. Fill it in, or remove the row.")
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d+", name, re.IGNORECASE):
        message = "The spreadsheet has rounded a long number to {}. Format the column as text."
        raise Refusal("invalid_name", message, name)
    if has_numbers and name.lower() in _FAILED_NUMBERS:  # among words, Nan is someone's name
        raise Refusal("invalid_name", "{!r} is how programs write a missing number. Fill it in.", name)
    if "name" in cells or ("own_name" in cells and _LOOKS_LIKE_LOGIN.fullmatch(name)):
        return Person(place, rules.user_name(_PADDING.sub("", name)), fields)
    return Person(place, rules.user_name(login_of(name)), fields, rules.label(name, "name"))


def _full_name(cells: dict[str, str]) -> str:
    first, last = cells.get("first_name", ""), cells.get("last_name", "")
    return last + first if _CHINESE.fullmatch(last + first) else f"{first} {last}"


def _as_typed(cell: str) -> str:
    """Without what programs add to a number: 2024001.0, 2,024,001, '007 and ="007"."""
    if re.fullmatch(r"\d{1,3}(?:[,.\s]\d{3}){2,}", cell):
        return re.sub(r"\D", "", cell)
    number = re.fullmatch(r"""(\d+)[.,]00?|'(\d+)|="(\w+)\"""", cell)
    return "".join(number.groups("")) if number else cell


def _cap(cell: str) -> int | None:
    text = unicodedata.normalize("NFKC", cell).lower()
    if text in _NO_CAP:
        return None
    if whole := _CAP.fullmatch(text):
        return int(re.sub(r"\D", "", whole[1] or whole[2]))
    if short := _SHORT_CAP.fullmatch(text):
        return int(Decimal(short[1] or text) * _MULTIPLES.get(short[2], 1))
    message = "{!r} is not clear as a daily cap. Write a whole number, such as 50000, or none."
    raise Refusal("invalid_cap", message, cell[:100])
