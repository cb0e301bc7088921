import json

import pytest

from lingloom.cli import main
from tests.support.openai_service import error, vector


@pytest.fixture
def run(used_home, capsys):
    def run(*args):
        main([*map(str, args), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


def test_a_base_gets_the_vectors_that_it_lacks_and_is_deleted(run, teams_toml, service, tmp_path):
    embedder = '\n[knowledge.course]\nembedder = { connection = "main", model = "small" }\n'
    teams_toml.write_text(teams_toml.read_text() + embedder)
    (notes := tmp_path / "notes.txt").write_text("The ferry leaves at nine.")
    assert run("apply", teams_toml)["ok"]
    service.embed = lambda request: error(400, "Not today")
    assert "Not today" in run("knowledge", "add", "course", notes)["embedding_error"]

    service.embed = lambda request: [vector(text, request.model, 256) for text in request.texts]
    assert [run("knowledge", "embed", "course")["embedded"] for _ in range(2)] == [1, 0]

    assert run("knowledge", "delete", "course")["deleted"] == "course"
    assert "not_found" in run("knowledge", "search", "course", "ferry")["error"]["code"]
