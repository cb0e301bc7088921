"""Receiving the files of a multipart form."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException

from lingbase.errors import Refusal
from lingloom.knowledge.sources import Upload
from lingloom.web.errors import BodyTooLarge

MAX_FILES = 50
_IN_MEMORY_AT_ONCE = 2

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}, "maxItems": MAX_FILES}
_FORM = {"type": "object", "properties": {"files": _FILES}, "required": ["files"]}
BODY = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}}


def install(app: FastAPI) -> None:
    app.state.upload_slots = asyncio.Semaphore(_IN_MEMORY_AT_ONCE)


@asynccontextmanager
async def received(request: Request) -> AsyncIterator[list[Upload]]:
    """Large files wait on disk until the request has a slot, so a slow sender holds up nobody."""
    form = await _form(request)
    try:
        files = [file for file in form.getlist("files") if isinstance(file, UploadFile)]
        if not files or len(files) < len(form.multi_items()):
            raise _malformed("")
        async with request.app.state.upload_slots:
            # Browsers send a quote in a name as %22.
            yield [Upload((file.filename or "").replace("%22", '"'), await file.read()) for file in files]
    finally:
        await form.close()


async def _form(request: Request) -> FormData:
    try:
        return await request.form(max_files=MAX_FILES)
    except BodyTooLarge:
        raise
    except HTTPException as error:
        raise _malformed(f" {error.detail}") from None


def _malformed(cause: str) -> Refusal:
    message = "Send 1 to {} files, and nothing else, as the field `files` of a multipart form.{}"
    return Refusal("invalid_upload", message, MAX_FILES, cause)
