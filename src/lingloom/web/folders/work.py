"""The workdirs in the work root. Nothing here adds a task, approves a command or accepts a change."""

import os
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import lll
from lingbase.errors import Refusal
from lingloom.errors import NotFound
from lingloom.records import Page
from lingloom.web.folders.attempts import describe_folder
from lingloom.web.folders.bounds import LISTED, Json, clip, clip_all, confine, is_inside
from lingloom.web.folders.graph import Graph, State, brief, state_of
from lll.layout import Layout, absolute
from lll.overview import read_mission
from lll.store.presence import any_runner_alive
from lll.store.queue_file import signature_of
from lll.store.rows import Row, attempts_allowed
from lll.texts import explain

_QUEUES_KEPT = 4
_COUNTS_KEPT = 1000
_TEXT_CHARS = 4000
_REPORTED = 100


class Selection(NamedTuple):
    """Which tasks a graph shows: a page of those that match, or those `around` one."""

    q: str
    state: State | None
    around: str
    limit: int
    offset: int


class WorkRoot:
    """Threads may share one. It keeps the queues that were last looked at, and reads only their changes."""

    def __init__(self, root: str) -> None:
        self.root = absolute(root)
        self._opened = lru_cache(_QUEUES_KEPT)(_open)
        self._graph_at = lru_cache(_QUEUES_KEPT)(self._read_graph)
        self._counts_at = lru_cache(_COUNTS_KEPT)(lambda *key: self._graph_at(*key).counts)

    def workdirs(self, text: str, limit: int, offset: int) -> Page[Json]:
        wanted = text.strip().casefold()
        found = [
            entry
            for entry in lll.list_workdirs(self.root, limit=0)["workdirs"]
            if wanted in entry["name"].casefold()
            and (not os.path.islink(entry["path"]) or is_inside(self.root, entry["path"]))
        ]
        return Page([self._listed(entry) for entry in found[offset : offset + limit]], len(found))

    def workdir(self, name: str, wanted: Selection) -> Json:
        workdir, graph = self._open_with_graph(name)
        if wanted.around:
            chosen, offset = graph.around(_row(graph, wanted.around)["id"], wanted.limit), 0
        else:
            chosen = graph.matching(wanted.q, wanted.state)
            offset = wanted.offset if wanted.offset < len(chosen) else max(0, len(chosen) - wanted.limit)
        about, warnings = _about(workdir)
        return about | {
            "name": clip(name),
            "has_runner": any_runner_alive(workdir.layout),
            "counts": graph.counts,
            "total": len(chosen),
            "offset": offset,
            "tasks": graph.nodes(chosen[offset : offset + wanted.limit]),
            "outline": graph.outline(chosen),
            "warnings": clip_all([*warnings, *workdir.queue.damage[:10]], 1000),
        }

    def task(self, name: str, task_id: str, attempt: str) -> Json:
        workdir, graph = self._open_with_graph(name)
        row = _row(graph, task_id)
        texts = ("goal", "status", "error", "executor", "team", "agent", "command", "verify_cmd")
        related = {"needs": graph.needs(task_id), "needed_by": graph.needed_by(task_id)}
        return {
            **brief(row),
            **{field: clip(row.get(field), _TEXT_CHARS) for field in texts},
            **{
                way: Page([brief(graph.rows[key]) for key in keys[:LISTED]], len(keys))
                for way, keys in related.items()
            },
            "acceptance": clip_all(row.get("acceptance") or (), 1000),
            "proposed": {
                clip(field): clip(value, _TEXT_CHARS)
                for field, value in islice((row.get("proposed") or {}).items(), LISTED)
            },
            "question": clip((row.get("question") or {}).get("text"), _TEXT_CHARS),
            "question_key": clip((row.get("question") or {}).get("key")),
            "to_accept": clip_all((row.get("to_accept") or {}).get("files") or ()),
            "waiting": clip(lll.waiting_reasons(workdir, [row]).get(task_id), 1000),
            "is_checked": bool(row.get("checked")),
            "attempts_used": row.get("attempts") or 0,
            "attempts_allowed": attempts_allowed(row),
            **describe_folder(self.root, workdir.layout, row, attempt),
        }

    def report(self, name: str) -> Json:
        found = lll.read_report(self._open_with_graph(name)[0], limit=_REPORTED)
        branches = [
            {key: clip(text, 1000) for key, text in place.items()} for place in found["branches"][:LISTED]
        ]
        return {"total": found["total"], "branches": branches, "tasks": list(map(_reported, found["tasks"]))}

    def to_change(self, name: str, task_id: str) -> lll.Workdir:
        """Open a workdir in which one task is to be changed. No file that this writes may be a link out."""
        workdir, graph = self._open_with_graph(name)
        folders = (workdir.layout.state, workdir.layout.task_folder(_row(graph, task_id)["id"]))
        confine(self.root, folders)
        for folder in filter(os.path.isdir, folders):
            confine(self.root, (os.path.join(folder, entry) for entry in os.listdir(folder)))
        return workdir

    def _listed(self, entry: Row) -> Json:
        """One workdir's damage must not hide the others."""
        listed = {"name": clip(entry["name"]), "updated_at": entry["mtime"], "counts": {}}
        try:
            layout = self._layout(entry["name"])
            return listed | {
                "objective": clip(read_mission(lll.Workdir(layout.root))["objective"]),
                "counts": self._counts_at(layout.root, layout.name, _version(layout)),
                "has_runner": any_runner_alive(layout),
            }
        except (Refusal, OSError) as error:
            return listed | {"problem": clip(explain(error))}

    def _layout(self, name: str) -> Layout:
        path = os.path.join(self.root, name)
        if name in ("", ".", "..") or name != os.path.basename(name) or not os.path.isdir(path):
            raise NotFound("workdir", name)
        confine(self.root, [path])
        layout = Layout(absolute(path))
        read = (layout.state, layout.mission, layout.queue, layout.journal, layout.locks, layout.pause)
        confine(self.root, (*read, layout.link, layout.validation))
        return layout

    def _open_with_graph(self, name: str) -> tuple[lll.Workdir, Graph]:
        layout = self._layout(name)
        return self._opened(layout.root, layout.name), self._graph_at(
            layout.root, layout.name, _version(layout)
        )

    def _read_graph(self, path: str, layout_name: str, version: object) -> Graph:
        with self._opened(path, layout_name).queue.reading() as rows:
            return Graph(dict(rows))


def _open(path: str, layout_name: str) -> lll.Workdir:
    """The layout's name is for the cache, since a Lite workdir may grow a queue."""
    return lll.Workdir(path, fold_on_read=False)  # a fold would write through any link


def _version(layout: Layout) -> object:
    return signature_of(layout.queue), signature_of(layout.journal)


def _reported(task: Row) -> Json:
    names = ("id", "title", "why", "question", "failed_in", "commit", "branch", "worktree")
    texts = {name: clip(task[name], 1000) for name in names}
    lists = {name: clip_all(task[name]) for name in ("paths", "protected", "to_accept")}
    return task | texts | lists | {"state": state_of(task).value}


def _row(graph: Graph, task_id: str) -> Row:
    if task_id not in graph.rows:
        raise NotFound("task", task_id)
    return graph.rows[task_id]


def _about(workdir: lll.Workdir) -> tuple[Json, list[str]]:
    """The facts from a workdir's other files, and what is wrong with those that cannot be read."""
    readers = {"objective": read_mission, "verdict": lll.read_validation, "thread_id": lll.read_link}
    facts, warnings = dict.fromkeys(readers, ""), []
    for fact, read in readers.items():
        try:
            facts[fact] = clip((read(workdir) or {}).get(fact), 1000)
        except (Refusal, OSError) as error:
            warnings.append(explain(error))
    return facts, warnings
