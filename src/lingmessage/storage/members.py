"""Who may send and receive: the built-in identities, and one file for each member that joined."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from lingbase.errors import Refusal
from lingbase.files import create_file, make_folder
from lingbase.limits import check_text_length
from lingbase.names import NAME_PATTERN, check_name, suggest
from lingmessage import times
from lingmessage.errors import MailError, as_mail_error
from lingmessage.storage import audit
from lingmessage.storage.disk import encode_file, explain, read_object
from lingmessage.storage.store import Store
from lingmessage.types import ALL, DISPLAY_NAMES, IDENTITY_MAP, LingIdentity, Record, as_identity, as_text

BUILT_IN = tuple(str(name) for name in LingIdentity if name is not ALL)
_BY_DISPLAY_NAME = {shown: name for name, shown in DISPLAY_NAMES.items()}


@dataclass(frozen=True, slots=True)
class Member(Record):
    name: str
    display_name: str
    description: str = ""
    joined_at: str = ""


def member_file(store: Store, name: str) -> str:
    return os.path.join(store.path("members"), f"{name}.json")


def canonical(name: str) -> str:
    """A name as people type it: in any letter case, or as an identity's alias or display name."""
    typed = name.strip().lower()
    return as_identity(_BY_DISPLAY_NAME.get(typed, typed))


def split_names(text: str) -> list[str]:
    """Names in a row, with whatever people put between them."""
    return re.findall(r"[^\s,;，；、]+", text)


def member_names(store: Store) -> list[str]:
    try:
        files = os.listdir(store.path("members"))
    except FileNotFoundError:
        files = []
    joined = (file.removesuffix(".json") for file in files if re.fullmatch(rf"{NAME_PATTERN}\.json", file))
    return [*BUILT_IN, *sorted(name for name in joined if name not in IDENTITY_MAP and name != ALL)]


def resolve_member(store: Store, typed: str) -> str:
    name = canonical(typed)
    if name is ALL:
        raise MailError("invalid_name", "'all' is the broadcast address. Give the name of one member.")
    if name in IDENTITY_MAP or (
        re.fullmatch(NAME_PATTERN, name) and os.path.exists(member_file(store, name))
    ):
        return name
    message = "{!r} is not a member of this mailbox.{} See 'lingmessage members', or add it with 'join'."
    raise MailError("unknown_member", message, typed[:100], suggest(name, member_names(store)))


def resolve_recipient(store: Store, typed: str) -> str:
    return ALL if canonical(typed) is ALL else resolve_member(store, typed)


def check_new_name(name: str) -> str:
    if name == ALL:
        raise MailError("invalid_name", "'all' is the broadcast address. Choose another name.")
    with as_mail_error():
        return as_identity(check_name(name, "member"))


def load_member(store: Store, name: str) -> Member:
    if name in BUILT_IN:
        return Member(str(name), DISPLAY_NAMES[name])
    try:
        data = read_object(member_file(store, name))
    except (Refusal, OSError) as error:
        store.warn(f"Skipped: {explain(error)}")
        data = {}
    shown, description, joined_at = (as_text(data.get(key)) for key in Member.__slots__[1:])
    return Member(name, shown or name, description, joined_at)


def join(store: Store, name: str, display_name: str, description: str) -> Member:
    name = check_new_name(name)
    with as_mail_error():
        check_text_length(display_name + description, "description")
    if name not in BUILT_IN:
        store.create()
        make_folder(store.path("members"))
        member = Member(name, display_name or name, description, times.now())
        if create_file(member_file(store, name), encode_file(member.to_dict())):
            audit.record(store, [audit.line("join", sender=name)])
    return load_member(store, name)
