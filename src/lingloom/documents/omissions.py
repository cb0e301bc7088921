"""Notes that stand for what could not be read of a document. Each is a passage, so agents see it too."""

from collections.abc import Sequence

from lingbase.phrases import Phrase, joined
from lingloom.documents.base import Piece

GARBLED_NOTE = "[The text here came out garbled, and was left out.]"
MAX_LISTED_PAGES = 20

_PICTURES = "[These pages are pictures, so any text in them was left out: "


def pictures_note(pages: Sequence[int]) -> str:
    more = f" and {len(pages) - MAX_LISTED_PAGES:,} more" if len(pages) > MAX_LISTED_PAGES else ""
    return f"{_PICTURES}{', '.join(map(str, pages[:MAX_LISTED_PAGES]))}{more}.]"


def describe_omissions(pieces: Sequence[Piece]) -> str:
    """For whoever adds the document. Empty if all of it was read."""
    sentences = [
        Phrase(
            "These pages are pictures, so any text in them was left out: {}.", piece.text[len(_PICTURES) : -2]
        )
        for piece in pieces[-1:]
        if piece.text.startswith(_PICTURES)
    ]
    if garbled := sum(piece.text == GARBLED_NOTE for piece in pieces):
        sentences.append(
            Phrase("The text of {:,} of its passages came out garbled, and was left out.", garbled)
        )
    return joined(" ", [*sentences, Phrase("Text recognition (OCR) can recover it.")]) if sentences else ""
