"""Cutting an answer at the first of a client's stop sequences, also while it arrives in pieces."""

from collections.abc import Sequence


class Cutter:
    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._held = ""
        self._is_cut = False

    def feed(self, piece: str) -> str:
        """Return the text that is sure to come before any stop sequence."""
        if self._is_cut:
            return ""
        text = self._held + piece
        whole = [start for stop in self._stops if (start := text.find(stop)) >= 0]
        begun = [len(text) - size for stop in self._stops for size in _overlaps(text, stop)]
        end = min(whole + begun, default=len(text))
        self._is_cut, self._held = end in whole, text[end:]
        return text[:end]

    def rest(self) -> str:
        return "" if self._is_cut else cut(self._held, self._stops)


def cut(text: str, stops: Sequence[str]) -> str:
    return text[: min((start for stop in stops if (start := text.find(stop)) >= 0), default=len(text))]


def _overlaps(text: str, stop: str) -> list[int]:
    """The lengths at which the end of the text is the start of the sequence."""
    return [size for size in range(1, min(len(stop), len(text) + 1)) if text.endswith(stop[:size])]
