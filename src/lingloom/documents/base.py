"""The types of file that can be read, their limits, and what comes of reading one."""

import os
from typing import NamedTuple

from lingbase.errors import Refusal
from lingbase.phrases import English

MB = 1024 * 1024
MAX_DOCUMENT_BYTES = 100 * MB
MAX_UNPACKED_BYTES = 500 * MB
MAX_PAGES = 5000
MAX_PIECE_CHARS = 2000
LOST = "\ufffd"
"""Stands for a character that could not be decoded."""

# A suffix, and the module of this package whose `read(data)` gives the blocks of such a file.
FORMATS = {
    ".pdf": "pdf",
    ".docx": "word",
    ".pptx": "slides",
    ".xlsx": "excel",
    ".csv": "delimited",
    ".tsv": "delimited",
    ".html": "webpage",
    ".htm": "webpage",
    ".md": "markdown",
    ".markdown": "markdown",
    ".txt": "plain",
}
DOCUMENT_SUFFIXES = tuple(FORMATS)
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".heic", ".heif")

Rows = list[tuple[int, list[str]]]
"""The number and cells of each row that is not empty."""
Sheets = list[tuple[str, Rows]]


class Piece(NamedTuple):
    """A passage as it is cut from its file."""

    page: int | None
    """The page or slide, from 1."""
    heading: str
    """The headings above it, such as "Week 2 › Ferries". The text does not repeat them."""
    text: str


class Unreadable(Refusal):
    """The message says why and what to do. The caller adds the file's name."""

    def __init__(self, message: English, *values: object) -> None:
        super().__init__("unreadable", message, *values)


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_image(name: str) -> bool:
    return suffix_of(name) in IMAGE_SUFFIXES


def check_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise Unreadable("It is over the limit of {} MB. Split it into parts.", MAX_DOCUMENT_BYTES // MB)


def check_pages(count: int) -> None:
    if count > MAX_PAGES:
        raise Unreadable("It has {:,} pages, over the limit of {:,}. Split it into parts.", count, MAX_PAGES)


def no_text() -> Unreadable:
    return Unreadable(
        "There was no text found in it. If it is a scan or holds only pictures, "
        "run text recognition (OCR) on it first."
    )


def encrypted() -> Unreadable:
    return Unreadable("It is encrypted. Save a copy without the password.")
