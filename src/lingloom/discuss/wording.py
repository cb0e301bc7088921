"""The language of a roundtable's mail, which is its topic's, and the subjects of that mail."""

import re

from lingbase.phrases import English, Phrase, is_chinese, translate
from lingmessage.types import MAX_TITLE_CHARS, sender_display

_HAN = re.compile("[\u3400-\u9fff]")
_KANA_OR_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7af]")

_OUTCOMES: dict[str, English] = {
    "proposal": "Proposal: {}",
    "decided": "Decided: {}",
    "no_agreement": "No agreement: {}",
}
# Only Chinese subjects name their writer.
_SIGNED: dict[str, English] = {
    "open": "{} opens: {}",
    "first": "{} replies: {}",
    "again": "{} answers again: {}",
    "continued": "{} answers: {}",
}


def language_of(topic: str) -> str:
    """A Chinese topic may hold English terms, and an English one a Chinese name."""
    is_mostly_han = len(_HAN.findall(topic)) > len(re.findall("[A-Za-z]+", topic))
    return "zh" if is_mostly_han and not _KANA_OR_HANGUL.search(topic) else "en"


def language_for_prompt(topic: str) -> str:
    return "Chinese" if is_chinese(language_of(topic)) else "the language of the topic"


def subject_of(kind: str, member: str, topic: str, language: str) -> str:
    if kind in _OUTCOMES:
        subject = translate(Phrase(_OUTCOMES[kind], topic), language)
    elif is_chinese(language):
        subject = translate(Phrase(_SIGNED[kind], sender_display(member), topic), language)
    else:
        subject = topic if kind == "open" else f"Re: {topic}"
    return subject[:MAX_TITLE_CHARS]
