import asyncio
import io
import zipfile

import pytest
from PIL import Image

from lingloom.documents.base import MAX_DOCUMENT_BYTES, MAX_UNPACKED_BYTES, Unreadable
from lingloom.documents.reader import Reader
from tests.support.files import docx, pdf, saved
from tests.support.processes import children
from tests.support.waiting import eventually

WORKER = "lingloom.documents.worker"

LOCKED = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<33><33>]"
NO_LETTERS = "/Encoding<</Differences[1/g1/g2/g3]>>"


def claiming_to_unpack_too_far():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("word/document.xml", "")
        archive.infolist()[0].file_size = MAX_UNPACKED_BYTES + 1
    return file.getvalue()


async def test_each_bad_file_is_refused_with_its_reason_and_the_next_is_read(reader):
    office = b"\xd0\xcf\x11\xe0"
    for name, source, reason in [
        ("scan.pdf", saved(Image.new("L", (600, 800)), "PDF"), "no text found.*OCR"),
        ("locked.pdf", pdf([(11, "Secret")], trailer=LOCKED), "encrypted"),
        ("locked.docx", office + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("old.xlsx", office, "old Office format"),
        ("cut.docx", docx("A", "b", [])[:300], "damaged"),
        ("text.pdf", b"Not a PDF", "damaged"),
        ("large.txt", bytes(MAX_DOCUMENT_BYTES + 1), "limit of 100 MB"),
        ("long.pdf", pdf(*[[]] * 5001), "5,001 pages"),
        ("bomb.docx", claiming_to_unpack_too_far(), "unpacks to over the limit of 500 MB"),
        ("program.exe", b"MZ", "type is unknown"),
        ("font.pdf", pdf([(11, r"\1\2\3" * 4)], font=NO_LETTERS), "garbled"),
        ("gbk.txt", "渡轮".encode("gbk"), "not text in UTF-8"),
        ("deep.html", b"<div>" * 5000 + b"lost", "nested too deeply"),
        ("empty.md", b"", "empty"),
    ]:
        with pytest.raises(Unreadable, match=reason):
            await reader.pieces(name, source)
        assert await reader.pieces("good.txt", b"Good.") == [(None, "", "Good.")]


async def test_a_garbled_page_among_good_ones_says_so_in_place_of_its_text(reader):
    good = [(11, "The ferry turns south to the port.")] * 9
    pieces = await reader.pieces("a.pdf", pdf(good, [(11, r"\1\2\3" * 4)], font=NO_LETTERS))
    assert "ferry" in pieces[0].text
    assert (pieces[1].page, "garbled" in pieces[1].text) == (2, True)


async def test_a_bad_image_is_refused_with_its_reason(reader):
    for data, reason in [
        (b"<svg/>", "not a JPEG"),
        (saved(Image.effect_noise((99, 99), 50), "PNG")[:999], "damaged"),
        (saved(Image.new("1", (11_000, 11_000)), "PNG"), "11,000 × 11,000 pixels"),
    ]:
        with pytest.raises(Unreadable, match=reason):
            await reader.image(data)


async def test_a_file_that_takes_too_long_is_given_up_with_its_process():
    reader = Reader(max_seconds=0)
    with pytest.raises(Unreadable, match="took over 0 s"):
        await reader.pieces("a.txt", b"Slow.")
    await eventually(lambda: not children(WORKER))
    await reader.close()


async def test_a_crash_costs_only_the_file_that_was_being_read(reader):
    reading = asyncio.create_task(reader.pieces("a.csv", b"a,b\n" * 5_000_000))
    (busy,) = await eventually(lambda: children(WORKER))
    busy.kill()
    with pytest.raises(Unreadable, match="crashed the reader"):
        await reading
    assert await reader.pieces("a.txt", b"Good.")
    (idle,) = children(WORKER)
    idle.kill()
    assert await reader.pieces("a.txt", b"Good.")
