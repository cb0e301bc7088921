"""Names of workdirs."""

from __future__ import annotations

import os
import re
import time

from lll.store.rows import Row

PATTERN = "~/lll-work/YYYYMMDD-HHMMSS_short-description-in-kebab-case/"
_LETTERS = "a-z0-9\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_SLUG = rf"[{_LETTERS}]+(-[{_LETTERS}]+)*"
_REASONS = {
    rf"\d{{8}}-\d{{6}}_{_SLUG}": "ok",
    r"\d{8}_\d{6}[-_].*": "legacy_underscore_timestamp",
    r"\d{8}-\d{6}-.*": "wrong_separator_after_time",
    r"\d{8}[-_](?!\d{6}).*": "date_only_missing_time",
}


def slug(text: str) -> str:
    return re.sub(f"[^{_LETTERS}]+", "-", text.lower()).strip("-")[:48].rstrip("-") or "work"


def dated_name(description: str) -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}_{slug(description)}"


def name_report(root: str) -> Row:
    name = os.path.basename(root)
    reason = next(
        (why for pattern, why in _REASONS.items() if re.fullmatch(pattern, name)), "non_recommended"
    )
    suggested = None
    if reason != "ok":
        dated = re.fullmatch(r"(\d{8})(?:[-_](\d{6}))?[-_](.*)", name)
        suggested = f"{dated[1]}-{dated[2] or '000000'}_{slug(dated[3])}" if dated else dated_name(name)
    return {
        "name": name,
        "ok": reason == "ok",
        "recommended_pattern": PATTERN,
        "reason": reason,
        "suggested_name": suggested,
    }


def name_advice(report: Row) -> str:
    return f"The folder name {report['name']} is not of the usual form, such as {report['suggested_name']}."
