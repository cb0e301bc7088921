"""What a roundtable asks of its models, and how it reads their replies.

No prompt holds sample JSON: small models copy its placeholders.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from lingloom.discuss.transcript import CUT, Entry, fitting, quoted
from lingloom.discuss.wording import language_for_prompt
from lingloom.specs import AgentSpec, Node
from lingloom.templates.base import Question, Run, from_user, roster
from lingloom.templates.control import as_text, match_name, split_control
from lingloom.templates.routing import object_schema, unusable

MAX_STATEMENT_CHARS = 10_000
MAX_REASON_CHARS = 1_000
MIN_CONTEXT_TOKENS = 1_000
CHOICES = {"yes": "yes", "no": "no", "abstain": "abstain", "赞成": "yes", "反对": "no", "弃权": "abstain"}

MEMBER = "You take part in a roundtable as {name}. Speak only for yourself. Write in {language}."
CHAIR = "You chair a roundtable, and take no side. Write in {language}."
OPEN = "In two or three sentences, say why this matters and what must be decided: {topic}"
SPEAK = "What is your own view, {name}? Give one new point and its reason, in at most four sentences."
SPEAK_AGAIN = "Answer the latest points, {name}, in at most four sentences. Do not repeat yourself."
OBJECT = "If you object to something, offer an alternative."
ANSWER_MAIL = "Take up what {senders} wrote."
PICK = """The members are:
{roster}

Reply with only a JSON object that has the keys "next_speakers" and "should_continue".
In next_speakers, list up to {most} of the members: those with the most to add.
Set should_continue to false if the latest messages say nothing new, and otherwise to true."""
PROPOSE = (
    "Write the one proposal that this discussion best supports, for the members to vote on. "
    "Say exactly what is to be done, in at most three sentences. Give only the proposal."
)
VOTE = """The proposal is: {proposal}

Do you support this proposal, {name}? Reply with only a JSON object that has the keys "vote" and "reason".
Set vote to "yes", "no" or "abstain". In reason, say why in one sentence."""

_LAST_SENTENCE_END = re.compile(r".*(?:(?<!\d)[.!?](?=\s)|[。！？])", re.DOTALL)
_VOTE_FIELD = re.compile(r"""["']vote["']\s{0,20}:\s{0,20}["']?(\w*)""", re.IGNORECASE)
_FIRST_CLAUSE = re.compile(r"^[^\n,.!;，。！；]+", re.MULTILINE)


class Questions:
    """What one node is asked, given what has been said."""

    def __init__(self, run: Run, node: Node, topic: str, said: Sequence[Entry]) -> None:
        self._run = run
        self._node = node
        self._topic = topic
        self._said = said
        self._language = language_for_prompt(topic)

    def opening(self) -> Question:
        return Question([from_user(OPEN.format(topic=self._topic))], self._brief())

    def statement(self, *, has_spoken: bool, writers: Sequence[str]) -> Question:
        task = [(SPEAK_AGAIN if has_spoken else SPEAK).format(name=self._node.id), OBJECT]
        if writers:
            task.append(ANSWER_MAIL.format(senders=", ".join(writers)))
        return self._about_thread(" ".join(task))

    def pick(self, members: Sequence[Node], most: int) -> Question:
        names = [node.id for node in members]
        speakers = {"type": "array", "items": {"type": "string", "enum": names}, "maxItems": most}
        return self._about_thread(PICK.format(roster=roster(self._run, members), most=most))._replace(
            schema=object_schema(next_speakers=speakers, should_continue={"type": "boolean"}),
            read=partial(_read_pick, names=names, most=most),
        )

    def proposal(self) -> Question:
        return self._about_thread(PROPOSE)

    def vote(self, proposal: str) -> Question:
        choice = {"type": "string", "enum": ["yes", "no", "abstain"]}
        return self._about_thread(VOTE.format(proposal=proposal, name=self._node.id))._replace(
            schema=object_schema(vote=choice, reason=short_text(self._node, 300)), read=_read_vote
        )

    def _about_thread(self, task: str) -> Question:
        shown = quoted(fitting(self._said, context_of(self._run.agents[self._node.agent])))
        return Question(
            [from_user(f"The discussion so far:\n\n{shown}", f"The topic is: {self._topic}", task)],
            self._brief(),
        )

    def _brief(self) -> str:
        return (CHAIR if self._node.role == "chair" else MEMBER).format(
            name=self._node.id, language=self._language
        )


def context_of(agent: AgentSpec) -> int:
    """An agent that is set to forget earlier turns must still be shown the thread."""
    return max(agent.context_tokens, MIN_CONTEXT_TOKENS)


def is_on_trial(node: Node) -> bool:
    return bool(node.config.get("trial"))


def short_text(node: Node, most: int) -> dict[str, Any]:
    """The trial model runs on unless its grammar stops it, where some services refuse `maxLength`."""
    return {"type": "string", "maxLength": most} if is_on_trial(node) else {"type": "string"}


def as_mail(reply: str, name: str, *, is_cut_off: bool) -> str:
    """A reply without the speaker's label, which models copy from the transcript, or a last half sentence."""
    text = re.sub(rf"\A\W*{re.escape(name)}\W{{0,2}}[:：]\**", "", reply, flags=re.IGNORECASE).strip()
    if is_cut_off or len(text) > MAX_STATEMENT_CHARS:
        whole = _LAST_SENTENCE_END.match(text[:MAX_STATEMENT_CHARS])
        return (whole[0] if whole else text[:MAX_STATEMENT_CHARS]) + CUT if text else ""
    return text


def _read_pick(reply: str, *, names: Sequence[str], most: int) -> tuple[str, dict[str, Any]]:
    fields = split_control(reply, ("next_speakers", "should_continue")).fields or {}
    listed = fields.get("next_speakers")
    chosen = [match_name(name, names) for name in listed] if isinstance(listed, list) else []
    speakers = [name for name in dict.fromkeys(chosen) if name][:most]
    goes_on = as_text(fields.get("should_continue")).lower() != "false"
    if goes_on and not speakers:
        return unusable("", reply, f"next_speakers must list some of {', '.join(names)}")
    return "", {"next_speakers": speakers, "should_continue": goes_on}


def _read_vote(reply: str) -> tuple[str, dict[str, Any]]:
    """Only one bare choice counts: "yes, but not now" is no yes, nor is a reply that also says no."""
    control = split_control(reply, ("vote",))
    first_line, _, rest = reply.strip().partition("\n")
    fields = control.fields or {"vote": first_line, "reason": rest}
    choice = _choice(fields.get("vote"))
    stated = {*map(_choice, _VOTE_FIELD.findall(reply) + _FIRST_CLAUSE.findall(control.prose))}
    if choice and stated <= {choice, None}:
        return as_text(fields.get("reason"))[:MAX_REASON_CHARS], {"vote": choice}
    return unusable("", reply, 'it must hold one vote: "yes", "no" or "abstain"')


def _choice(written: object) -> str | None:
    return CHOICES.get(match_name(written, CHOICES) or "")
