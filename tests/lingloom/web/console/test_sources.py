import re
from pathlib import Path

from lingloom.web import console

FOLDER = Path(console.__file__).parent
SOURCES = {path: path.read_text("utf-8") for kind in ("js", "html") for path in FOLDER.rglob(f"*.{kind}")}


def test_no_script_makes_markup_from_text():
    parses_markup = re.compile(
        r"innerHTML|outerHTML|insertAdjacentHTML|DOMParser|document\.write|\|\s*safe\b"
    )
    assert [path.name for path, source in SOURCES.items() if parses_markup.search(source)] == []
