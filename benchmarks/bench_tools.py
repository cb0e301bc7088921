"""The time of a turn with five tool calls, beside the peers."""

from benchmarks import report, rounds
from benchmarks.bench_turns import sqlite_file
from benchmarks.peers import AS_A_SERVER, OURS
from benchmarks.tool_peers import DURABLE, ENGINES, STORING_NOTHING
from benchmarks.workload import model_server

GROUPS = {"the best durable peer": DURABLE, "the best that stores nothing": STORING_NOTHING}


def tool_turns(setting: str) -> dict[tuple[str, str, str], float]:
    with model_server() as model_url, rounds.on_databases(ENGINES, sqlite_file, model_url) as started:
        columns = {"ms a turn": rounds.first_turn_times(started)}
    return rounds.compare(f"Five tool calls and an answer. {setting}", columns, GROUPS)


def targets() -> None:
    ratios = tool_turns("SQLite, model over HTTP")
    for ours in (OURS, AS_A_SERVER):
        for group, times in zip(GROUPS, (3, 2), strict=True):
            report.target(
                f"tool turn, {ours}: times {group}", ratios[ours, group, "ms a turn"], at_least=times
            )
