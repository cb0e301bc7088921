"""Posts the reports that LingFlow, LingClaude and LingYi write as files. Each becomes a thread, once."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lingbase.errors import Refusal
from lingbase.files import StrPath
from lingbase.phrases import Phrase
from lingmessage.compat.lingyi import import_lingyi_store
from lingmessage.ids import derive_id
from lingmessage.mailbox import Mailbox
from lingmessage.storage.disk import explain, read_object
from lingmessage.types import (
    ALL,
    Channel,
    Json,
    LingIdentity,
    Message,
    MessageType,
    SourceType,
    as_text,
    create_message,
    create_thread_header,
)

LISTED = 5


def _root(given: StrPath | None, variable: str, default: str = "") -> Path | None:
    root = given or os.environ.get(variable) or default
    return Path(os.path.expanduser(root)) if root else None


def _date(report: Json, name: str, path: Path) -> str:
    return as_text(report.get(name)) or path.stem.rpartition("_")[2]


def _line(label: str, value: object) -> str:
    return f"**{label}**: {value}" if value else ""


def _bullets(label: str, value: object) -> str:
    items = value if isinstance(value, list) else [value]
    return "\n".join([f"**{label}**:", *(f"  - {as_text(item)}" for item in items[:LISTED])]) if value else ""


def _markdown(title: str, *sections: str) -> str:
    return "\n\n".join(filter(None, (f"## {title}", *sections)))


def _summary(sender: str, channel: str, subject: str, body: str, trace: str, **metadata: str) -> Message:
    return create_message(
        sender,
        ALL,
        MessageType.SUMMARY,
        channel,
        subject,
        body,
        metadata=metadata,
        source_type=SourceType.GENERATED,
        source_trace=f"{sender}:adapter:{trace}",
    )


def _post_files(
    mailbox: Mailbox, root: Path | None, pattern: str, render: Callable[[Json, Path], Message]
) -> list[str]:
    posted = []
    for path in sorted(root.glob(pattern)) if root else ():
        try:
            message = render(read_object(str(path)), path)
        except (Refusal, OSError) as error:
            mailbox.warn(f"Skipped: {explain(error)}")
            continue
        # The body is part of the id, so a report that was rewritten is new.
        origin = (message.sender, path.name, message.body)
        message = replace(message, thread_id=derive_id("report", *origin), message_id=derive_id(*origin))
        header = create_thread_header(message.subject, message.channel, (ALL, message.sender), message)
        try:
            posted += [added.message_id for added in mailbox.ingest(header, [message])]
        except Refusal as error:
            mailbox.warn(Phrase("Skipped {}: {}", path, error))
    return posted


class LingFlowAdapter:
    def __init__(self, mailbox: Mailbox, lingflow_root: StrPath | None = None) -> None:
        self.mailbox = mailbox
        self.root = _root(lingflow_root, "LINGFLOW_ROOT")

    def post_daily_reports(self) -> list[str]:
        """Post the reports that are not in the mailbox yet, and return their message ids."""
        pattern = ".lingflow/intelligence/reports/daily/daily_report_*.json"
        return _post_files(self.mailbox, self.root, pattern, self._render)

    def _render(self, report: Json, path: Path) -> Message:
        date, metrics = _date(report, "date", path), report.get("metrics")
        if metrics and isinstance(metrics, dict):
            metrics = f"mentions={metrics.get('total_mentions', 0)}, stars={metrics.get('star_count', 0)}"
        title = f"灵通日报 {date}"
        body = _markdown(
            title,
            _line("摘要", report.get("summary")),
            _bullets("亮点", report.get("highlights")),
            _bullets("关注", report.get("concerns")),
            _line("指标", metrics),
        )
        sender, trace = LingIdentity.LINGFLOW, f"report:{date}"
        return _summary(sender, Channel.SHARED_INFRA, title, body, trace, source="daily_report", date=date)


class LingClaudeIntelAdapter:
    def __init__(self, mailbox: Mailbox, lingclaude_root: StrPath | None = None) -> None:
        self.mailbox = mailbox
        self.root = _root(lingclaude_root, "LINGCLAUDE_ROOT")

    def post_digests(self) -> list[str]:
        return _post_files(self.mailbox, self.root, ".lingclaude/intel/digest_*.json", self._render)

    def _render(self, report: Json, path: Path) -> Message:
        date = _date(report, "report_date", path)
        title = f"灵克情报摘要 {date}"
        body = _markdown(
            title,
            _line("概要", report.get("summary")),
            _bullets("关键发现", report.get("key_findings")),
            _bullets("建议", report.get("recommendations")),
            _line("类别分布", report.get("category_counts")),
        )
        sender, trace = LingIdentity.LINGCLAUDE, f"digest:{date}"
        return _summary(sender, Channel.SHARED_INFRA, title, body, trace, source="daily_digest", date=date)


class LingYiBriefingAdapter:
    def __init__(self, mailbox: Mailbox, lingyi_root: StrPath | None = None) -> None:
        self.mailbox = mailbox
        self.root = _root(lingyi_root, "LINGYI_ROOT", "~")

    def post_briefings(self) -> list[str]:
        return _post_files(self.mailbox, self.root, ".lingyi/intelligence/briefing_*.json", self._render)

    def _render(self, report: Json, path: Path) -> Message:
        date, body = _date(report, "timestamp", path), json.dumps(report, ensure_ascii=False, indent=2)
        title, trace = f"灵依简报 {date}", f"briefing:{date}"
        return _summary(LingIdentity.LINGYI, Channel.ECOSYSTEM, title, body, trace, source="briefing")


def sync_all(mailbox: Mailbox) -> dict[str, int]:
    """Run the adapters and import LingYi's discussions, from this mailbox's folder and the default one."""
    stores = dict.fromkeys((mailbox.root.absolute(), Path.home() / ".lingmessage"))
    return {
        "lingflow": len(LingFlowAdapter(mailbox).post_daily_reports()),
        "lingclaude": len(LingClaudeIntelAdapter(mailbox).post_digests()),
        "lingyi": len(LingYiBriefingAdapter(mailbox).post_briefings()),
        "discussions": sum(len(import_lingyi_store(mailbox, root)) for root in stores),
    }
