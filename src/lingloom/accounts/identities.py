"""Users who come from an OpenID provider. They are known by its issuer and subject, never by a name."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from lingbase.errors import Refusal
from lingbase.phrases import Phrase
from lingloom.accounts import rules, sessions, users
from lingloom.accounts.sessions import Session
from lingloom.accounts.users import UserFields
from lingloom.errors import Forbidden
from lingloom.settings import Settings
from lingloom.store.schema import accounts as tables
from lingloom.text import storable, to_json

PREFIX = "LINGLOOM_OIDC_"
ACTOR = "(provider)"
"""Who the audit trail names for changes that claims made. No user can have this name."""
SESSION_SECONDS = 86_400
"""Short, since the provider does not tell us when it disables someone."""

Claims = Mapping[str, Any]


class Identity(NamedTuple):
    key: str
    wanted_name: str
    fields: UserFields


@dataclass(frozen=True, slots=True, kw_only=True)
class ClaimRules:
    """How claims become a user. Each field is the variable `LINGLOOM_OIDC_<FIELD>`."""

    name_claim: str = ""
    group_claim: str = ""
    groups: tuple[str, ...] = ()
    role_claim: str = ""
    admins: tuple[str, ...] = ()
    managers: tuple[str, ...] = ()
    email_domains: tuple[str, ...] = ()

    @classmethod
    def load(cls, settings: Settings) -> "ClaimRules":
        def text(name: str) -> str:
            return (settings.variable(PREFIX + name) or "").strip()

        def listed(name: str) -> tuple[str, ...]:
            return tuple(filter(None, map(str.strip, text(name).split(","))))

        if listed("GROUPS") and not text("GROUP_CLAIM"):
            raise Refusal("invalid_setting", "{}GROUPS needs {}GROUP_CLAIM. Set both.", PREFIX, PREFIX)
        if bool(listed("ADMINS") or listed("MANAGERS")) != bool(text("ROLE_CLAIM")):
            message = "Set {}ROLE_CLAIM together with {}ADMINS or {}MANAGERS."
            raise Refusal("invalid_setting", message, PREFIX, PREFIX, PREFIX)
        domains = tuple(domain.removeprefix("@").lower() for domain in listed("EMAIL_DOMAINS"))
        _check_who_may_enter(text("EVERYONE"), listed("GROUPS"), domains)
        return cls(
            name_claim=text("NAME_CLAIM"),
            group_claim=text("GROUP_CLAIM"),
            groups=listed("GROUPS"),
            role_claim=text("ROLE_CLAIM"),
            admins=listed("ADMINS"),
            managers=listed("MANAGERS"),
            email_domains=domains,
        )

    def identity(self, claims: Claims) -> Identity:
        """A field that no claim is named for is left to the admins."""
        fields, role, groups = UserFields(), self._role(claims), self._groups(claims)
        if self.email_domains and _verified_domain(claims) not in self.email_domains:
            message = "Your account has no verified e-mail address that may use this. Ask an admin."
            raise Forbidden("email_not_admitted", message)
        if self.groups and not groups and role == "user":
            raise Forbidden("not_admitted", "Your account is in no group that may use this. Ask an admin.")
        if display_names := _values(claims, "name"):
            fields["display_name"] = _label(display_names[0])
        if self.group_claim:
            fields["group"] = groups[0] if groups else None
        if self.role_claim:
            fields["role"] = role
        if self.group_claim and role == "manager":
            fields["manages"] = groups[: rules.MAX_LISTED]
        sources = (self.name_claim, "preferred_username", "email", "sub")
        name = next(value for source in sources for value in _values(claims, source))
        return Identity(to_json([claims["iss"], storable(str(claims["sub"]))]), name, fields)

    def _role(self, claims: Claims) -> str:
        held = set(_values(claims, self.role_claim))
        return "admin" if held & set(self.admins) else "manager" if held & set(self.managers) else "user"

    def _groups(self, claims: Claims) -> list[str]:
        held = set(_values(claims, self.group_claim))
        ordered = self.groups or sorted(held - {*self.admins, *self.managers})
        return [_label(name) for name in ordered if name in held]


def sign_in(db: Connection, identity: Identity) -> Session:
    """Add the user or bring them up to date, and start a session."""
    name = db.scalar(select(tables.users.c.name).filter_by(identity=identity.key))
    if name is None:
        name = users.add(db, ACTOR, _free_name(db, identity), None, identity.fields).name
        db.execute(tables.users.update().filter_by(name=name).values(identity=identity.key))
    else:
        users.update(db, ACTOR, name, None, identity.fields)
    return sessions.start_for(db, users.lookup(db, name), SESSION_SECONDS)


def _check_who_may_enter(everyone: str, groups: tuple[str, ...], domains: tuple[str, ...]) -> None:
    """An account can spend, and a public provider signs in the whole world. So the operator must choose."""
    if everyone.lower() not in ("", "true", "false"):
        raise Refusal("invalid_setting", "{}EVERYONE is {!r}. Give true or false.", PREFIX, everyone[:100])
    if (everyone.lower() == "true") == bool(groups or domains):
        raise Refusal(
            "invalid_setting",
            "Say who may sign in: set {}GROUPS or {}EMAIL_DOMAINS. If all whom the provider signs in may, "
            "set {}EVERYONE=true instead of those.",
            PREFIX,
            PREFIX,
            PREFIX,
        )
    if wrong := [domain for domain in domains if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", domain)]:
        advice = Phrase("Give whole domains with commas between, as in example.org,students.example.org.")
        raise Refusal("invalid_setting", "{}EMAIL_DOMAINS has {!r}. {}", PREFIX, wrong[0][:100], advice)


def _verified_domain(claims: Claims) -> str | None:
    """Many providers let anyone type any address, so only one that they have verified counts."""
    _, at, domain = str(claims.get("email")).rpartition("@")
    return domain.lower() if at and claims.get("email_verified") in (True, "true") else None


def _free_name(db: Connection, identity: Identity) -> str:
    allowed = re.sub(r"[^\w.@+·-]+", "-", rules.folded(identity.wanted_name))
    wanted = re.sub(r"^\W+", "", allowed)[: rules.MAX_NAME_CHARS - 8] or "user"
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not users.lookup(db, name))


def _values(claims: Claims, name: str) -> list[str]:
    """A claim's texts. A name that is no claim is read as a path, as in `realm_access.roles`."""
    found: Any = claims
    for key in [name] if name in claims else name.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    items = found if isinstance(found, list) else [found]
    return [str(item) for item in items if isinstance(item, str | int) and item != ""]


def _label(text: str) -> str:
    """The person cannot mend a claim, so what a label may not hold is dropped and not refused."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[: rules.MAX_LABEL_CHARS]
