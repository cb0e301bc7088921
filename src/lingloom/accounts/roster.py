"""A list of people, as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.accounts import rules, users
from lingloom.accounts.groups import GroupNames
from lingloom.accounts.users import Credentials, User, UserFields
from lingloom.errors import Invalid
from lingloom.records import Issue

MAX_PEOPLE = 20_000
_SEPARATORS = ",;\t|，"
_HEADER_WITHIN = 30
_MAX_ISSUES = 20

# Headings without case, spaces or punctuation, the likeliest first.
_LOGIN = (
    "username",
    "user",
    "login",
    "loginname",
    "account",
    "用户名",
    "用戶名",
    "登录名",
    "账号",
    "帐号",
    "帳號",
)
_NUMBER = ("userid", "studentid", "studentnumber", "employeeid", "学号", "學號", "工号", "工號")
_PERSON = ("name", "姓名", "名字", "名称", "学生姓名")
_MAIL = ("email", "emailaddress", "邮箱")
_DISPLAY = ("displayname", "fullname", "realname", "显示名", "显示名称", "顯示名稱", "真实姓名", "昵称")
_GROUP = (
    "group",
    "groupname",
    "class",
    "department",
    "组",
    "分组",
    "小组",
    "组别",
    "用户组",
    "群組",
    "班级",
    "班級",
    "部门",
)
_NAMING = (*_LOGIN, *_NUMBER, *_PERSON, *_MAIL)


class Person(NamedTuple):
    name: str
    fields: UserFields
    """Only what the roster has a value for."""


class Imported(NamedTuple):
    created: list[Credentials]
    updated: list[User]
    """They existed, and their display name or group has changed. Their password has not."""
    unchanged: list[User]

    def to_json(self) -> dict[str, Any]:
        return {
            "created": [{**user.to_json(), "password": password} for user, password in self.created],
            "updated": [user.to_json() for user in self.updated],
            "unchanged": [user.to_json() for user in self.unchanged],
        }


def parse(text: str, source: str) -> list[Person]:
    """Everyone in the roster, or a refusal that lists the lines to mend."""
    people: dict[str, tuple[int, Person]] = {}
    issues: list[Issue] = []
    for line, cells in _records(text.removeprefix("\ufeff"), source):
        try:
            person = _person(cells)
            first, same = people.setdefault(person.name, (line, person))
            if same != person:
                raise Refusal("duplicate_user", f"{person.name!r} is also on line {first}. Rename one.")
        except Refusal as error:
            issues.append(Issue(f"line {line}", error.code, error.message))
        if len(issues) == _MAX_ISSUES:
            break
        if len(people) > MAX_PEOPLE:
            raise Refusal("too_large", f"{source} has over {MAX_PEOPLE:,} people. Split it.")
    if issues:
        raise Invalid(source, issues)
    if not people:
        raise Refusal("empty_roster", f"{source} has nobody under its header. Add a row for each person.")
    return [person for _, person in people.values()]


def apply(
    connection: Connection, actor: str, people: Sequence[Person], generated: Sequence[tuple[str, str]]
) -> Imported:
    result, group_names = Imported([], [], []), GroupNames(connection)
    for (name, fields), (password, password_hash) in zip(people, generated, strict=True):
        if "group" in fields:
            fields["group"] = group_names.ensure(fields["group"])
        if not (row := users.lookup(connection, name)):
            added = users.add(connection, actor, name, password_hash, fields, group_names)
            result.created.append(Credentials(added, password))
            continue
        user = users.describe(row)
        if all(getattr(user, field) == value for field, value in fields.items()):
            result.unchanged.append(user)
        else:
            result.updated.append(users.update(connection, actor, name, None, fields, group_names))
    return result


def _person(cells: dict[str, str]) -> Person:
    # Lists pad a Chinese name of two characters to the width of three.
    name = re.sub(r"(?<=[一-鿿])\s+(?=[一-鿿])", "", cells["name"].strip())
    if "surplus" in cells:
        message = (
            f"{cells['surplus'][:100]!r} is past the last column. Quote a value that holds the separator."
        )
        raise Refusal("ragged_row", message)
    if re.fullmatch(r"\d[.,]\d+E\+\d+", name, re.IGNORECASE):
        message = f"The spreadsheet has rounded a long number to {name}. Format the column as text."
        raise Refusal("invalid_name", message)
    fields = UserFields()
    if display_name := rules.label(cells.get("display_name", ""), "display name"):
        fields["display_name"] = display_name
    if group := rules.label(cells.get("group", ""), "group"):
        fields["group"] = group
    return Person(rules.user_name(name), fields)


def _records(text: str, source: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row under the header, with its line number and its cells by field."""
    lines = io.StringIO(text, newline="").readlines()
    skipped, separator, header = _find_header(lines, source)
    columns = _columns(header)
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if not any(cell.strip() for cell in row) or _headings(row) == header:
                continue
            cells = {field: row[at] if at < len(row) else "" for field, at in columns.items()}
            if surplus := "".join(row[len(header) :]).strip():
                cells["surplus"] = surplus
            yield skipped + reader.line_num, cells
    except csv.Error as error:
        message = f"{source}, line {skipped + reader.line_num}: {error}. Look for a stray quotation mark."
        raise Refusal("invalid_csv", message) from None


def _find_header(lines: list[str], source: str) -> tuple[int, str, list[str]]:
    """The line that names the most columns. A title may stand above it."""
    candidates = [
        (number, separator, header)
        for number, line in enumerate(lines[:_HEADER_WITHIN], 1)
        for separator in _SEPARATORS
        for row in csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)
        if "name" in _columns(header := _headings(row))
    ]
    if not candidates:
        raise Refusal(
            "no_header",
            f"{source} has no header that names a column of user names. "
            "Start it with the line: name,display name,group (or 用户名,姓名,班级)",
        )
    return max(candidates, key=lambda found: (len(_columns(found[2])), len(found[2])))


def _headings(row: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]+", "", re.sub(r"[(（].*[)）]", "", cell)).lower() for cell in row]


def _columns(header: list[str]) -> dict[str, int]:
    """Beside a column of logins or student numbers, "name" is the person's own."""
    columns: dict[str, int] = {}
    for field, known in (("name", _NAMING), ("display_name", _DISPLAY + _PERSON), ("group", _GROUP)):
        places = (header.index(heading) for heading in known if heading in header)
        if (at := next((at for at in places if at not in columns.values()), None)) is not None:
            columns[field] = at
    return columns
