import pytest

from lingbase.errors import Refusal
from lingbase.names import check_name, suggest


@pytest.mark.parametrize("name", ["a", "qa_lead-2", "x" * 80])
def test_valid_names_pass(name):
    assert check_name(name, "team") == name


@pytest.mark.parametrize("name", ["", "2a", "Qa", "a b", "a\n", "../a", "灵", "x" * 81, "x" * 10**6], ids=len)
def test_a_bad_name_is_refused_briefly_with_the_rule(name):
    with pytest.raises(Refusal, match=r"not a valid team name\. Use 1 to 80") as raised:
        check_name(name, "team")
    assert len(str(raised.value)) < 250


def test_only_a_near_name_is_suggested():
    assert suggest("AUDTOR", ["writer", "auditor"]) == " Did you mean 'auditor'?"
    assert suggest("zzz", ["writer", "auditor"]) == ""
