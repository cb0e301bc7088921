"""The routes for passages, their documents, and attachments."""

from typing import Annotated, Any

from chainlit.config import SpontaneousFileUploadFeature, config
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from starlette.datastructures import UploadFile

from lingbase.errors import Refusal
from lingloom.documents.base import DOCUMENT_SUFFIXES, IMAGE_SUFFIXES, MB, suffix_of
from lingloom.engine.turns.uploads import MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS
from lingloom.errors import NotFound
from lingloom.messages import Attachment
from lingloom.operations.oversight import Oversight
from lingloom.records import OPERATOR, Caller
from lingloom.web import auth, downloads
from lingloom.web.auth import OpenLoom, SignedIn
from lingloom.web.chat.staging import Staging

SUFFIXES = (*IMAGE_SUFFIXES, *DOCUMENT_SUFFIXES)

router = APIRouter(prefix="/project")


def install(chat: FastAPI) -> None:
    # Whether a chat takes files depends on its revision, so its socket says, and our script hides the button.
    config.features.spontaneous_file_upload = SpontaneousFileUploadFeature(
        enabled=True,
        accept={"image/*": list(IMAGE_SUFFIXES), "application/octet-stream": list(DOCUMENT_SUFFIXES)},
        max_files=MAX_ATTACHMENTS,
        max_size_mb=MAX_ATTACHMENT_BYTES // MB,
    )
    chat.include_router(router)


async def _reader(request: Request, loom: OpenLoom, caller: SignedIn, conversation: str) -> Caller:
    """An admin reaches anyone's conversation, and the audit trail records it."""
    if not caller.is_admin or (await loom.conversation(conversation)).user == caller.user:
        return caller
    await Oversight(loom, caller.user).note("view", conversation, opened=request.url.path.rpartition("/")[2])
    return OPERATOR


Reader = Annotated[Caller, Depends(_reader)]


@router.get("/passage")
async def passage(
    loom: OpenLoom, caller: Reader, conversation: str, turn: int, number: int
) -> dict[str, Any]:
    for shown in await loom.passages(conversation, turn, caller=caller):
        if shown.number == number:
            return shown.to_json() | {"may_download": shown.may_download or caller.is_admin}
    raise NotFound("passage", number)


@router.get("/document")
async def document(loom: OpenLoom, caller: Reader, conversation: str, turn: int, number: int) -> Response:
    return downloads.response(*await loom.document(conversation, turn, number, caller=caller))


@router.get("/attachment")
async def attachment(loom: OpenLoom, caller: Reader, conversation: str, turn: int, index: int) -> Response:
    return downloads.response(*await loom.attachment(conversation, turn, index, caller=caller))


@router.post("/file")
async def upload(request: Request, loom: OpenLoom, session_id: str = "") -> dict[str, str]:
    user = await auth.cookie_user(request)
    if not request.app.state.sockets.tab(auth.session_of(request), session_id).takes_files:
        raise Refusal("uploads_off", "This chat takes only text.")
    async with request.form(max_files=1, max_fields=0) as form:
        file = form.get("file")
        if not isinstance(file, UploadFile) or suffix_of(name := file.filename or "") not in SUFFIXES:
            raise Refusal(
                "unknown_file_type", "Attach a file of one of these types: {}.", ", ".join(SUFFIXES)
            )
        given = Attachment(name, await file.read())
    return {"id": await Staging(loom.settings.home).add(user.name, given)}
