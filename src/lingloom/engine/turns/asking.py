"""What a caller can give with a message, and the request that comes of it."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from lingloom.documents.reader import Reader
from lingloom.engine.demands import Output, stored_options
from lingloom.engine.turns.admission import Request, checked
from lingloom.engine.turns.uploads import Attachable, read_uploads
from lingloom.errors import check_keywords
from lingloom.records import OPERATOR, Caller
from lingloom.store.client_history import digested


class Asking(TypedDict, total=False):
    conversation: str | None
    """A new id starts a conversation, as does none."""
    answer: int | None
    """The waiting turn that this message answers. It is refused if that turn waits no longer."""
    message_id: str | None
    """Makes a repeat harmless: it joins the turn that the first one went to."""
    caller: Caller
    source: str
    revision_id: int | None
    """Start the conversation on this revision, from `Catalog.pin`."""
    options: Mapping[str, Any] | None
    """Stored with the message, for its program to read."""
    system: str
    history: Sequence[tuple[str, str]]
    """With `system`, what came before a new conversation: pairs of a message and its answer."""
    output: Output | None
    """A pydantic model or a JSON schema, which the answer must fit. See `Turn.output`."""
    metadata: Mapping[str, Any]
    """JSON of your own, which is kept with the turn and exported."""
    attachments: Sequence[Attachable]
    """Images and documents, for a team with `uploads`: paths, or `Attachment(name, data)`."""


async def to_request(reader: Reader, team: str, text: str, how: Asking) -> Request:
    check_keywords(how, Asking)
    request = Request(
        team,
        text,
        or_new_id(how.get("conversation")),
        how.get("caller", OPERATOR),
        how.get("source", "python"),
        how.get("message_id"),
        how.get("answer"),
        how.get("revision_id"),
        stored_options(how.get("options"), how.get("output"), how.get("metadata")),
    )
    if "system" in how or "history" in how:
        brought = digested(request.caller.user, how.get("system", ""), how.get("history", ()))
        request = request._replace(brought=brought)
    if attached := how.get("attachments"):
        request = request._replace(uploads=await read_uploads(reader, attached))
    return checked(request)


def or_new_id(conversation: str | None) -> str:
    return uuid.uuid4().hex[:12] if conversation is None else conversation
