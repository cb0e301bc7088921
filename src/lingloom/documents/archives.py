"""Word, PowerPoint and Excel files are zip archives. This checks one before a parser unpacks it."""

import io
import zipfile

from lingloom.documents.base import MAX_UNPACKED_BYTES, MB, Unreadable, encrypted

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def is_office_file(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", _OLE_SIGNATURE))


def check_archive(data: bytes) -> None:
    if data.startswith(_OLE_SIGNATURE):  # the container of encrypted files, and of Office 97's formats
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise encrypted()
        raise Unreadable("It is in an old Office format. Open it and save it as .docx, .pptx or .xlsx.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise encrypted()
    # An archive that understates its sizes fails its checksums, or meets the cap on memory.
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise Unreadable(
            "It unpacks to over the limit of {} MB. Split it into parts.", MAX_UNPACKED_BYTES // MB
        )
