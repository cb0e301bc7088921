"""Reading the files that come with a message, before the message is accepted."""

import asyncio
import mimetypes
import os
import re
import stat
from collections.abc import Sequence

from lingbase.errors import Refusal, describe_os_error
from lingloom.documents.base import MB, Unreadable, is_image
from lingloom.documents.reader import Reader
from lingloom.messages import Attachment, File
from lingloom.store.attachments import Upload
from lingloom.store.files import digest_of
from lingloom.text import estimate_tokens

MAX_ATTACHMENTS = 10
MAX_ATTACHMENT_BYTES = 20 * MB
MAX_NAME_CHARS = 200

Attachable = Attachment | str | os.PathLike[str]


async def read_uploads(reader: Reader, given: Sequence[Attachable]) -> list[Upload]:
    """Refuse the message if any file cannot be used: an answer that ignored it would mislead."""
    if isinstance(given, str | os.PathLike | Attachment):
        raise TypeError("attachments must be a list")
    if len(given) > MAX_ATTACHMENTS:
        message = "A message can have {} attachments, and this one has {}."
        raise Refusal("too_many_attachments", message, MAX_ATTACHMENTS, len(given))
    loaded = [await asyncio.to_thread(_loaded, each) for each in given]
    return [await _read(reader, attachment) for attachment in loaded]


def _loaded(given: Attachable) -> Attachment:
    if not isinstance(given, Attachment):
        try:
            if not stat.S_ISREG(os.stat(given).st_mode):
                raise Refusal("unreadable", "{} is not a file.", os.fspath(given))
            with open(given, "rb") as file:
                given = Attachment(os.fspath(given), file.read(MAX_ATTACHMENT_BYTES + 1))
        except OSError as error:
            raise describe_os_error(error) from None
    last_part = re.split(r"[/\\]", given.name)[-1]
    name = "".join(filter(str.isprintable, last_part))[-MAX_NAME_CHARS:].strip() or "file"
    if len(given.data) > MAX_ATTACHMENT_BYTES:
        limit = f"{MAX_ATTACHMENT_BYTES // MB} MB"
        raise Refusal("too_large", "{} is over the limit of {} for an attachment.", name, limit)
    return given._replace(name=name)


async def _read(reader: Reader, attachment: Attachment) -> Upload:
    name, data, is_earlier = attachment
    pieces = None
    try:
        if is_image(name):
            media_type, data = await reader.image(data)
        else:
            media_type = mimetypes.guess_type(f"/{name}")[0] or "application/octet-stream"
            pieces = await reader.pieces(name, data)
    except Unreadable as error:
        raise Refusal(error.code, "{} cannot be attached. {}", name, error.message) from None
    file = File(
        name=name,
        digest=await asyncio.to_thread(digest_of, data),
        media_type=media_type,
        size=len(data),
        tokens=sum(estimate_tokens(piece.heading + piece.text) for piece in pieces or ()),
        is_earlier=is_earlier,
    )
    return Upload(file, data, pieces)
