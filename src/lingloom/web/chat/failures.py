"""Why something failed or was refused, in words for the reader. Only admins get a failure's details."""

from lingbase.errors import Refusal
from lingbase.phrases import English
from lingloom.errors import CAP_CODES
from lingloom.records import Problem
from lingloom.web.chat.wording import Words

_FOR_CODES: dict[str, English] = {
    "provider_busy provider_rate_limited provider_timeout": "The model is busy. Try again in a moment.",
    "provider_failed provider_unreachable": (
        "The model is not answering just now. Try again, and tell an admin if this goes on."
    ),
    "reply_cut_off": "The answer broke off. Try again.",
    "invalid_output no_answer no_verdict reply_empty": "No answer came. Try again, or ask in other words.",
    "provider_rejected reply_filtered": (
        "The model did not accept this message. Ask in other words, or tell an admin."
    ),
    "context_too_long": "This is more than the model can read. Send less, or start a new chat.",
    "images_unsupported": "This team cannot read images. Type the text instead.",
    "workflow_interrupted": "The work was interrupted, and may be partly done. Check before you try again.",
    "workflow_ended": "That question is no longer open. Ask again.",
    "database_error internal_error io_error": (
        "Something went wrong on the server. Try again, and tell an admin if this goes on."
    ),
}
_PLAIN = {code: plain for codes, plain in _FOR_CODES.items() for code in codes.split()}


def failure(problem: Refusal | Problem, words: Words) -> str:
    """Its own message can name a connection, an address or an agent, and quote the service."""
    if problem.code in CAP_CODES.values():
        plain = words.say("Your allowance has too little left for this message. Ask an admin for more.")
    else:
        plain = words.say(
            _PLAIN.get(problem.code) or "This team cannot answer just now. Ask an admin to look at it."
        )
    return f"{plain}\n\n{words.say(problem.message)}" if words.has_details else plain


def reason(refusal: Refusal, words: Words) -> str:
    if refusal.code in _PLAIN:
        return failure(refusal, words)
    if refusal.code == CAP_CODES["day"]:  # the page fills in the time from its own clock
        return words.say(
            "Today's allowance is used up. Try again after {}, or ask an admin for more.", "{time}"
        )
    if refusal.code == CAP_CODES["month"]:
        return words.say("This month's allowance has too little left. Ask an admin for more.")
    return words.say("This chat takes only text." if refusal.code == "uploads_off" else refusal.message)
