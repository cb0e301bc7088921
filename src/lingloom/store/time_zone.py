"""The installation's time zone, in which days and months begin."""

from datetime import date, datetime, time
from zoneinfo import ZoneInfo, available_timezones

from sqlalchemy import Connection, func, select

from lingbase.errors import Refusal
from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.store import audit
from lingloom.store.schema.base import facts
from lingloom.store.sql import find, save
from lingloom.times import to_datetime

_FACT = "time_zone"
NAME = func.coalesce(select(facts.c.value).filter_by(name=_FACT).scalar_subquery(), "UTC")


def get(db: Connection) -> ZoneInfo:
    return ZoneInfo(db.execute(select(NAME)).scalar_one())


def take_from_machine(db: Connection) -> None:
    """Unless one is stored. A machine that names none gives UTC."""
    from tzlocal import get_localzone_name

    if find(db, facts, name=_FACT):
        return
    try:
        name = ZoneInfo(get_localzone_name() or "UTC").key
    except (LookupError, ValueError, OSError):  # such as TZ=CST-8, which is a rule and has no name
        name = "UTC"
    save(db, facts, {"name": _FACT}, value=name)


def change(db: Connection, actor: str, typed: str) -> ZoneInfo:
    """Letter case makes no difference, and a city alone will do."""
    known = sorted(available_timezones() - {"localtime"})
    wanted = typed.strip().replace(" ", "_").casefold()
    names = [name for name in known if name.casefold() == wanted]
    names = names or [name for name in known if name.casefold().endswith(f"/{wanted}") and "Etc/" not in name]
    if len(names) != 1:
        hint = suggest(typed[:100], known) or Phrase(" Name one like Asia/Shanghai or Europe/Berlin.")
        raise Refusal("invalid_time_zone", "{!r} is not a time zone.{}", typed[:100], hint)
    audit.record(db, actor, "time_zone.update", names[0], was=get(db).key)
    save(db, facts, {"name": _FACT}, value=names[0])
    return ZoneInfo(names[0])


def day_of(ms: int, zone: ZoneInfo) -> date:
    return to_datetime(ms).astimezone(zone).date()


def start_of(day: date, zone: ZoneInfo) -> int:
    """The day's first millisecond."""
    return int(datetime.combine(day, time(), zone).timestamp()) * 1000
