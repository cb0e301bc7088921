import pickle
from datetime import UTC, datetime

import pytest

from lingbase.replies import UsageError
from lingloom import errors
from lingloom.records import Issue, Status, Turn

TURN = Turn(
    id=1,
    conversation="c",
    turn=1,
    team="solo",
    revision=1,
    input="Hi",
    status=Status.FAILED,
    created_at=datetime.now(UTC),
)


@pytest.mark.parametrize(
    "refusal",
    [
        errors.NotFound("team", "sol0", ["solo"]),
        errors.OverLimit("overloaded", "Busy.", retry_after=2),
        errors.Invalid("Team 'a'", [Issue("nodes", "empty", "Add one.")]),
        errors.ProviderError("unreachable", "Gone.", transient=True),
        errors.TurnFailed(TURN),
        UsageError("Wrong."),
    ],
    ids=lambda refusal: type(refusal).__name__,
)
def test_every_refusal_crosses_processes_whole(refusal):
    copy = pickle.loads(pickle.dumps(refusal))
    assert (type(copy), copy.args, vars(copy)) == (type(refusal), refusal.args, vars(refusal))
