import re
from importlib.metadata import distribution
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lingloom.records import Status, Turn, to_datetime
from lingloom.web.chat import code_blocks, markdown, transcript, wording


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("![cat](http://x.test/c.png)", "[↗ cat](http://x.test/c.png)"),
        ("[a](http://x.test)![b](c)", "[a](http://x.test)[↗ b](c)"),
        ("![cat][1] ![a [b]](c)", "!\u2060[cat][1] !\u2060[a [b]](c)"),
        ("Wow!![cat](c)", "Wow!!\u2060[cat](c)"),
        (r"So \( x^2 \).", "So $x^2$."),
        ("\\[\nx\n\\]", "$$\nx\n$$"),
        ("From $5 to $10", r"From \$5 to \$10"),
        ("注意:这里 a:b", r"注意\:这里 a\:b"),
        ("5~10 or 20~30", r"5\~10 or 20\~30"),
        ("2*3*4 = x**2 + y**2", r"2\*3\*4 = x\*\*2 + y\*\*2"),
        ("$HOME and ${PATH}", r"\$HOME and \${PATH}"),
        ("- ::before\n:::note", "- \\:\\:before\n\\:\\:\\:note"),
        ('<p style="a:b">$5', r'\<p style="a\:b">\$5'),
        (r"\`![a](b)`", r"\`[↗ a](b)`"),
        ("- Costs\n\n    $5 a:b\n\n      $5 a:b", "- Costs\n\n    \\$5 a\\:b\n\n      $5 a:b"),
        ("Not code:\n    ```\n![a](b)", "Not code:\n    ```\n[↗ a](b)"),
        ("- ```\n  $5\n$5", "- ```\n  $5\n\\$5"),
        ("\\[\nA\n=\n    b\n\\]", "$$\nA\n=\n    b\n$$"),
        ("\\[\na\n\n    b\n\\]\n\n    $c", "$$\na\n\n    b\n$$\n\n    $c"),
    ],
)
def test_what_the_renderer_would_fetch_or_misread_is_rewritten(text, shown):
    assert markdown.from_model(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "`vec![1](2)` and ``a:b`c``",
        "1. Run:\n   ```rust\n   vec![1](2); $1 \\(a\\)\n   ```\nDone.",
        "~~~\nan open fence ![a](b)",
        "Run:\r\n\r\n    echo $HOME ~/a:b\r\n\r\n\tx = 2*y\r\nDone.",
        "# 代码\u2028\n    <div>$1</div>",
        "> Run:\n>\n>     echo $HOME\n> ```\n> a:b\n> ```",
        "````md\n```\n$a\n```\n$b\n````",
        "$$\na~b\n\n    c\n$$\n\n    $d",
        "$2^n$ and $$a:b$$ and \\$5",
        "See \\[1\\] at http://x.test:80/a:b, or std::vector",
        '$ x~y $, ~~gone~~ and <b style="a:b">',
        "*a*, **b** and 共**3**个 at www.x.test/~a",
        "<https://x.test/~a>\n<a@x.test>",
    ],
)
def test_code_formulas_and_addresses_stay_as_they_are(text):
    assert markdown.from_model(text) == text


@pytest.mark.parametrize(
    "piece",
    ["\\[", "\\(", "$a ", "$$ $", "![", "`", "``a", "```\n", "~", " ", "```` `", "$ a", ":", '<a b="', "-"],
)
def test_a_long_reply_of_unclosed_marks_does_not_hang_the_server(piece):
    assert markdown.from_model(piece * (300_000 // len(piece)))


def test_a_long_reply_of_broken_quotes_does_not_hang_the_server():
    assert markdown.from_model("> ```\nx\n" * 5000)


@pytest.mark.parametrize("ending", ["\n", "\r"])
def test_in_a_reply_of_endless_lines_only_fences_at_the_margin_are_looked_for(ending):
    loop = f"- a{ending}" * 250_000
    assert markdown.from_model(f"    $a\n{loop}\n```\n$b\n```") == f"    \\$a\n{loop}\n```\n$b\n```"


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["```", "````", "```py", "  ```", "~~~", "", "a", "    a", "- a", "- ```", "`` `"])
    ),
    st.sampled_from(["\n", "\r\n"]),
)
def test_code_is_found_where_a_whole_parser_finds_it(lines, ending):
    text = "".join(line + ending for line in lines)
    blocks = [token.map for token in MarkdownIt().parse(text) if token.type in ("fence", "code_block")]
    pairs = list(code_blocks.split(text))
    assert "".join(prose + code for prose, code in pairs) == text
    assert [code.split() for _, code in pairs if code] == [" ".join(lines[a:b]).split() for a, b in blocks]


def test_an_image_split_between_pieces_is_no_image():
    pieces = ["See !", "[a](b) ![c", "](d)"]
    assert "![" not in "".join(map(markdown.from_stream, pieces, ["", *pieces]))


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
        entry["output"] for entry in transcript.page(turns, wording.ENGLISH, on_trial=True) if entry["output"]
    ]
    assert "trial model" in shown.pop(1)
    assert shown == ["Hi", "Hello"] * 2


def test_both_languages_say_the_same_things():
    assert wording.CHINESE.keys() == wording.ENGLISH.keys()


def test_our_katex_styles_are_the_version_that_chainlit_wants():
    page = distribution("chainlit").locate_file("chainlit/frontend/dist/index.html").read_text()
    folder = files("lingloom.web.chat") / "public" / "katex"
    styles = (folder / "katex.min.css").read_text()
    assert f'content:"{re.search(r"katex@([0-9.]+)", page)[1]}"' in styles
    assert all((folder / font).is_file() for font in re.findall(r"fonts/[\w-]+\.woff2", styles))
