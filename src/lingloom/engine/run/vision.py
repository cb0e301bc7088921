"""Saying plainly that an agent cannot take images."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from lingbase.phrases import Phrase
from lingloom.errors import ProviderError
from lingloom.providers.base import Call
from lingloom.providers.failures import REJECTED

_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_SENTENCE = Phrase(
    "This team's model cannot look at images. Send the message again with its content as text."
)


@contextmanager
def needing_vision(call: Call) -> Iterator[None]:
    """Only OpenAI-style connections are sent images, and only their services know which models take them."""
    if call.endpoint.spec.kind not in ("openai", "environment"):
        raise ProviderError("images_unsupported", _SENTENCE)
    try:
        yield
    except ProviderError as error:
        if error.code == REJECTED.code and _ABOUT_IMAGES.search(error.message):
            raise ProviderError("images_unsupported", "{} {}", _SENTENCE, error.message) from None
        raise
