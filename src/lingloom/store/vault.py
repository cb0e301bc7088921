"""Tokens at rest, encrypted under the master key."""

import base64
import hashlib
from functools import lru_cache

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy import Connection

from lingbase.errors import Refusal
from lingloom.providers.base import Endpoint
from lingloom.specs import ConnectionSpec
from lingloom.store.schema.base import facts
from lingloom.store.sql import Prepared, binds, find

_PROOF = "master_key_proof"
_ADD_FACT = Prepared(facts.insert().values(binds(facts, "name", "value")), "ON CONFLICT (name) DO NOTHING")


class Vault:
    def __init__(self, master_key: str) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(master_key.encode()).digest()))
        # Every turn reads its connections afresh; only the parsing and decrypting are spared.
        self.endpoint = lru_cache(maxsize=256)(self._endpoint)

    def seal(self, token: str) -> str:
        return self._fernet.encrypt(token.encode()).decode()

    def unseal(self, sealed: str) -> str:
        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            raise Refusal(
                "wrong_master_key",
                "The master key does not open this database's tokens. "
                "Restore the key that it was made with, as LINGLOOM_MASTER_KEY or master.key in the home.",
            ) from None

    def prove_key(self, connection: Connection) -> None:
        """Refuse another key than the database's own. A new database takes this one."""
        if proof := find(connection, facts, name=_PROOF):
            self.unseal(proof.value)
        else:
            _ADD_FACT.run(connection, name=_PROOF, value=self.seal(_PROOF))
            self.prove_key(connection)

    def _endpoint(self, name: str, spec: str, sealed_token: str | None) -> Endpoint:
        return Endpoint(
            name, ConnectionSpec.from_text(spec), self.unseal(sealed_token) if sealed_token else None
        )


def mask(token: str) -> str:
    """Enough of a token to recognise it by. A short one is hidden whole."""
    return f"{token[:4]}••••{token[-4:]}" if len(token) >= 20 else "••••••••"
