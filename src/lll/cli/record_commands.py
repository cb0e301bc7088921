"""Commands that write down what happened."""

from __future__ import annotations

import argparse
from typing import Any

import lll
from lll.cli.support import Call, Commands, Reply, add_command, add_group, json_object, json_or_text


def add_commands(commands: Commands) -> None:
    option = add_command(commands, "event", event).add_argument
    option("--event", required=True, metavar="NAME", help="such as note")
    option("--message", help="what happened")
    option("--task-id", help="the task that it concerns")
    option("--status", help="info (the default), ok, warning or error")
    option("--artifact", action="append", dest="artifacts", metavar="PATH", help="repeatable")
    option("--carrier", help="a label for what did it")
    option("--actor", metavar="NAME", help="who did it")

    option = add_command(commands, "checkpoint", checkpoint).add_argument
    option("--checkpoint", metavar="TEXT", help="what is safely done")
    option("--next-action", metavar="TEXT", help="what to do next")
    option("--status", help="default: active")
    option("--phase", help="default: working")
    option(
        "--running", type=_split, metavar="LIST", help="processes that are still running, separated by commas"
    )
    option("--resume-order", action="append", metavar="PATH", help="what to read first; repeatable")
    option("--data", type=json_object, metavar="JSON", help="more fields")

    option = add_command(
        add_group(commands, "audit", "Record faults, claims and sources."), "append", audit
    ).add_argument
    option("--stream", required=True, choices=("error", "trace"), help="the error report, or the trace")
    option("--message", help="what happened, or the notes of a trace row")
    option("--evidence", action="append", metavar="PATH", help="a path in the workdir or a URL; repeatable")
    option("--severity", help="of an error: info (the default), warning or error")
    option("--type", help="of a trace row: claim, source, change (the default) or validation")
    option("--item", help="what a trace row is about")
    option("--status", help="of a trace row: supported (the default), assumption, validated or superseded")
    option(
        "--field", action="append", type=_field, default=[], metavar="KEY=VALUE", help="any field; repeatable"
    )
    option("--data", type=json_object, default={}, metavar="JSON", help="more fields")

    validation = add_group(commands, "validation", "Show or set the verdict on the whole work.")
    add_command(validation, "show", show_validation)
    option = add_command(validation, "set", set_validation).add_argument
    option("--verdict", help="PASS, PASS_WITH_NOTES, FAIL or pending")
    option("--validator", metavar="NAME", help="who judged; it must be someone who did none of the work")
    option("--scope", help="what was judged")
    option("--summary", help="why")
    option("--evidence", action="append", metavar="PATH", help="a path in the workdir or a URL; repeatable")
    option("--data", type=json_object, metavar="JSON", help="more fields")

    option = add_command(commands, "handoff", handoff).add_argument
    option("--summary", "--message", metavar="TEXT", help="results, decisions and risks")
    option("--next-action", metavar="TEXT", help="what to do next")
    option("--status", help="default: handed_off")


def event(call: Call) -> Reply:
    """Add a row to the run log."""
    row = lll.log_event(call.workdir, **call.options())
    return Reply({"event": row}, f"logged {row['event']}")


def checkpoint(call: Call) -> Reply:
    """Record a safe point to resume from."""
    written = lll.write_checkpoint(call.workdir, **call.options())
    return Reply(written, written["recovery_state"])


def audit(call: Call) -> Reply:
    """Add a row to the error report or to the trace."""
    fields = call.args.data | dict(call.args.field) | call.options("severity", "type", "item", "status")
    written = lll.append_audit(call.workdir, call.args.stream, fields, **call.options("message", "evidence"))
    return Reply(written, written["path"])


def show_validation(call: Call) -> Reply:
    """Show the verdict."""
    validation = lll.read_validation(call.workdir)
    return Reply(
        {"validation": validation},
        "\n".join(f"{name}: {value}" for name, value in validation.items() if value),
    )


def set_validation(call: Call) -> Reply:
    """Record the verdict."""
    written = lll.set_validation(call.workdir, **call.options())
    return Reply(written, f"verdict: {written['validation']['verdict']}")


def handoff(call: Call) -> Reply:
    """Add the present state and your summary to the supervisor's handoff."""
    written = lll.write_handoff(call.workdir, **call.options())
    return Reply(written, written["handoff"])


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _field(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not KEY=VALUE")
    return key, json_or_text(value)
