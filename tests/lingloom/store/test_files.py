import pytest
from sqlalchemy import func, select

from lingloom import Refusal
from lingloom.documents.base import Piece
from lingloom.store import conversations, documents, files
from lingloom.store.schema import knowledge as tables


def attach(connection, conversation, name, data):
    conversation_id = conversations.get(connection, conversation).id
    digest = files.add(connection, data)
    files.attach(connection, conversation_id, digest)
    base_id = documents.private_base(connection, conversation_id)
    pieces = [Piece(1, "", data[:100].decode())]
    return conversation_id, digest, documents.add(connection, base_id, name, digest, pieces)


def rows(connection):
    counted = (tables.files, tables.file_parts, tables.knowledge_bases, tables.documents, tables.passages)
    return [connection.scalar(select(func.count()).select_from(table)) for table in counted]


@pytest.mark.parametrize("size", [0, 1, files.PART_BYTES, 2 * files.PART_BYTES + 1])
async def test_a_file_comes_back_as_it_was(loom, size):
    data = (bytes(range(256)) * 3000)[:size]
    digest = await loom.database.write(files.add, data)
    assert await loom.database.read(files.read, digest) == data


async def test_a_file_goes_with_the_last_conversation_that_has_it(loom):
    for name in "ab":
        await loom.ask("solo", "Hi", conversation=name)
        _, digest, _ = await loom.database.write(attach, name, "notes.txt", b"ferries")
    assert await loom.database.read(rows) == [1, 1, 2, 2, 2]
    await loom.delete("a")
    assert await loom.database.read(files.read, digest) == b"ferries"
    await loom.delete("b")
    assert await loom.database.read(rows) == [0, 0, 0, 0, 0]
    with pytest.raises(Refusal, match="no file"):
        await loom.database.read(files.read, digest)
