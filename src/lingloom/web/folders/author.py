"""Which member of the mailbox a console user is."""

import hashlib
import re

from lingbase.names import NAME_PATTERN
from lingloom.errors import Conflict
from lingmessage.mailbox import Mailbox, MailError
from lingmessage.posting.voting import Tally
from lingmessage.storage.members import Member
from lingmessage.types import ALL

_MARK = "Console user "
"""With a user's name, the description of a member that is that user. A shared name alone proves nothing."""


def _digest_name(user: str) -> str:
    return f"user-{hashlib.sha256(user.encode(errors='replace')).hexdigest()[:12]}"


class Author:
    def __init__(self, mailbox: Mailbox, user: str) -> None:
        self._mailbox = mailbox
        self._user = user
        names = (user, f"{user}-console", _digest_name(user))
        self._names = [name for name in names if re.fullmatch(NAME_PATTERN, name) and name != ALL]

    def name(self) -> str:
        """The user's own, unless no member can have it or someone else has joined under it."""
        for name in self._names:
            if (member := self._find(name)) is None or self._is_own(member):
                return name
        raise Conflict("name_taken", "Other members have every name that {!r} could write under.", self._user)

    def enrol(self) -> str:
        """Another may join under the name first, so it is ours only when its file says so."""
        while True:
            member = self._mailbox.join(self.name(), display_name=self._user, description=_MARK + self._user)
            if self._is_own(member):
                return member.name

    def aliases(self) -> dict[str, str]:
        """The console users who write under a digest, by that name. This user may be about to."""
        users = {member.name: member.description.removeprefix(_MARK) for member in self._mailbox.members()}
        users.setdefault(_digest_name(self._user), self._user)
        return {name: user for name, user in users.items() if name == _digest_name(user)}

    def memberships(self) -> list[str]:
        """There are two once a user who wrote as NAME-console has claimed the member NAME."""
        return [member.name for member in map(self._find, self._names) if member and self._is_own(member)]

    def name_in(self, tally: Tally) -> str:
        """The name that the user has voted under, so that a new vote replaces the old."""
        return next((name for name in self.memberships() if name in tally.votes), None) or self.name()

    def namesake_in(self, tally: Tally) -> str | None:
        """A voter with the user's name: an agent, or the user themselves at the command line."""
        return self._user if self._user in tally.votes and self._user not in self.memberships() else None

    def _find(self, name: str) -> Member | None:
        try:
            return self._mailbox.member(name)
        except MailError:
            return None

    def _is_own(self, member: Member) -> bool:
        return member.description == _MARK + self._user
