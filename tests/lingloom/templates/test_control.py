import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lingloom.templates.control import split_control

KEYS = ("next_agent",)
SEEDED = settings(derandomize=True, deadline=None, max_examples=200)
FRAGMENTS = ["{", "}", '"', '"next_agent"', ":", ",", "[", "```", "```json\n", "\\", " ", "a", "\n", "1"]


@pytest.mark.parametrize(
    ("reply", "chosen", "prose"),
    [
        ('{"next_agent": "a"}', "a", ""),
        ('Hi.\n```lingxi-control\n{"next_agent": "a"}\n```\nBye.', "a", "Hi.\n\nBye."),
        ('{"next_agent": "a"} No, {"next_agent": "b"}', "b", "No,"),
        ('Hi {"why": {"x": "{"}, "next_agent": "a"}', "a", "Hi"),
        ('```json\n{"port": 1}\n```\n{"next_agent": "a"}', "a", '```json\n{"port": 1}\n```'),
        ('{"config": {"next_agent": "a"}}', None, '{"config": {"next_agent": "a"}}'),
        ('Hi.\n```json\n{"next_agent": "wri', None, "Hi."),
        ("Hi {'next_agent': 'a'}", None, "Hi"),
        ('Hi {"reason": "code", "next_agent": "cod', None, "Hi"),
        ("Hi {'reason': 'code', 'next_agent': 'a'}", None, "Hi"),
        ("```js\ngo({next_agent: x});\n```\nBye.", None, "```js\ngo({next_agent: x});\n```\nBye."),
    ],
)
def test_control_is_taken_out_and_other_json_stays(reply, chosen, prose):
    control = split_control(reply, KEYS)
    assert ((control.fields or {}).get("next_agent"), control.prose) == (chosen, prose)


@SEEDED
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join))
def test_any_reply_can_be_split(reply):
    control = split_control(reply, KEYS)
    assert control.fields is None or "next_agent" in control.fields
    assert len("".join(control.prose.split())) <= len("".join(reply.split()))


@SEEDED
@given(st.text(), st.text(), st.text(max_size=20))
def test_control_is_found_after_any_prose(prose, target, response):
    fields = {"response": response, "next_agent": target}
    assert split_control(f"Note: {prose}\n{json.dumps(fields)}", KEYS).fields == fields


@pytest.mark.parametrize("unit", ["{", '{"a":', '{"next_agent":', '"next_agent"', "{ "])
def test_a_megabyte_of_braces_has_no_control(unit):
    assert split_control(unit * (1_000_000 // len(unit)), KEYS).fields is None
