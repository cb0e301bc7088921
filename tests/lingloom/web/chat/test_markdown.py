import json
import re
from importlib.resources import files

from hypothesis import given, settings
from hypothesis import strategies as st

from lingloom.records import Status, Turn
from lingloom.times import to_datetime
from lingloom.web.chat import markdown, transcript, wording


@settings(derandomize=True, database=None)
@given(st.lists(st.text("`&#96; \n\u200ba"), min_size=1))
def test_a_reply_reaches_the_page_whole_and_cannot_leave_its_block_of_code(pieces):
    output = markdown.reply(pieces[0])["output"] + "".join(map(markdown.escape, pieces[1:]))
    assert not {"`", "\u200b"} & set(output)
    assert re.sub(r"&#(\d+);", lambda found: chr(int(found[1])), output) == "".join(pieces)


def test_the_trial_notice_stands_once_above_the_first_answer():
    same = {
        "conversation": "c",
        "team": "t",
        "revision": 1,
        "status": Status.DONE,
        "created_at": to_datetime(0),
    }
    turns = [Turn(id=n, turn=n, input="Hi", text="Hello", **same) for n in (1, 2)]
    shown = [
        entry["output"] for entry in transcript.page(turns, wording.Words(), on_trial=True) if entry["output"]
    ]
    assert "trial model" in shown.pop(1)
    assert shown == ["Hi", "Hello"] * 2


def test_katex_has_the_styles_and_fonts_of_its_version():
    public = files("lingloom.web.chat") / "public"
    version = json.loads((public / "vendor" / "package.json").read_text())["dependencies"]["katex"]
    styles = (public / "katex" / "katex.min.css").read_text()
    assert f'content:"{version}"' in styles
    assert f'"{version}"' in (public / "vendor" / "libraries.js").read_text(encoding="utf-8")
    assert all((public / "katex" / font).is_file() for font in re.findall(r"fonts/[\w-]+\.woff2", styles))
