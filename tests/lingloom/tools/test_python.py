import asyncio
import json
import sys
import threading
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from lingbase.limits import MAX_RECORD_BYTES
from lingloom import Refusal, ToolContext, tool
from lingloom.tools.base import CutOff
from lingloom.tools.toolbox import Toolbox
from tests.support.toolsets import opened


class Line(BaseModel):
    item: str
    count: int = Field(ge=1)


async def handed(function):
    toolbox = Toolbox([function])
    return await opened(toolbox, *toolbox.handed)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Makes a folder of modules, which are forgotten after the test."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def make(name, **files):
        (tmp_path / name).mkdir()
        for module, text in files.items():
            (tmp_path / name / f"{module}.py").write_text(f"from lingloom import tool\n{text}")
        return str(tmp_path / name)

    yield make
    for name, module in list(sys.modules.items()):
        if name.startswith("_lingloom_folder") or str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


async def test_the_signature_and_docstring_make_the_schema():
    @tool(read_only=True)
    async def quote(
        lines: list[Line],
        context: ToolContext,
        day: date,
        json: Annotated[Literal["a", "b"], Field(description="The form")] = "a",
    ) -> Line:
        """Price an order.

        Args:
            lines: What is wanted.
        """
        return Line(item=f"{lines[0].item} {day.year} {context.user} {json}", count=2)

    shop = await handed(quote)
    found = shop.tools["quote"]
    assert (found.description, found.reads) == ("Price an order.", True)
    properties = found.parameters["properties"]
    assert list(properties) == ["lines", "day", "json"]
    assert properties["lines"]["description"] == "What is wanted."
    assert properties["lines"]["items"]["properties"]["count"] == {"minimum": 1, "type": "integer"}
    assert properties["json"]["description"] == "The form"
    text = await shop.text("quote", lines=[{"item": "tea", "count": 1}], day="2030-01-02")
    assert json.loads(text) == {"item": "tea 2030 ann a", "count": 2}
    assert "'context' was unexpected" in shop.check("quote", lines=[], day="", context={"user": "bob"})
    assert "lines.0.count: 0 is less" in shop.check("quote", lines=[{"item": "tea", "count": 0}], day="")
    wrong = await shop.call("quote", lines=[], day="soon")
    assert wrong.is_error
    assert wrong.text.startswith("day: ")
    assert wrong.text.endswith("Nothing was done.")


async def test_a_plain_function_runs_off_the_loop_and_stays_callable():
    @tool
    def where() -> int:
        return threading.get_ident()

    assert where() == threading.get_ident()
    assert await (await handed(where)).text("where") != str(where())


async def test_a_method_is_a_tool():
    class Shop:
        stock = 3

        @tool
        def count(self, more: int):
            return self.stock + more

    assert await (await handed(Shop().count)).text("count", more=1) == "4"


@pytest.mark.parametrize("error", [ValueError("no A9"), TimeoutError("no A9"), SystemExit("no A9")])
async def test_a_function_s_error_is_its_result(error):
    @tool
    def fail():
        raise error

    assert await (await handed(fail)).call("fail") == (f"{type(error).__name__}: no A9", True)


async def test_a_function_whose_own_task_was_cancelled_has_only_failed():
    @tool
    async def fail(most: float = float("inf"), note: str = Field("none", description="Why")):
        assert (most, note) == (float("inf"), "none")
        raise asyncio.CancelledError

    assert await (await handed(fail)).call("fail") == ("CancelledError", True)


async def test_a_function_that_runs_past_its_time_is_cut_off_and_can_be_cancelled():
    release = threading.Event()

    @tool(timeout_seconds=0.05)
    def slow():
        release.wait(60)

    shop = await handed(slow)
    with pytest.raises(CutOff, match=r"slow gave no result in 0\.05 s"):
        await shop.call("slow")
    shop.change(timeout_seconds=60)
    call = asyncio.create_task(shop.call("slow"))
    await asyncio.sleep(0.01)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    release.set()


async def test_a_result_is_storable_and_within_the_limit():
    @tool
    async def big(count: int):
        return "\x00" + "字" * count

    shop = await handed(big)
    assert await shop.text("big", count=2_000_000) == "\ufffd" + "字" * 2_000_000
    text = await shop.text("big", count=6_000_000)
    assert MAX_RECORD_BYTES - 100 < len(text.encode()) <= MAX_RECORD_BYTES
    assert text.endswith("字\n[The result was cut here, at the limit of 16 MB.]")


def test_a_handed_function_brings_its_rules():
    note = tool(name="note", allow=True, idempotent=True, approver="user")(lambda: None)
    rules = {"kind": "python", "allow": ["note"], "idempotent": ["note"], "approver": "user"}
    assert Toolbox([note]).handed["note"].stored() == rules
    with pytest.raises(Refusal, match="Two functions are named note"):
        Toolbox([note, note])
    with pytest.raises(TypeError, match="Put @tool"):
        Toolbox([print])
    with pytest.raises(TypeError, match="readonly"):
        tool(readonly=True)(print)


async def test_a_function_that_no_schema_describes_is_refused():
    @tool
    def odd(lock: threading.Event): ...

    with pytest.raises(Refusal, match=r"odd cannot be described to a model: .*threading\.Event"):
        await handed(odd)


async def test_a_process_that_was_not_handed_the_function_says_so(toolbox):
    shop = await handed(tool(name="lookup")(lambda: None))
    with pytest.raises(Refusal, match=r"Loom\(tools=\[lookup\]\)"):
        await toolbox.prepare(shop.toolset, shop.tools["lookup"])


@pytest.mark.parametrize("module", ["shop_tools", "calendar"])
async def test_each_toolset_gets_the_module_of_its_own_folder(toolbox, folder, module):
    for name in ("one", "two"):
        files = {module: f"from beside_{name} import WORD\n@tool\ndef say(): return WORD"}
        place = folder(name, **files, **{f"beside_{name}": f"WORD = {name!r}"})
        shop = await opened(toolbox, name, kind="python", module=module, folder=place)
        assert await shop.text("say") == name
    assert hasattr(__import__("calendar"), "monthrange")


async def test_a_module_never_gets_another_toolset_s_file(toolbox, folder):
    files = {"shop_tools": "import beside\n@tool\ndef say(): ...", "beside": ""}
    await opened(toolbox, kind="python", module="shop_tools", folder=folder("one", **files))
    with pytest.raises(Refusal, match=r"it imports beside, and so would get the one in .*one"):
        await opened(toolbox, kind="python", module="shop_tools", folder=folder("two", **files))
    with pytest.raises(Refusal, match="only another toolset's folder has it"):
        await opened(toolbox, kind="python", module="shop_tools", folder=folder("empty"))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "finds no module shop_tools in "),
        ({"shop_tools": "import no_such_library"}, r"No module named 'no_such_library' \(.*py, line 2\)"),
        ({"shop_tools": "def ("}, "SyntaxError"),
        ({"shop_tools": "def plain(): ..."}, "no function that is marked with @tool"),
        (
            {"shop_tools": "@tool\ndef a(): ...\n@tool(name='a')\ndef b(): ..."},
            "two of its tools are named a",
        ),
        ({"shop_tools": "@tool(approver='user')\ndef a(): ..."}, 'Give the toolset approver = "user"'),
    ],
)
async def test_a_module_that_cannot_serve_is_refused_with_the_cause(toolbox, folder, files, cause):
    with pytest.raises(Refusal, match=cause):
        await opened(toolbox, kind="python", module="shop_tools", folder=folder("one", **files))
