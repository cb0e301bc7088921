"""What the chat assumes of Chainlit. It serves Chainlit's page, and answers that page's socket itself."""

import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(importlib.util.find_spec("chainlit").origin).parent

EVENTS_WE_SEND = (
    "action",
    "delete_message",
    "first_interaction",
    "new_message",
    "reload",
    "remove_action",
    "resume_thread",
    "resume_thread_error",
    "stream_start",
    "stream_token",
    "task_end",
    "task_start",
    "update_message",
)
EVENTS_WE_ANSWER = ("client_message", "connection_successful", "stop")
PATHS_WE_ANSWER = (
    "/auth/config",
    "/login",
    "/logout",
    "/project/action",
    "/project/settings",
    "/project/thread",
    "/project/threads",
    "/project/translations",
    "/set-session-cookie",
    "/user",
    "/ws/socket.io",
)

# Chainlit's settings belong to its process, so another one imports it.
PROBE = """
import inspect, json, pathlib, sys
from lingloom.web.chat.startup import import_chainlit
import_chainlit(pathlib.Path(sys.argv[1]))
from chainlit import server
from chainlit.config import config
from lingloom.web.chat import data_layer, pages
print(json.dumps({
    "page": pages._page(""),
    "features": config.features.model_dump(),
    "origins": config.project.allow_origins,
    "unwritten": sorted(data_layer.LogDataLayer.__abstractmethods__),
    "settings_parameters": list(inspect.signature(server.project_settings).parameters),
}))
"""


@pytest.fixture(scope="module")
def script():
    return "".join(
        path.read_text(encoding="utf-8") for path in PACKAGE.glob("frontend/dist/assets/index-*.js")
    )


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder, cwd = tmp_path_factory.mktemp("chainlit"), tmp_path_factory.mktemp("cwd")
    (cwd / ".env").write_text("CHAINLIT_COOKIE_SAMESITE=a value that Chainlit would refuse\n")
    done = subprocess.run([sys.executable, "-c", PROBE, folder], cwd=cwd, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout) | {"litter": [path.name for path in cwd.iterdir() if path.name != ".env"]}


def test_the_page_speaks_the_events_that_we_do(script):
    assert set(EVENTS_WE_SEND) <= set(re.findall(r"""\.on\(["'`](\w+)""", script))
    assert set(EVENTS_WE_ANSWER) <= set(re.findall(r"""\.emit\(["'`](\w+)""", script))


def test_the_page_calls_the_paths_that_we_answer(script):
    assert [path for path in PATHS_WE_ANSWER if not re.search(rf"""{path}["'`?]""", script)] == []


def test_importing_it_neither_reads_nor_writes_the_working_folder(imported):
    assert imported["litter"] == []


def test_it_takes_our_settings(imported):
    features = imported["features"]
    assert not any(features[name] for name in ("allow_thread_sharing", "edit_message", "unsafe_allow_html"))
    assert not any(features[name]["enabled"] for name in ("audio", "mcp"))
    assert imported["origins"] == []


def test_its_page_needs_no_other_host_and_no_inline_script(imported):
    assert 'src="/assets/index-' in imported["page"]
    runs_inline = '<script(?![^>]*src=| type="application/json")'
    assert re.findall(rf'(?:href|src)="(?:https?:)?//[^"]*|{runs_inline}', imported["page"]) == []


def test_our_data_layer_is_whole_and_its_settings_route_takes_what_we_pass(imported):
    assert imported["unwritten"] == []
    assert imported["settings_parameters"] == ["current_user", "language", "chat_profile"]


def test_each_translation_has_the_texts_that_we_change():
    translations = [json.loads(path.read_bytes()) for path in PACKAGE.glob("translations/*.json")]
    assert (PACKAGE / "translations" / "zh-CN.json").exists()
    for texts in translations:
        assert {"title", "form", "errors"} <= set(texts["auth"]["login"])
        assert set(texts["chat"]["messages"]["status"]) == {"using", "used"}
