"""Makes a photo fit to send to a model: upright, scaled down, and without its metadata."""

import io

from pi_heif import register_heif_opener  # type: ignore[import-untyped]
from PIL import Image, ImageOps, UnidentifiedImageError

from lingloom.documents.base import Unreadable

MAX_PIXELS = 120_000_000
MAX_SIDE = 2048
MAX_PNG_BYTES = 1_000_000
JPEG_QUALITY = 85

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "HEIF")

register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # checked below, once a JPEG's reduced size is known


def prepare(data: bytes) -> tuple[str, bytes]:
    """The media type and bytes of a JPEG or PNG, the two types that every service takes."""
    try:
        source = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        raise Unreadable("It is not a JPEG, PNG, WebP, GIF or HEIC image. Save it as one of them.") from None
    width, height = source.size
    scale = min(1, MAX_SIDE / max(width, height))
    source.draft(None, (max(1, int(width * scale)), max(1, int(height * scale))))
    if source.width * source.height > MAX_PIXELS:
        raise Unreadable(
            "It has {:,} × {:,} pixels, over the limit of {} million. Scale it down.",
            width,
            height,
            MAX_PIXELS // 10**6,
        )
    image = _on_white(source)
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    image = ImageOps.exif_transpose(image)
    image.info.clear()
    # JPEG would blur the small print of a screenshot.
    if source.format in ("PNG", "GIF") and len(png := _saved(image, "PNG")) <= MAX_PNG_BYTES:
        return "image/png", png
    return "image/jpeg", _saved(image, "JPEG")


def _on_white(image: Image.Image) -> Image.Image:
    """As RGB. Services show what is transparent as black, which hides black writing."""
    if image.mode == "I;16":
        image = image.point(lambda value: value / 256)
    if not image.has_transparency_data:
        return image.convert("RGB")
    ink = image.convert("RGBA")
    paper = Image.new("RGB", image.size, "white")
    paper.paste(ink, mask=ink)
    paper.info = image.info
    return paper


def _saved(image: Image.Image, kind: str) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, quality=JPEG_QUALITY)
    return file.getvalue()
