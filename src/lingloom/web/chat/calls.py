"""What the chat says of a call to a tool, as Markdown. All that a model or a tool wrote stands as code."""

from collections.abc import Iterator

from lingbase.phrases import English, Phrase
from lingloom.calls import EXCERPT_CHARS, CallState, RecordedCall
from lingloom.records import Approval
from lingloom.web.chat.markdown import code_block, code_span
from lingloom.web.chat.wording import Words

ICONS: dict[CallState, str] = {
    "waiting": "hourglass",
    "approved": "wrench",
    "running": "wrench",
    "done": "wrench",
    "failed": "circle-x",
    "denied": "ban",
    "unknown": "triangle-alert",
    "not_made": "ban",
    "done_earlier": "history",
    "not_repeated": "ban",
}
STATES: dict[str, English] = {
    "waiting": "waits for approval",
    "approved": "approved",
    "running": "running",
    "done": "done",
    "failed": "failed",
    "denied": "denied",
    "unknown": "outcome unknown",
    "not_made": "not made",
    "done_earlier": "done in the original chat",
    "not_repeated": "not made again",
}
_VERDICTS: dict[str, English] = {
    "approved": "Approved by {}.",
    "denied": "Denied by {}.",
    "repeat_approved": "It was cut off, and {} chose to run it again.",
    "repeat_denied": "{} chose not to run it again.",
}
VERBS: dict[str, dict[str, English]] = {
    "approval": {"approve": "Approve", "deny": "Deny"},
    "outcome_unknown": {"approve": "Run it again", "deny": "Do not run it again"},
}
"""The labels of an approval's buttons, by its reason."""


def details(call: RecordedCall, state: CallState, words: Words) -> Iterator[str]:
    """The paragraphs of its folded step."""
    yield code_block(call.arguments_text, "json")
    for answer in call.answers:
        yield words.say(_VERDICTS[answer.verdict], code_span(answer.by))
        if answer.reason:
            yield code_block(answer.reason)
    if state == "unknown":
        yield words.say("This call was cut off before its result came, so it may or may not have happened.")
    elif call.result and state == "failed":  # an error can name an address or quote a service
        yield words.say("This call failed, and the team was told why.")
        if words.has_details:
            yield _result(call.result.text, words)
    elif call.result and state != "denied":
        yield _result(call.result.text, words)


def _result(text: str, words: Words) -> str:
    heading = words.say("Result:")
    if len(text) > EXCERPT_CHARS:
        heading = words.say("The first {:,} of the result's {:,} characters:", EXCERPT_CHARS, len(text))
    return f"{heading}\n\n{code_block(text[:EXCERPT_CHARS])}"


def request(approval: Approval, words: Words) -> Iterator[str]:
    """The paragraphs that say for what and for whom a turn waits."""
    who = Phrase("you" if approval.approver == "user" else "an admin")
    if approval.group:
        who = Phrase("someone in the group {}", code_span(approval.group))
    tool = code_span(approval.tool)
    if approval.reason == "outcome_unknown":
        yield words.say(
            (
                "This call of {} was cut off before its result came, so it may or may not have happened. "
                "Running it again could do it twice. Waiting for {} to check, and decide."
            ),
            tool,
            who,
        )
    else:
        yield words.say("Waiting for {} to approve this call of {}. It has not been made.", who, tool)
    yield code_block(approval.to_json()["arguments_text"], "json")
