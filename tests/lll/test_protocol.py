import json
import re
import shutil

import pytest


def test_an_objective_alone_picks_a_dated_folder(bare, home):
    first, second = (bare.run("init", "--objective", "Compare 三个 note apps!")[1].strip() for _ in range(2))
    assert re.fullmatch(rf"{home.resolve()}/lll-work/\d{{8}}-\d{{6}}_compare-三个-note-apps", first)
    (old := home / "dop-work/20260101_120000_old").mkdir(parents=True)
    (old / "tasks.jsonl").touch()
    listed = json.loads(bare.run("list", "--json")[1])["workdirs"]
    assert {workdir["path"] for workdir in listed} == {first, second, str(old.resolve())}
    assert "legacy_underscore_timestamp" in [workdir["name_validation"]["reason"] for workdir in listed]


def test_init_force_destroys_nothing(loop):
    loop.add()
    mission = loop.root / "mission.md"
    mission.write_text(old := mission.read_text() + "\n## Constraints\n\nMine.\n")
    shutil.rmtree(loop.folder())
    (loop.state / "handoff.md").write_text("My handoff")
    assert loop.refusal("init")["code"] == "workdir_exists"
    loop("init", "--force", "--objective", "Count the maps")
    assert mission.read_text() == old.replace("books", "maps")
    assert [path.read_text() for path in (loop.state / "backups").iterdir()] == [old]
    assert ((loop.state / "handoff.md").read_text(), loop.statuses()) == ("My handoff", ["pending"])
    loop("validate")


def test_a_lite_workdir_is_two_files_and_can_grow(bare):
    bare("init", "--lite", "--objective", "Think")
    assert {path.name for path in bare.root.iterdir()} == {"mission.md", "notes.md"}
    (bare.root / "notes.md").write_text("Half way")
    assert "Half way" in bare("resume")["brief"]
    assert bare.refusal("task retry", "--failed")["code"] == "no_queue"
    bare("checkpoint", "--checkpoint", "thought")
    bare("validation set", "--verdict", "pass", "--validator", "bo")
    assert bare("closeout")["mode"] == "lite"
    bare.add("true")
    assert (bare("validate")["mode"], bare("resume")["checkpoint"]) == ("full", "thought")


def test_a_folder_that_is_no_workdir_is_refused_and_left_alone(bare):
    for command in (
        ["status"],
        ["run drain"],
        ["event", "--event", "x"],
        ["task add", "--title", "t", "--goal", "g"],
    ):
        assert bare.refusal(*command)["code"] == "not_a_workdir"
    assert not bare.root.exists()
    assert bare("doctor", code=1)["checks"][-1]["name"] == "workdir"


def test_a_checkpoint_and_a_handoff_keep_what_was_written_by_hand(loop):
    recovery, handoff = loop.state / "recovery-state.md", loop.state / "handoff.md"
    recovery.write_bytes(
        b"\xef\xbb\xbf# Recovery State\r\n\r\nstatus: old\r\nmine: kept\r\n\r\n## Steps\r\nBy hand\r\n"
    )
    handoff.write_text("# Handoff\n\nMy words\n")
    loop.add_many([{"status": "blocked"}])
    for text in ("first", "second\n```\nstatus: forged"):
        assert loop("checkpoint", "--checkpoint", text)["blocked_tasks"] == ["T001"]
        loop("handoff", "--summary", f"Summary {text[:5]}")
    assert all(part in recovery.read_text() for part in ("mine: kept", "By hand"))
    assert all(part in handoff.read_text() for part in ("My words", "Summary first", "Summary secon"))
    assert loop("status")["recovery"]["status"] == "active"
    assert loop.events("checkpoint")[1]["replaced"]["last_safe_checkpoint"] == "first"
    assert "Summary secon" in loop("resume")["notes"]


def test_validate_names_missing_dependencies_and_evidence(loop):
    loop.add(None, "--depends-on", "ghost")
    evidence = [
        word
        for item in ("mission.md#objective", "https://example.com/a", "gone.csv")
        for word in ("--evidence", item)
    ]
    record = loop("audit append", "--stream", "trace", "--item", "Three books", "--field", "n=3", *evidence)[
        "record"
    ]
    assert record["n"] == 3
    dependency, missing = loop("validate", code=1)["messages"]
    assert "ghost" in dependency
    assert "traceability.jsonl line 2: the evidence gone.csv" in missing
    loop("audit append", "--stream", "trace", "--item", "Three books", "--status", "superseded")
    loop.add(None, "--id", "ghost")
    loop("validate")


def test_a_cut_off_log_line_is_a_warning_and_other_damage_is_a_fault(loop):
    with (loop.state / "runs.jsonl").open("a") as log:
        log.write('{"ts": "20')
    loop("event", "--event", "note", "--message", "after the crash")
    assert "runs.jsonl line 2 was cut off" in loop("validate")["warnings"][0]
    (loop.state / "error-report.jsonl").write_text("\nnot json\n")
    assert "error-report.jsonl line 2" in loop.refusal("validate")["message"]


def test_closeout_needs_finished_tasks_and_an_independent_pass(loop):
    def blocking():
        return " ".join(loop("closeout", code=1)["blocking"])

    loop.add_many([{}, {"verify_cmd": "false"}, {"preset": "critic"}])
    loop("task set-status", "T002", "failed")
    assert all(part in blocking() for part in ("T001 (pending)", "T002 (failed)", "verdict is pending"))
    for owner in ("Ada", "bo"):
        loop("task finish", loop("task claim", "--owner", owner)["claim_id"])
    loop("task set-status", "T002", "done", "--force", "--actor", "cy")
    cases = [
        ("FAIL", "bo", "not a pass"),
        ("PASS", None, "no validator"),
        ("PASS", "ada", "T001"),
        ("PASS", "cy", "T002"),
    ]
    for verdict, validator, cause in cases:
        loop("validation set", "--verdict", verdict, *(["--validator", validator] if validator else []))
        assert cause in blocking()

    loop("validation set", "--verdict", "pass with notes", "--validator", "bo", "--evidence", "mission.md")
    (loop.root / "books.md").write_text("Three books. " * 50)
    report = loop("closeout", "--write-report", "--language", "zh")
    assert (report["unchecked"], report["deliverables"]) == (["T001", "T002", "T003"], ["books.md"])
    assert any("Chinese" in warning for warning in report["warnings"])
    assert json.loads((loop.state / "closeout-report.json").read_text()) == report


def test_resume_tells_what_failed_and_why_and_what_is_next(loop):
    loop.add("echo 'no such shelf' >&2; exit 4")
    loop.add("true", "--depends-on", "T001")
    loop("run drain", code=1)
    brief = loop.run("resume", loop.root)[1]
    for part in (
        "Count the books",
        "exited with 4",
        "no such shelf",
        "waits for T001",
        "task retry W --failed",
    ):
        assert part in brief


OLD_LAYOUTS = {
    "dop": ("", "agent_registry.md recovery_state.md deliverables/00_index.md"),
    "dop-collab": ("collab/", "collab/agent_registry.md recovery_state.md readable/00_index.md"),
    "early": ("internal/", "internal/agent_registry.md internal/recovery_state.md output/00_index.md"),
    "early with hyphens": (
        "internal/",
        "internal/agent-registry.md internal/recovery-state.md output/00-index.md",
    ),
    "0.2": ("internal/", "internal/error-report.jsonl internal/traceability.jsonl"),
}


@pytest.mark.parametrize("name", OLD_LAYOUTS)
def test_other_layouts_work_in_place(bare, name):
    state, pages = OLD_LAYOUTS[name]
    row = {"id": "T001", "title": "Old", "status": "in_progress", "out": f"{state}agents/T001/"}
    files = dict.fromkeys(["mission.md", f"{state}runs.jsonl", *pages.split()], "")
    files |= {
        f"{state}agents/T001/{page}": "{}" for page in ("task.md", "status.json", "log.txt", "handoff.md")
    }
    files[f"{state}tasks.jsonl"] = json.dumps(row)
    if name == "0.2":
        recovery = dict.fromkeys(
            ("updated_at", "status", "checkpoint", "next_action", "resume_order", "mine"), "x"
        )
        files["internal/recovery.json"] = json.dumps({"schema": "lll.recovery.v1", **recovery})
        files["internal/validation.json"] = json.dumps({"schema": "lll.validation.v1", "verdict": "pending"})
    for path, text in files.items():
        (bare.root / path).parent.mkdir(parents=True, exist_ok=True)
        (bare.root / path).write_text(text)
    before = set(bare.root.rglob("*"))
    assert (bare("status")["layout_name"], bare.statuses()) == (name.split()[0], ["in_progress"])
    bare("validate")
    assert set(bare.root.rglob("*")) == before

    bare("task set-status", "T001", "done")
    bare.add("true", "--depends-on", "T001")
    bare("run drain")
    bare("checkpoint", "--checkpoint", "both done")
    bare("audit append", "--stream", "error", "--message", "A fault")
    bare("handoff")
    bare("validation set", "--verdict", "PASS", "--validator", "bo")
    bare("closeout")
    assert (bare("status")["layout_name"], bare("resume")["checkpoint"]) == (name.split()[0], "both done")
    assert (bare.root / state / "tasks.jsonl").read_text().count("\n") == 2
    assert bare.state.exists() == (state == "internal/")
    if name == "0.2":
        recovery = bare("status")["recovery"]
        assert (recovery["mine"], recovery["operational_queue"]["nonterminal_count"]) == ("x", 0)


def test_a_verdict_does_not_cover_work_that_began_after_it(loop):
    loop.add("true", "--member", "ada")
    loop("validation set", "--verdict", "PASS", "--validator", "bo")
    loop("run drain")
    assert "before the work on T001 began" in loop.refusal("closeout")["message"]
    loop("validation set", "--verdict", "PASS", "--validator", "ada")
    assert "ada worked on T001" in loop.refusal("closeout")["message"]
    loop.add()
    claim = loop("task claim", "--owner", "cy")
    loop("validation set", "--verdict", "PASS", "--validator", "bo")
    loop("task finish", claim["claim_id"])
    loop("closeout")


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("handoff.md", ["handoff"]),
        ("recovery-state.md", ["checkpoint"]),
        ("validation-report.md", ["validation set", "--verdict", "PASS"]),
    ],
)
def test_a_page_that_was_written_by_hand_loses_no_words(loop, page, words):
    lines = [f"- {name}: {name}-{number}" for number in (1, 2) for name in ("Status", "Summary")]
    (loop.state / page).write_text("\n".join(["# Mine", *lines]))
    loop(*words)
    text = (loop.state / page).read_text()
    assert all(line in text for line in lines[2:])
    assert all(line.split()[-1] in text + str(loop.rows("runs.jsonl")) for line in lines)
