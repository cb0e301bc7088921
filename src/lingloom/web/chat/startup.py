"""Importing Chainlit, which reads the environment and writes files as it loads."""

import logging
import os
import sys
from importlib import import_module
from pathlib import Path

from lingbase.files import make_folder, replace_file

_CONFIG = Path(__file__).with_name("chainlit.toml")
# Chainlit takes the first six for sections of its settings, and loads a bot for each of the others.
_MISREAD = ("code", "features", "project", "root", "run", "ui", "slack_bot_token", "teams_app_id")


def import_chainlit(folder: Path) -> None:
    """Its files go in `folder`, and nothing in the working directory is read."""
    if "chainlit.server" in sys.modules:
        return
    make_folder(folder / ".chainlit")
    replace_file(folder / ".chainlit" / "config.toml", _CONFIG.read_bytes(), sync=False)
    logging.getLogger("chainlit").setLevel(logging.ERROR)  # it warns of every language that it lacks
    os.environ.update(CHAINLIT_APP_ROOT=str(folder), CHAINLIT_ENV_FILE=os.devnull)
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.lower() in _MISREAD}
    try:
        import_module("chainlit.server")
    finally:
        os.environ.update(hidden)
    # Its copies of the translations are never refreshed, and a crash can leave one half written.
    config = vars(sys.modules["chainlit.config"])
    config["config_translation_dir"] = config["TRANSLATIONS_DIR"]
