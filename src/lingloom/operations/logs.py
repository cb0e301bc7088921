"""The log of a server or worker: a line for each record on standard error, with the ids of its turn."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from lingbase.errors import Refusal
from lingbase.replies import printable
from lingloom.engine.observer import running_claim
from lingloom.operations.exporters import start_telemetry
from lingloom.settings import Settings

LEVELS = ("debug", "info", "warning", "error")

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value!r}" for name, value in _fields(record).items())
        when = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return printable(f"{when} {record.levelname.lower():7} {record.message}{fields}").replace("\n", "\\n")


def configure_logging(settings: Settings) -> None:
    """Take over this process's log, and start OpenTelemetry if an exporter is configured."""
    formats = {"json": JsonFormatter, "text": TextFormatter}
    form = _choice(settings, "LINGLOOM_LOG_FORMAT", tuple(formats), "text" if sys.stderr.isatty() else "json")
    level = _choice(settings, "LINGLOOM_LOG_LEVEL", LEVELS, "info").upper()
    handler = logging.StreamHandler()
    handler.setFormatter(formats[form]())
    # Libraries stay at warnings: their debug records quote requests, tokens included.
    logging.basicConfig(handlers=[handler], level="ERROR" if level == "ERROR" else "WARNING", force=True)
    logging.getLogger("lingloom").setLevel(level)
    logging.captureWarnings(True)
    start_telemetry(settings)


def _choice(settings: Settings, variable: str, choices: tuple[str, ...], default: str) -> str:
    value = (settings.variable(variable) or default).strip().lower()
    if value not in choices:
        raise Refusal("invalid_setting", f"{variable} is {value[:100]!r}. Choose: {', '.join(choices)}.")
    return value


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = {}
    if claim := running_claim.get():
        conversation, row = claim.conversation, claim.row
        fields = {"turn_id": row.id, "conversation": conversation.name, "turn": row.number}
        fields |= {"team": conversation.team, "user": conversation.user_name}
    extra = vars(record).items()
    return fields | {name: value for name, value in extra if name not in _BUILT_IN and value is not None}
