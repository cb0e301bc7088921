"""Giving out a file that somebody uploaded. It is never served as a page."""

from urllib.parse import quote

from fastapi import Response


def response(name: str, data: bytes, image_type: str | None = None) -> Response:
    """It is sent as an attachment, which an <img> element still shows."""
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return Response(data, 200, headers, image_type or "application/octet-stream")
