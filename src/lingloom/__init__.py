"""Teams of AI agents whose work survives a crash."""

from importlib import import_module
from typing import TYPE_CHECKING

from lingbase import __version__ as __version__
from lingbase.errors import Refusal as Refusal

if TYPE_CHECKING:
    from lingloom.blocking import ask as ask
    from lingloom.catalog.definitions import Agent as Agent
    from lingloom.catalog.definitions import Connection as Connection
    from lingloom.catalog.definitions import Node as Node
    from lingloom.catalog.definitions import Team as Team
    from lingloom.catalog.definitions import Toolset as Toolset
    from lingloom.errors import TurnFailed as TurnFailed
    from lingloom.knowledge.sources import Upload as Upload
    from lingloom.loom import Loom as Loom
    from lingloom.messages import Attachment as Attachment
    from lingloom.records import Approval as Approval
    from lingloom.records import Citation as Citation
    from lingloom.records import Event as Event
    from lingloom.records import Passage as Passage
    from lingloom.records import Turn as Turn
    from lingloom.settings import Settings as Settings
    from lingloom.steps import Step as Step
    from lingloom.tools.base import ToolContext as ToolContext
    from lingloom.tools.decorator import tool as tool

_MODULES = {
    "blocking": "ask",
    "catalog.definitions": "Agent Connection Node Team Toolset",
    "errors": "TurnFailed",
    "knowledge.sources": "Upload",
    "loom": "Loom",
    "messages": "Attachment",
    "records": "Approval Citation Event Passage Turn",
    "settings": "Settings",
    "steps": "Step",
    "tools.base": "ToolContext",
    "tools.decorator": "tool",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted([*_HOMES, "Refusal", "__version__"])


def __getattr__(name: str) -> object:
    # Imported on first use, so that `lingloom --help` does not pay for the database layer.
    if name not in _HOMES:
        raise AttributeError(f"module 'lingloom' has no attribute {name!r}")
    return getattr(import_module(f"lingloom.{_HOMES[name]}"), name)
