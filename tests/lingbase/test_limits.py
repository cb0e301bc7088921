import pytest

from lingbase.errors import Refusal
from lingbase.limits import MAX_TEXT_CHARS, check_text_length


def test_the_text_limit_counts_characters_and_names_itself():
    check_text_length("字" * MAX_TEXT_CHARS, "body")
    with pytest.raises(Refusal, match="body is over the limit of 1,000,000 characters"):
        check_text_length("x" * (MAX_TEXT_CHARS + 1), "body")
