import copy
import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lingbase.errors import Refusal
from lingbase.names import check_name, suggest
from lingbase.phrases import Phrase, joined, pack, translate, unpack


def unknown(name):
    return Phrase("There is no agent {!r}.{}", name, suggest(name, ["coder"]))


def test_a_phrase_is_its_english_until_it_is_translated_with_the_phrases_in_it():
    phrase = unknown("codr")
    assert json.dumps(phrase) == "\"There is no agent 'codr'. Did you mean 'coder'?\""
    assert translate(phrase, "en-US") == translate(phrase, None) == phrase
    assert translate(phrase, "zh_CN.UTF-8") == "没有智能体“codr”。是不是“coder”？"


def test_chinese_keeps_a_space_from_figures_and_latin_names_only():
    with pytest.raises(Refusal) as refused:
        check_name("9", "agent")
    assert translate(refused.value.message, "zh").startswith("“9”不能作智能体的名称。请使用 1 至 80 个")
    assert (
        translate(Phrase("The budget of {:,} tokens is spent.", 12000), "zh")
        == "12,000 个 token 的预算已用完。"
    )


@pytest.mark.parametrize("text", ["{0} {} {name.__class__} }{", "<b>%s</b>", "Sign in first."])
def test_a_value_is_neither_filled_in_nor_translated(text):
    phrase = Phrase("A workflow asks: {}", text)
    assert (phrase, translate(phrase, "zh")) == (f"A workflow asks: {text}", f"工作流提问：{text}")


def test_a_refusal_without_values_keeps_its_braces():
    assert translate(Refusal("mine", "Give {a} or {}.").message, "zh") == "Give {a} or {}."


@pytest.mark.parametrize(
    "carry",
    [
        copy.deepcopy,
        lambda phrase: pickle.loads(pickle.dumps(Refusal("x", phrase))).message,
        lambda phrase: unpack(pack(phrase)),
        lambda phrase: str(ValueError(phrase)),
        lambda phrase: "" + phrase + "",
        lambda phrase: joined(" ", [phrase]),
    ],
)
def test_a_phrase_can_still_be_translated_after_it_is_carried(carry):
    carried = carry(unknown("x"))
    assert (carried, translate(carried, "zh")) == ("There is no agent 'x'.", "没有智能体“x”。")


@settings(derandomize=True, database=None)
@given(st.lists(st.sampled_from(["\x1e", '["a"]', '["{}", "a"]', "[]", "a", "{}", "1", "'"])).map("".join))
def test_any_text_is_read_back_as_it_was_packed(text):
    assert unpack(pack(text)) == text
    assert unpack(pack(unknown(text))) == unknown(text)


def test_text_that_only_looks_packed_stays_text():
    text = "x\x1e" + "[" * 100_000
    assert unpack(text) == text


def test_a_stored_phrase_that_has_since_been_reworded_stays_wholly_english():
    stored = pack(Phrase("{} is gone for good.", Phrase("The roster")))
    assert translate(unpack(stored), "zh") == "The roster is gone for good."
