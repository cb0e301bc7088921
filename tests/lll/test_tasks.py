import json

import pytest

import lll
from lingbase.errors import Refusal


def test_a_new_task_has_its_folder_and_the_workdirs_defaults(bare):
    bare("init", "--verify", "test -f done", "--lease-ttl", "90")
    task = bare("task add", "--title", "数书", "--goal", "Count")["task"]
    assert (task["id"], task["out"]) == ("T001", "internal/agents/T001/")
    assert (task["verify_cmd"], task["lease_ttl_seconds"]) == ("test -f done", 90)
    assert bare.rows("tasks.jsonl") == [task]
    names = {path.name for path in bare.folder().iterdir()}
    assert names == {"task.md", "status.json", "log.txt", "handoff.md", "artifacts"}


def test_the_old_aliases_work(loop):
    words = ("--id", "a", "--title", "t", "--goal", "g", "--carrier", "agent_cli")
    assert loop.run("add-task", loop.root, *words) == (0, "added a -> internal/agents/a/\n")
    assert loop.run("set-status", loop.root, "a", "done") == (0, "a -> done\n")
    assert loop("task list")["tasks"] == []
    assert loop("task list", "--all")["tasks"][0]["carrier"] == "agent_cli"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--id", "../up"], "id is '../up'"),
        (["--id", ".."], "id is '..'"),
        (["--id", "T001"], "already a task T001"),
        (["--out", "../elsewhere"], "must be internal/agents/T002/"),
        (["--preset", "Code-Loop"], "needs a check"),
        (["--executor", "agent"], "needs a command"),
        (["--delivery", "merge"], "needs a worktree"),
        (["--repo", ".", "--no-worktree", "--delivery", "local-commit"], "needs a worktree"),
        (["--max-attempts", "0"], "max_attempts is 0"),
        (["--timeout", "0"], "timeout_seconds is 0"),
        (["--command", "x" * 100_001], "Put a long command in a script"),
        (["--goal", "x" * 1_000_001], "1,000,000 characters"),
        (["--title", " "], "no title"),
        (["--id", "me", "--depends-on", "me"], "cycle"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_task_is_refused_with_its_cause(loop, options, cause):
    loop.add()
    assert cause in loop.refusal("task add", "--title", "t", "--goal", "g", *options)["message"]
    assert list(loop.tasks()) == ["T001"]


def test_values_just_under_the_limits_run(loop):
    loop.add(": " + "x" * 99_998, "--goal", "中" * 1_000_000)
    assert loop("run once")["status"] == "succeeded"


def test_an_import_is_all_or_nothing(loop, tmp_path):
    source = tmp_path / "tasks.jsonl"
    good = '{"title": "a", "goal": "b"}\n'
    for bad in ('{"title": "no goal"}', "{oops", '{"title": "a", "goal": "b", "id": "x", "out": "/"}'):
        source.write_text(good + bad)
        assert f"{source} line 2" in loop.refusal("task import", source)["message"]
        assert loop.tasks() == {}
    assert list((loop.state / "agents").iterdir()) == []


def test_an_import_reads_rows_as_people_type_them(loop, tmp_path):
    rows = [
        {"Title": "a", "GOAL": "b", "depends-on": "T001, 7", "priority": "20", "verify": "true", "Mine": 1},
        {"id": "T001", "title": "c", "goal": "d", "status": "Running", "claim_id": "x:1", "checked": True},
        {"id": 7, "title": "e", "goal": "f", "priority": "", "acceptance": "one thing"},
    ]
    source = tmp_path / "tasks.jsonl"
    source.write_bytes(("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows))).encode())
    assert loop("task import", source)["imported"] == ["T002", "T001", "7"]
    tasks = loop.tasks()
    expected = {"depends_on": ["T001", "7"], "priority": 20, "verify_cmd": "true", "Mine": 1}
    assert tasks["T002"].items() >= expected.items()
    assert (tasks["T001"]["status"], tasks["T001"]["claim_id"], tasks["T001"].get("checked")) == (
        "pending",
        None,
        None,
    )
    assert tasks["7"]["acceptance"] == ["one thing"]


def test_the_check_decides_success_for_set_status_too(loop):
    loop.add(None, "--verify", "cat out.csv")
    error = loop.refusal("task set-status", "T001", "done")
    assert (error["code"], loop.statuses()) == ("check_failed", ["pending"])
    assert "out.csv" in error["message"]
    (loop.folder() / "out.csv").touch()
    assert loop("task set-status", "T001", "done")["task"]["checked"] is True


def test_retry_gives_a_fresh_set_of_attempts(loop):
    loop.add('test "$LLL_ATTEMPT" = 4')
    assert loop("run drain", code=1)["failed"] == ["T001"]
    assert loop("task retry", "--failed")["retried"] == ["T001"]
    assert loop("run drain")["counts"] == {"failed_retryable": 1, "succeeded": 1}
    assert loop.tasks()["T001"]["error"] is None
    assert loop.refusal("task retry", "T001")["code"] == "not_retryable"


def test_a_mistyped_id_or_status_gets_a_suggestion(loop):
    loop.add()
    assert "'T001'" in loop.refusal("task set-status", "T01", "done")["message"]
    assert "'cancelled'" in loop.refusal("task set-status", "T001", "canceled")["message"]


def test_a_proposed_task_can_neither_run_nor_finish_until_approved(loop):
    proposed = {"command": "touch ran", "verify_cmd": "test -f ran"}
    loop.add_many([{"preset": "code-loop", "command": "touch other", "proposed": proposed}])
    assert "approve" in loop("run drain")["waiting"]["T001"]
    assert loop("task claim", "--owner", "a")["claimed"] is False
    assert loop.refusal("task claim", "--owner", "a", "--id", "T001")["code"] == "not_claimable"
    assert loop.refusal("task set-status", "T001", "done", "--force")["code"] == "not_approved"
    for only_showing in ([], ["--all", "--dry-run"]):
        shown = loop("task approve", *only_showing)
        assert (shown["approved"], shown["proposals"][0]["proposed"]) == ([], proposed)

    assert '"touch ran"' in loop.run("task", "approve", loop.root, "T001")[1]
    assert loop("run once")["result"]["checked"] is True
    assert not (loop.folder() / "other").exists()


@pytest.mark.parametrize("option", ["--dry-run", "--all"])
def test_approval_shows_the_check_that_each_task_will_have(loop, option):
    loop("init", "--force", "--verify", "make test")
    loop.add_many([{"proposed": {"agent": "codex"}}, {"proposed": {"command": "ls", "verify_cmd": "own"}}])
    lines = loop.run("task", "approve", loop.root, option)[1].splitlines()
    assert [x for x in lines if "verify_cmd" in x] == ['  verify_cmd: "make test"', '  verify_cmd: "own"']


def test_a_refused_change_leaves_an_open_workdir_as_it_was(loop):
    workdir = lll.Workdir(loop.root)
    with pytest.raises(Refusal, match="already a task"):
        lll.add_tasks(workdir, [{"id": "a", "title": "t", "goal": "g"}] * 2)
    assert lll.list_tasks(workdir) == []
    loop.add()
    assert lll.add_task(workdir, title="t", goal="g")["id"] == "T002"


def test_a_deep_chain_is_imported_explained_and_validated(loop):
    depth = 2500
    chain = [{"id": f"c{number}", "depends_on": [f"c{number + 1}"]} for number in range(depth)]
    loop.add_many([*chain, {"id": f"c{depth}", "command": "true"}])
    assert loop("run once")["task_id"] == f"c{depth}"
    assert loop("status", "--compact")["waiting"]["c0"] == "waits for c1 (pending)"
    assert len(loop("resume")["brief"]) < 2000
    loop.edit(lambda rows: rows[-1].update(depends_on=["c0"]))
    assert "cycle: c0, c1" in loop.refusal("validate")["message"]


def test_an_import_names_fields_without_effect_and_finishes_no_proposal(loop, tmp_path):
    (source := tmp_path / "rows").write_text(
        '{"title": "T", "goal": "G", "Verify": "true", "check": "false"}'
    )
    assert "no effect: check." in loop("task import", source)["warnings"][0]
    source.write_text('{"title": "T", "goal": "G", "status": "done", "proposed": {"verify_cmd": "false"}}')
    assert loop.refusal("task import", source)["code"] == "not_approved"


def test_the_end_of_a_huge_import_gets_its_folders_when_they_are_needed(loop, monkeypatch):
    for module in ("store.folders", "validating"):
        monkeypatch.setattr(f"lll.{module}.FOLDERS_AT_ONCE", 2)
    ids = loop.add_many([{"command": "test -s task.md"}] * 3 + [{"status": "failed"}])
    assert [loop.folder(task_id).exists() for task_id in ids] == [True, True, False, True]
    loop("validate")
    assert loop("run drain")["counts"] == {"succeeded": 3}
    (loop.folder("T003") / "task.md").unlink()
    assert "T003 lacks task.md" in loop.refusal("validate")["message"]


def test_a_long_list_is_whole_and_cannot_steer_a_terminal(loop):
    rows = [{"title": f"Shelf {number}", "mine": 1} for number in range(650)]
    rows[100] |= {"mine": True, "acceptance": ["Its own"]}
    rows[250]["title"], rows[450]["title"] = "书\u202e", "\x7f\x1b"
    loop.add_many(rows)
    printed = loop.run("status", loop.root, "--json")[1]
    assert printed.rstrip().isprintable()
    assert repr(list(loop.tasks().values())) == repr(loop.rows("tasks.jsonl"))


@pytest.mark.parametrize("others", [0, 20])
def test_a_cycle_through_older_tasks_is_refused(loop, others):
    loop.add_many([{"id": "a", "depends_on": ["c"]}, {"id": "b", "depends_on": ["a"]}])
    tasks = [{"title": "t", "goal": "g", **row} for row in [*[{}] * others, {"id": "c", "depends_on": ["b"]}]]
    with pytest.raises(Refusal, match="cycle: c, b, a"):
        lll.add_tasks(lll.Workdir(loop.root), tasks)


@pytest.mark.parametrize("others", [0, 20])
def test_a_task_that_could_never_run_for_a_typed_cycle_is_refused(loop, others):
    loop.add_many([{"id": "a"}, {"id": "b", "depends_on": ["a"]}])
    loop.edit(lambda rows: rows[0].update(depends_on=["b"]))
    tasks = [{"title": "t", "goal": "g", **row} for row in [*[{}] * others, {"depends_on": ["b"]}]]
    with pytest.raises(Refusal, match="cycle: b, a"):
        lll.add_tasks(lll.Workdir(loop.root), tasks)
    assert loop.add() == "T001"


def test_edit_changes_only_what_is_given_under_the_rules_for_a_new_task(loop, tmp_path):
    loop.add("false", "--verify", "false", "--acceptance", "Old")
    loop.add("true", "--depends-on", "T001")
    loop("run drain", code=1)
    task = loop("task edit", "T001", "--command", "true", "--verify", "", "--acceptance", "New")["task"]
    assert (task["title"], task["verify_cmd"], task["acceptance"]) == ("A task", None, ["New"])
    assert loop.events("edited")[0]["replaced"]["command"] == "false"
    for options, code in (
        (["--depends-on", "T002"], "dependency_cycle"),
        (["--delivery", "merge"], "invalid_task"),
        (["--title", ""], "invalid_task"),
        ([], "nothing_to_edit"),
    ):
        assert loop.refusal("task edit", "T001", *options)["code"] == code
    with pytest.raises(Refusal, match="Did you mean 'goal'"):
        lll.edit_task(lll.Workdir(loop.root), "T001", gaol="x")
    assert loop.tasks()["T001"] == task
    loop("task retry", "--failed")
    assert loop("run drain")["counts"] == {"succeeded": 2}
    assert loop.refusal("task edit", "T001", "--goal", "More")["code"] == "not_editable"


def test_an_edit_replaces_that_part_of_a_proposal_and_approves_no_other(loop, tmp_path):
    loop.add_many([{"cwd": ".", "proposed": {"executor": "team", "team": "solo", "verify_cmd": "true"}}])
    task = loop("task edit", "T001", "--agent", "codex", "--repo", tmp_path, "--delivery", "merge")["task"]
    assert (task["proposed"], task["use_worktree"]) == ({"verify_cmd": "true"}, True)
    loop("task approve", "--all")
    assert [loop.tasks()["T001"].get(name) for name in ("executor", "agent", "team")] == [
        "agent",
        "codex",
        None,
    ]


def test_the_work_root_holds_for_every_command(bare, tmp_path, monkeypatch, home):
    monkeypatch.setenv("LINGLOOM_WORK_ROOT", str(root := tmp_path.resolve() / "elsewhere"))
    made = lll.create_workdir(objective="Count").root
    (found,) = lll.list_workdirs()["workdirs"]
    assert (found["path"], lll.doctor()["default_root"]) == (made, str(root))
    assert (lll.Workdir(found["name"]).root, list(home.iterdir())) == (str(root / found["name"]), [])
