"""What the columns of a roster mean."""

import re
from collections.abc import Sequence

from lingbase.errors import Refusal
from lingloom.documents.spreadsheets import Table, heading_key


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Headings as `heading_key` makes them, the likeliest first.
_LOGIN = _words("username user login loginname account 用户名 用戶名 登录名 账号 帐号 帳號")
_NUMBER = _words(
    "userid studentid studentnumber employeeid 学号 學號 工号 工號 studentno studentnum studentidnumber "
    "pupilid employeeno employeenumber staffid idnumber 学生学号 学生编号 学籍号 员工编号"
)
_NAME = _words("name 姓名 名字 名称 学生姓名")
_MAIL = _words("email emailaddress 邮箱 studentemail schoolemail mail 电子邮箱 电子邮件 邮箱地址 電子郵件")
_DISPLAY = _words("displayname fullname realname 显示名 显示名称 顯示名稱 真实姓名 昵称")
_STUDENT = _words("studentname studentsname pupilname employeename student pupil 學生姓名 学生 员工姓名")
_FIRST = _words("firstname givenname forename first 名 名字 name")
_LAST = _words("lastname familyname surname last 姓 姓氏")
_GROUP = _words(
    "group groupname class department 组 分组 小组 组别 用户组 群組 班级 班級 部门 "
    "homeroom classname section form tutorgroup cohort 班 班级名称 所在班级 行政班 班别"
)
_CAP = _words(
    "dailytokens dailycap dailytokencap dailytokenlimit dailylimit dailyquota tokensperday tokensaday "
    "tokencap tokenlimit cap caps quota limit tokens "
    "每日上限 每日token上限 每日限额 每日额度 上限 限额 额度 配额"
)
_NAMING = frozenset((*_LOGIN, *_NUMBER, *_NAME, *_MAIL, *_DISPLAY, *_STUDENT, *_LAST, "id"))
_KNOWN = _NAMING.union(_FIRST, _GROUP, _CAP)
_MIN_ID_CHARS = 4


def score(keys: Sequence[str]) -> int:
    """How many of these headings are known. 0 unless one of them can name people."""
    return 0 if _NAMING.isdisjoint(keys) else len(_KNOWN.intersection(keys))


def columns_of(table: Table) -> dict[str, int]:
    """The place of each field. With no `name`, user names are made from the people's own.

    `own_name` stands for `name` where the column may hold either.
    """
    keys = [heading_key(heading) for heading in table.header]
    columns: dict[str, int] = {}

    def take(field: str, known: Sequence[str]) -> bool:
        key = next((key for key in known if key in keys and keys.index(key) not in columns.values()), None)
        if key is None:
            return False
        if keys.count(key) > 1:
            message = "Two columns are headed {!r}. Rename or remove one."
            raise Refusal("duplicate_column", message, table.header[keys.index(key)])
        columns[field] = keys.index(key)
        return True

    def values(known: Sequence[str]) -> list[str]:
        at = next((keys.index(key) for key in known if key in keys), None)
        return [] if at is None else [row.cells[at] for row in table.rows]

    if take("last_name", _LAST):
        take("first_name", _FIRST)
    take("group", _GROUP)
    take("daily_tokens", _CAP)
    has_ids = any(len(value) >= _MIN_ID_CHARS for value in values(["id"]))  # shorter ones are row numbers
    has_spaces = any(re.search(r"[^\s一-鿿]\s+\S", value) for value in values(_NAME))
    if not take("name", (*_LOGIN, *_NUMBER, *["id"] * has_ids, *_MAIL * has_spaces)) and not take(
        "own_name", _NAME
    ):
        take("name", _MAIL)
    if take("display_name", (*_DISPLAY, *_NAME, *_STUDENT)) and "own_name" in columns:
        columns["name"] = columns.pop("own_name")
    if "display_name" in columns and columns.pop("last_name", None) is not None:
        columns.pop("first_name", None)
    if not columns.keys() & {"name", "own_name", "display_name", "last_name"}:
        take("name", ["id"])
    return columns
