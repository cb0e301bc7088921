"""Images and documents that come with a message."""

import base64
import io

import pytest
from PIL import Image

from lingloom import Attachment, Refusal, TurnFailed
from lingloom.records import Caller
from tests.support.openai_service import error
from tests.support.teams import change_team

pytestmark = pytest.mark.databases("sqlite")

NOTE = Attachment("note.txt", b"The ferry leaves at nine.")


def photo(width=40, height=20):
    saved = io.BytesIO()
    Image.new("RGB", (width, height), "red").save(saved, "PNG")
    return Attachment("hw.png", saved.getvalue())


def images(request):
    parts = [part for m in request.messages if isinstance(m["content"], list) for part in m["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size for url in urls]


@pytest.fixture
async def uploads(loom, service):
    service.script = lambda request: "At nine [1]."
    for team in ("solo", "panel"):
        await change_team(loom, team, uploads=True)
    return loom


@pytest.mark.databases("sqlite", "postgresql")
async def test_files_reach_every_agent_and_later_turns_and_go_with_their_conversation(uploads, service):
    first = await uploads.ask("panel", "When?", conversation="c", attachments=[photo(), NOTE])
    await uploads.ask("panel", "Say it again.", conversation="c")
    assert len(service.requests) == 8
    for request in service.requests:
        assert images(request) == [(40, 20)]
        assert "The ferry leaves at nine." in str(request.messages)
    assert [(c.number, c.document) for c in first.citations] == [(1, "note.txt")]
    assert first == await uploads.turn("c", 1)
    assert (await uploads.attachment("c", 1, 1))[:2] == NOTE[:2]
    await uploads.delete("c")
    with uploads.database.transaction(writes=False) as db:
        for table in ("files", "file_parts", "passages", "knowledge_bases"):
            assert not db.exec_driver_sql(f"SELECT * FROM {table}").all()


async def test_a_long_document_is_searched_in_its_own_conversation_alone(uploads, service):
    chapters = [f"# Part {n}\n" + f"Filler sentence number {n} goes here. " * 50 for n in range(60)]
    chapters[40] = "# Ferries\nThe ferry leaves at nine."
    book = Attachment("book.md", "\n\n".join(chapters).encode())
    await uploads.ask("solo", "Summarise this.", conversation="c", attachments=[book])
    assert "Filler sentence number 0" in service.requests[-1].last
    await uploads.ask("solo", "When does the ferry leave?", conversation="c")
    assert "leaves at nine" in service.requests[-1].last
    assert len(service.requests[-1].last) < len(book.data) / 4
    await uploads.ask("solo", "When does the ferry leave?", conversation="other")
    assert service.requests[-1].last == "When does the ferry leave?"


async def test_each_long_document_of_a_conversation_is_searched_and_none_of_another(uploads, service):
    filler = "# Part\n" + "A filler sentence goes here. " * 3000 + "\n\n"
    facts = [("a", "The ferry leaves at nine."), ("a", "渡轮九点出发"), ("b", "No ferry today.")]
    for conversation, fact in facts:
        notes = Attachment("notes.txt", f"{filler}# Last\n{fact}".encode())
        await uploads.ask("solo", "Keep this.", conversation=conversation, attachments=[notes])
    await uploads.ask("solo", "When is the ferry? 渡轮几点开？", conversation="a")
    sent = service.requests[-1].last
    assert [fact in sent for fact in ("at nine", "九点出发", "No ferry")] == [True, True, False]


async def test_a_file_alone_is_a_message_and_a_large_photo_is_scaled_down(uploads, service, tmp_path):
    (tmp_path / "hw.png").write_bytes(photo(6000, 3000).data)
    turn = await uploads.ask("solo", "", attachments=[tmp_path / "hw.png"])
    ((width, height),) = images(service.requests[-1])
    assert (turn.input, width < 3000, width / height) == ("hw.png", True, 2)


async def test_only_the_owner_fetches_an_attachment(uploads):
    for name in ("ann", "bob"):
        await uploads.accounts.add_user(name, "a long password")
    await uploads.ask("solo", "When?", conversation="c", attachments=[NOTE], caller=Caller(user="ann"))
    assert (await uploads.document("c", 1, 1, caller=Caller(user="ann"))).data == NOTE.data
    for fetch in (uploads.attachment("c", 1, 0, caller=Caller(user="bob")), uploads.attachment("c", 1, 1)):
        with pytest.raises(Refusal, match="There is no"):
            await fetch


@pytest.mark.parametrize(
    ("team", "attachments", "code"),
    [
        ("desk", [NOTE], "uploads_off"),
        ("solo", [NOTE] * 11, "too_many_attachments"),
        ("solo", [Attachment("big.txt", bytes(21 * 2**20))], "too_large"),
        ("solo", [NOTE, Attachment("hw.pdf", b"not a PDF")], "unreadable"),
        ("solo", ["/dev/null"], "unreadable"),
    ],
)
async def test_a_message_with_a_file_that_cannot_be_used_is_refused_whole(uploads, team, attachments, code):
    with pytest.raises(Refusal) as refusal:
        await uploads.ask(team, "Look.", attachments=attachments)
    assert (refusal.value.code, (await uploads.conversations()).total) == (code, 0)


async def test_a_model_without_vision_says_so_and_the_conversation_goes_on(uploads, service):
    service.script = lambda request: error(400, "unknown variant `image_url`") if images(request) else "Hi."
    with pytest.raises(TurnFailed, match="cannot look at images"):
        await uploads.ask("solo", "Look.", conversation="c", attachments=[photo()])
    assert (await uploads.ask("solo", "Hello?", conversation="c")).text == "Hi."
