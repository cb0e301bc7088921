import json
import re
from collections import Counter
from pathlib import Path

from lingloom.templates import TEMPLATES
from lingloom.web import console

FOLDER = Path(console.__file__).parent
SOURCES = {path: path.read_text("utf-8") for kind in ("js", "html") for path in FOLDER.rglob(f"*.{kind}")}


def test_every_text_has_its_chinese_once_and_none_is_left_over():
    used = {text for source in SOURCES.values() for text in re.findall(r'\bt\(\s*"([^"]+)"', source)}
    used |= {template.summary for template in TEMPLATES.values()}
    texts = Counter(text for file in FOLDER.glob("strings/*.json") for text in json.loads(file.read_bytes()))
    assert {text for text in texts if not text.startswith("term:")} == used
    assert [text for text, count in texts.items() if count > 1] == []
    for text, chinese in console.chinese().items():
        assert set(re.findall(r"\{\w+\}", text)) == set(re.findall(r"\{\w+\}", chinese))


def test_every_template_and_role_has_a_chinese_name():
    words = {word for name, template in TEMPLATES.items() for word in (name, *template.roles)}
    assert {f"term:{word}" for word in words} <= console.chinese().keys()


def test_no_script_makes_markup_from_text():
    parses_markup = re.compile(
        r"innerHTML|outerHTML|insertAdjacentHTML|DOMParser|document\.write|\|\s*safe\b"
    )
    assert [path.name for path, source in SOURCES.items() if parses_markup.search(source)] == []
