"""A folder of scripts, styles and images."""

from typing import Any

from starlette.responses import Response
from starlette.staticfiles import StaticFiles


class Assets(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        """Browsers keep the files but ask each time, so that no upgrade mixes old files with new."""
        response = super().file_response(*args, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response
