import io
import os
import signal

import pypdfium2
import pytest
from PIL import Image

from lingloom import Loom, Refusal, Upload
from tests.support.command import lingloom_json, started
from tests.support.files import pdf, saved
from tests.support.waiting import eventually

both = pytest.mark.databases("sqlite", "postgresql")


@pytest.fixture
async def knowledge(home):
    async with Loom() as loom:
        yield loom.knowledge


@pytest.fixture
def notes(tmp_path):
    (folder := tmp_path / "notes").joinpath("week 2").mkdir(parents=True)
    (folder / "ferry.md").write_text("# Ferries\n\nThe ferry leaves at nine.\n")
    (folder / "week 2" / "考试.txt").write_text("期末考试在六月举行。", "utf-8")
    return folder


async def found(knowledge, text):
    return [passage.document for passage in await knowledge.search("course", text)]


@both
async def test_adding_a_folder_again_takes_only_what_changed(knowledge, notes):
    assert (await knowledge.add("course", notes)).added == ["ferry.md", "week 2/考试.txt"]
    (notes / "ferry.md").write_text("# Ferries\n\nThe ferry leaves at noon.\n")
    (notes / "bus.txt").write_text("The bus is late.")
    again = await knowledge.add("course", notes)
    assert (again.added, again.replaced) == (["bus.txt", "ferry.md"], ["ferry.md"])
    assert again.unchanged == ["week 2/考试.txt"]
    assert (await found(knowledge, "nine"), await found(knowledge, "noon")) == ([], ["ferry.md"])


async def test_a_document_whose_file_has_gone_stays_until_it_is_pruned(knowledge, notes):
    await knowledge.add("course", notes, Upload("bus.txt", b"The bus is late."))
    (notes / "ferry.md").unlink()
    assert (await knowledge.add("course", notes)).missing == await found(knowledge, "ferry") == ["ferry.md"]
    assert (await knowledge.add("course", notes, prune=True)).removed == ["ferry.md"]
    assert await found(knowledge, "ferry bus") == ["bus.txt"]


async def test_bad_files_are_skipped_with_the_reason_and_the_rest_is_added(knowledge, notes):
    await knowledge.add("course", notes)
    (notes / "ferry.md").write_bytes(b"")
    for name, data in {"scan.pdf": pdf(""), "a.exe": b"MZ", ".DS_Store": b"", "~$a.docx": b""}.items():
        (notes / name).write_bytes(data)
    os.mkfifo(notes / "pipe.txt")
    (notes / "loop").symlink_to(notes)
    (notes / "gone.txt").symlink_to(notes / "nowhere")
    result = await knowledge.add("course", notes, Upload("a\nb.txt", b"x"), Upload("bus.TXT", b"The bus"))
    reasons = {
        "a\nb.txt": "one line",
        "a.exe": "type is unknown",
        "ferry.md": "earlier version stays",
        "gone.txt": "cannot be opened",
        "loop": "link to a folder",
        "pipe.txt": "pipe",
        "scan.pdf": "no text found",
    }
    assert [skipped.document for skipped in result.skipped] == list(reasons)
    assert all(reasons[document] in reason for document, reason in result.skipped)
    assert result.added == ["bus.TXT"]
    assert await found(knowledge, "nine") == ["ferry.md"]


async def test_the_scanned_pages_of_a_pdf_are_named(knowledge):
    mixed = pypdfium2.PdfDocument(pdf([(12, "The ferry leaves at nine.")], []))
    mixed.import_pages(pypdfium2.PdfDocument(saved(Image.new("L", (600, 800)), "PDF")), [0, 0])
    mixed.save(data := io.BytesIO())
    result = await knowledge.add("course", Upload("mixed.pdf", data.getvalue()), Upload("a.txt", b"Whole."))
    (reported,) = result.to_json()["incomplete"]
    assert (result.added, reported["document"]) == (["a.txt", "mixed.pdf"], "mixed.pdf")
    text, note = (passage.text for passage in await knowledge.passages("course", "mixed.pdf"))
    assert text == "The ferry leaves at nine."
    assert all("pictures" in said and "left out: 3, 4." in said for said in (note, reported["reason"]))


async def test_a_file_of_another_folder_does_not_replace_one_of_the_same_name(knowledge, notes, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "ferry.md").write_text("The ferry has sunk.")
    for given in ((notes, other), (other,)):
        (skipped,) = (await knowledge.add("course", *given)).skipped
        assert "has the same name" in skipped.reason
    assert await found(knowledge, "sunk") == []
    assert (await knowledge.add("course", other / "ferry.md")).replaced == ["ferry.md"]


@pytest.mark.parametrize("path", ["nowhere", ""])
async def test_a_path_that_leads_nowhere_adds_nothing(knowledge, notes, path):
    with pytest.raises(Refusal, match="no file or folder"):
        await knowledge.add("course", notes, path)
    assert await knowledge.bases() == []


@both
async def test_uploads_are_listed_with_their_passages_and_removed_with_their_text(knowledge):
    data, steps = b"# One\n\nFerries\n\n# Two\n\nBuses", []
    await knowledge.add("course", Upload("a.md", data), Upload("b.txt", b"Trams"), on_progress=steps.append)
    assert [(step.stage, step.done, step.total) for step in steps] == [("reading", 1, 2), ("reading", 2, 2)]
    page = await knowledge.documents("course", limit=1)
    assert [(d.document, d.state, d.passages, d.size) for d in page.items] == [
        ("a.md", "ready", 2, len(data))
    ]
    assert page.total == 2
    assert [d.document for d in (await knowledge.documents("course", text="B.")).items] == ["b.txt"]
    passages = await knowledge.passages("course", "a.md")
    assert [(p.heading, p.text) for p in passages] == [("One", "Ferries"), ("Two", "Buses")]
    assert await knowledge.file("course", "a.md") == data
    with pytest.raises(Refusal, match=r"c\.md"):
        await knowledge.remove("course", "a.md", "c.md")
    assert await found(knowledge, "ferries") == ["a.md"]
    await knowledge.remove("course", "a.md")
    assert await found(knowledge, "ferries trams") == ["b.txt"]
    assert [(base.documents, base.passages) for base in await knowledge.bases()] == [(1, 1)]
    await knowledge.delete("course")
    with pytest.raises(Refusal, match="course"):
        await found(knowledge, "trams")


async def test_a_killed_addition_leaves_whole_documents_and_goes_on(knowledge, tmp_path):
    (folder := tmp_path / "many").mkdir()
    for number in range(400):
        (folder / f"{number}.md").write_text("".join(f"# Part {n}\n\nword{number}\n\n" for n in range(20)))

    async def has_begun():
        return any(base.documents for base in await knowledge.bases())

    with started("knowledge", "add", "course", folder) as process:
        await eventually(has_begun)
        process.send_signal(signal.SIGKILL)
        process.wait()
    left = (await knowledge.documents("course")).items
    assert {document.passages for document in left} == {20}
    assert left[0].document in await found(knowledge, f"word{left[0].document.removesuffix('.md')}")
    again = await knowledge.add("course", folder)
    assert again.unchanged == sorted(document.document for document in left)
    assert (await knowledge.base("course")).passages == 8000


def test_the_commands_reply_with_their_keys(home, notes):
    (notes / "a.exe").write_bytes(b"MZ")
    added = lingloom_json("knowledge", "add", "course", notes)
    assert (added["added"], added["unchanged"]) == (["ferry.md", "week 2/考试.txt"], [])
    assert [(set(each), each["document"]) for each in added["skipped"]] == [({"document", "reason"}, "a.exe")]
    (passage,) = lingloom_json("knowledge", "search", "course", "When do ferries leave?")["passages"]
    expected = {
        "document": "ferry.md",
        "page": None,
        "heading": "Ferries",
        "text": "The ferry leaves at nine.",
    }
    assert passage.items() >= expected.items()
    assert passage["score"] > 0
    assert lingloom_json("knowledge", "remove", "course", "ferry.md")["removed"] == ["ferry.md"]
    assert [d["document"] for d in lingloom_json("knowledge", "list", "course")["documents"]] == added[
        "added"
    ][1:]
