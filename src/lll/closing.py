"""Deciding whether a workdir's work may be closed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from os.path import join

from lingbase.errors import Refusal
from lingbase.files import make_folder, replace_file
from lll.mail.exchange import exchange_mail
from lll.mail.link import load_link
from lll.overview import list_deliverables, read_mission
from lll.records import PASSING
from lll.reporting import read_report
from lll.statuses import DONE, FAILED, OPEN
from lll.store.rows import Row
from lll.texts import (
    excerpt,
    explain,
    fenced,
    indented_json,
    read_fields,
    read_markdown,
    some,
    to_bytes,
    update_fields,
)
from lll.times import moment_of, now
from lll.upkeep import integration_faults
from lll.validating import Inspection, capped
from lll.workdir import Workdir


def closeout(
    workdir: Workdir,
    *,
    mode: str = "auto",
    strict_name: bool = False,
    language: str = "skip",
    write_report: bool = False,
) -> Row:
    """Decide whether the work is finished: sound files, no open or failed task, an independent pass, and an
    integration branch that passes the workdir's check.

    If it is, the mission is marked completed and a linked thread gets the report.
    """
    exchange_mail(workdir)
    found = Inspection(workdir, mode, strict_name)
    tasks = found.rows.values()
    blocking = [*_unfinished(found), *_verdict_faults(found), *found.faults]
    if not any(_unfinished(found)) and not found.faults:
        blocking += integration_faults(workdir)
    if not blocking:
        _complete_mission(workdir)
    unchecked = [row["id"] for row in tasks if row["status"] in DONE and not row.get("checked")]
    mission_status, deliverables = read_mission(workdir)["status"], list_deliverables(workdir)
    notes = [f"Done without a check: {some(unchecked)}."] if unchecked else []
    if later := _done_after_verdict(found):
        notes.append(f"The verdict is older than the work of {some(later)}. Have it judged again.")
    report = {
        "schema": "lll.closeout.v1",
        "ok": not blocking,
        "workdir": workdir.root,
        "mode": found.mode,
        "structure_ok": not found.faults,
        "blocking": capped(blocking),
        "warnings": capped([*notes, *_wrong_language(workdir, deliverables, language), *found.warnings]),
        "unchecked": unchecked,
        "mission_status": mission_status,
        "validation_verdict": found.validation.get("verdict"),
        "deliverables": deliverables,
        "name": found.name,
    }
    if not blocking:
        report["message_id"] = _post_closeout(found, unchecked, deliverables)
    if write_report:
        make_folder(workdir.layout.state)
        replace_file(join(workdir.layout.state, "closeout-report.json"), indented_json(report))
    return report


def _complete_mission(workdir: Workdir) -> None:
    page = read_markdown(workdir.layout.mission)
    if read_fields(page).get("status") not in ("completed", "archived"):
        page = update_fields(page, {"updated_at": now(), "status": "completed"})
        replace_file(workdir.layout.mission, to_bytes(page))


def _post_closeout(found: Inspection, unchecked: list[str], deliverables: list[str]) -> str | None:
    tasks, verdict = found.rows.values(), [found.validation.get(name) for name in ("verdict", "validator")]
    try:
        if (link := load_link(found.layout)) is None:
            return None
        from lll.mail.thread import LinkedThread

        parts = [
            "The verdict of {1} is {0}.".format(*verdict),
            fenced(read_report(found.workdir, limit=50)["text"]),
            unchecked and f"Done without a check: {some(unchecked)}.",
            deliverables and f"Deliverables: {some(deliverables, 20)}.",
        ]
        state = [verdict, [(row["id"], row["status"], row.get("run_id")) for row in tasks]]
        return LinkedThread(found.workdir, link).post_closeout("\n\n".join(str(x) for x in parts if x), state)
    except (Refusal, OSError) as error:
        found.workdir.warn(f"The closeout was not posted, so run it again later. {explain(error)}")
        return None


def _unfinished(found: Inspection) -> Iterator[str]:
    for statuses, state, advice in ((OPEN, "Still open", "Finish"), (FAILED, "Failed", "Retry")):
        if ids := [
            f"{row['id']} ({row['status']})" for row in found.rows.values() if row["status"] in statuses
        ]:
            yield f"{state}: {some(ids)}. {advice} or cancel each."


def _verdict_faults(found: Inspection) -> Iterator[str]:
    verdict = found.validation.get("verdict")
    validator = str(found.validation.get("validator") or "").strip()
    advice = "Have someone who did none of the work use 'lll validation set --verdict V --validator NAME'."
    if verdict not in PASSING:
        yield f"The verdict is {verdict}, not a pass. {advice}"
    elif not validator:
        yield f"The verdict names no validator. {advice}"
    elif worked := [row["id"] for row in _work(found) if validator.casefold() in _workers(found, row)]:
        yield f"The validator {validator} worked on {some(worked)}. {advice}"
    elif verdict == found.logged_verdict:
        done = (row["id"] for row in _work(found) if row["status"] in DONE)
        if unseen := [task_id for task_id in done if task_id in found.begun_since_verdict]:
            yield f"The verdict was given before the work on {some(unseen)} began. {advice}"


def _work(found: Inspection) -> Iterator[Row]:
    """The tasks that are judged. A critic's task is the judging itself."""
    return (row for row in found.rows.values() if row.get("preset") != "critic")


def _workers(found: Inspection, row: Row) -> set[str]:
    names = [row["id"], row.get("team"), row.get("member"), *(row.get("workers") or ())]
    return {name.strip().casefold() for name in (*names, *found.claimants.get(row["id"], ())) if name}


def _done_after_verdict(found: Inspection) -> list[str]:
    try:
        judged = moment_of(found.validation.get("updated_at"))
        return [
            row["id"]
            for row in _work(found)
            if row["status"] in DONE and moment_of(row.get("updated_at")) > judged > 0
        ]
    except (TypeError, ValueError):  # a time that was typed by hand
        return []


def _wrong_language(workdir: Workdir, deliverables: list[str], language: str) -> Iterator[str]:
    for name in deliverables if language != "skip" else ():
        text = excerpt(workdir.layout.resolve(name), 100_000) if name.endswith(".md") else ""
        chinese = len(re.findall("[\u3400-\u9fff]", text))
        if len(text) > 500 and (chinese < 10 if language == "zh" else chinese > len(text) / 4):
            yield f"{name} does not seem to be in {'Chinese' if language == 'zh' else 'English'}."
