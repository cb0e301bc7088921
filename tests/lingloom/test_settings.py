import pytest

from lingloom import Loom, Refusal
from tests.support.postgres import SECRETS


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"LINGLOOM_MASTER_KEY": ""}, "Set LINGLOOM_MASTER_KEY"),
        (
            {"CHAINLIT_AUTH_SECRET": "replace-with-a-long-random-secret-of-your-own"},
            "CHAINLIT_AUTH_SECRET is a",
        ),
        ({"PGPASSWORD": "change-me"}, "password is a placeholder"),
        ({"PGPASSWORD": SECRETS["LINGLOOM_MASTER_KEY"]}, "are the same"),
        ({"CHAINLIT_AUTH_SECRET": SECRETS["LINGLOOM_MASTER_KEY"]}, "are the same"),
    ],
)
@pytest.mark.databases("postgresql")
def test_shared_secrets_must_be_set_real_and_different(home, monkeypatch, variables, named):
    for name, secret in variables.items():
        monkeypatch.setenv(name, secret)
    with pytest.raises(Refusal, match=named):
        Loom()
