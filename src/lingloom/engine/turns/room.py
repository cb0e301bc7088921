"""A process's room for turns, of which no one user can take all."""

from collections import Counter

from lingloom.errors import OverLimit


class Shares:
    """Counts each user's turns in this process. A tenth of the room is kept from any one of them."""

    def __init__(self, max_turns: int) -> None:
        self._max_turns = max_turns
        self._share = max(1, max_turns - max(1, max_turns // 10))
        self._turns: Counter[str] = Counter()

    def add(self, user: str) -> None:
        self._turns[user] += 1

    def remove(self, user: str) -> None:
        self._turns[user] -= 1
        if not self._turns[user]:
            del self._turns[user]

    def check(self, user: str, taken: int) -> None:
        """Refuse one more turn, if there is no room for it beside the `taken` of all users."""
        if self._turns[user] >= self._share:
            message = "This server has {:,} of your turns under way. Let some end first."
            raise OverLimit("overloaded", message, self._turns[user], retry_after=2)
        # Turns that come from other processes can take a user past their share. That costs others no room.
        if taken >= self._max_turns and taken - self._excess() >= self._max_turns:
            message = "This server is busy with {:,} turns. Try again shortly."
            raise OverLimit("overloaded", message, self._max_turns, retry_after=2)

    def _excess(self) -> int:
        return max(0, max(self._turns.values(), default=0) - self._share)
