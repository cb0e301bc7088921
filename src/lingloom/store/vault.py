"""Tokens at rest, encrypted under the master key."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial

from cryptography.fernet import Fernet, InvalidToken
from pydantic import Field
from sqlalchemy import Connection, select

from lingbase.errors import Refusal
from lingbase.files import read_text
from lingloom.providers.base import Endpoint
from lingloom.settings import Settings
from lingloom.specs import ConnectionSpec, Spec, ToolsetSpec
from lingloom.store.schema.base import facts
from lingloom.store.schema.catalog import connections, toolsets
from lingloom.store.sql import find, inserting
from lingloom.tools.base import Toolset

NEW_KEY_FILE = "master.key.new"
NEW_KEY_VARIABLE = "LINGLOOM_NEW_MASTER_KEY"

_PROOF = "master_key_proof"
_ADD_FACT = inserting(facts, "DO NOTHING")
_WITH_TOKENS = (connections, toolsets)


class Secrets(Spec):
    """All that is sealed of a toolset."""

    token: str | None = Field(default=None, repr=False)
    env: dict[str, str] = Field(default={}, repr=False)

    def toolset(self, name: str, spec: ToolsetSpec) -> Toolset:
        references = spec.env_references
        plain = {key: value for key, value in spec.env.items() if key not in references}
        spec = spec.model_copy(update={"env": plain | self.env})
        return Toolset(name, spec, self.token, frozenset(self.env.values()))


class Vault:
    """`successors` gives the keys that a rotation may have moved the database to."""

    def __init__(self, master_key: str, successors: Callable[[], Iterable[str]] = tuple) -> None:
        self._fernet = _fernet(master_key)
        self._successors = successors
        # Every turn reads its connections and toolsets afresh; only the parsing and decrypting are spared.
        self.endpoint = lru_cache(maxsize=256)(self._endpoint)
        self.toolset = lru_cache(maxsize=256)(self._toolset)

    @classmethod
    def of(cls, settings: Settings) -> "Vault":
        return cls(settings.require_master_key(), partial(_successors, settings))

    def seal(self, token: str) -> str:
        """Call `prove_key` first in the same transaction: another process may have rotated the key."""
        return self._fernet.encrypt(token.encode()).decode()

    def unseal(self, sealed: str) -> str:
        with suppress(InvalidToken):
            return self._fernet.decrypt(sealed).decode()
        for successor in map(_fernet, self._successors()):
            with suppress(InvalidToken):
                token = successor.decrypt(sealed).decode()
                self._fernet = successor
                return token
        raise Refusal(
            "wrong_master_key",
            "The master key does not open this database's tokens. "
            "Restore the key that it was made with, as LINGLOOM_MASTER_KEY or master.key in the home.",
        )

    def secrets(self, sealed: str | None) -> Secrets:
        return Secrets.from_text(self.unseal(sealed)) if sealed else Secrets()

    def reseal(self, db: Connection, new: "Vault") -> int:
        """Move the database to another vault's key, and return the number of tokens."""
        self.prove_key(db)
        count = 0
        for table in _WITH_TOKENS:
            sealed = select(table.c.name, table.c.sealed_token).where(table.c.sealed_token.is_not(None))
            for name, old in db.execute(sealed).all():
                resealed = new.seal(self.unseal(old))
                db.execute(table.update().filter_by(name=name).values(sealed_token=resealed))
                count += 1
        db.execute(facts.update().filter_by(name=_PROOF).values(value=new.seal(_PROOF)))
        return count

    def prove_key(self, db: Connection) -> None:
        """Refuse another key than the database's own. A new database takes this one."""
        if proof := find(db, facts, name=_PROOF):
            self.unseal(proof.value)
        else:
            _ADD_FACT.run(db, name=_PROOF, value=self.seal(_PROOF))
            self.prove_key(db)

    def _endpoint(self, name: str, spec: str, sealed_token: str | None) -> Endpoint:
        return Endpoint(
            name, ConnectionSpec.from_text(spec), self.unseal(sealed_token) if sealed_token else None
        )

    def _toolset(self, name: str, spec: str, sealed_token: str | None) -> Toolset:
        return self.secrets(sealed_token).toolset(name, ToolsetSpec.from_text(spec))


def stored_proof(db: Connection) -> str | None:
    """A text sealed with the database's master key. None until it has one."""
    proof = find(db, facts, name=_PROOF)
    return proof.value if proof else None


def drop_sealed(db: Connection) -> None:
    """Forget all that the master key sealed, so that the database takes the next key that opens it."""
    for table in _WITH_TOKENS:
        db.execute(table.update().values(sealed_token=None))
    db.execute(facts.delete().filter_by(name=_PROOF))


def _fernet(master_key: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(master_key.encode()).digest()))


def _successors(settings: Settings) -> Iterator[str]:
    for variable in (NEW_KEY_VARIABLE, "LINGLOOM_MASTER_KEY"):  # `.env` may have changed since the start
        if key := settings.variable(variable):
            yield key.strip()
    if settings.master_key is None:
        # In this order, since the first is renamed to the second.
        for path in (settings.home / NEW_KEY_FILE, settings.key_file):
            with suppress(FileNotFoundError):
                yield read_text(path).strip()


def mask(token: str) -> str:
    """Enough of a token to recognise it by. A short one is hidden whole."""
    return f"{token[:4]}••••{token[-4:]}" if len(token) >= 20 else "••••••••"
