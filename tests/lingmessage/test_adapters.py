import json

from lingmessage.adapters import LingClaudeIntelAdapter, LingFlowAdapter, LingYiBriefingAdapter, sync_all
from lingmessage.seed import seed_all

DAILY = ".lingflow/intelligence/reports/daily/daily_report_%s.json"


def write(path, report):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report))


def test_a_daily_report_becomes_a_listed_thread(mailbox, home):
    write(
        home / (DAILY % "0401"),
        {"summary": "平稳", "highlights": list("abcdef"), "metrics": {"star_count": 3}},
    )
    (message_id,) = LingFlowAdapter(mailbox, "~").post_daily_reports()
    message = mailbox.get_message(message_id)
    assert message.body == (
        "## 灵通日报 0401\n\n**摘要**: 平稳\n\n**亮点**:\n  - a\n  - b\n  - c\n  - d\n  - e\n\n"
        "**指标**: mentions=0, stars=3"
    )
    assert (message.source_type, message.source_trace) == ("generated", "lingflow:adapter:report:0401")
    assert [header.topic for header in mailbox.list_threads("shared-infra")] == ["灵通日报 0401"]
    assert mailbox.inbox("lingzhi").messages == (message,)


def test_odd_reports_are_posted_and_bad_ones_named(mailbox, home, warnings):
    write(home / ".lingclaude/intel/digest_1.json", ["not", "an", "object"])
    write(home / ".lingclaude/intel/digest_2.json", {"key_findings": "one", "recommendations": [{"a": 1}]})
    (message_id,) = LingClaudeIntelAdapter(mailbox, home).post_digests()
    assert mailbox.get_message(message_id).body.endswith('  - one\n\n**建议**:\n  - {"a": 1}')
    assert "digest_1.json" in warnings[0]
    assert LingYiBriefingAdapter(mailbox, home / "nowhere").post_briefings() == []


def test_sync_picks_up_only_what_is_new(mailbox, home, monkeypatch):
    monkeypatch.setenv("LINGFLOW_ROOT", str(home / "flow"))
    write(home / "flow" / (DAILY % 1), {})
    write(home / ".lingyi/intelligence/briefing_1.json", {"note": "正常"})
    write(mailbox.root / "discussions/disc_1.json", {"messages": [{"content": "Hi"}]})
    assert sync_all(mailbox) == {"lingflow": 1, "lingclaude": 0, "lingyi": 1, "discussions": 1}
    assert not any(sync_all(mailbox).values())
    write(home / "flow" / (DAILY % 1), {"summary": "Corrected"})
    write(home / "flow" / (DAILY % 2), {})
    assert sync_all(mailbox)["lingflow"] == 2
    assert mailbox.get_summary()["total_messages"] == 5


def test_seeding_twice_gives_six_threads_and_21_messages(mailbox):
    threads = seed_all()
    assert seed_all(mailbox) == threads
    assert [header.message_count for header in mailbox.list_threads()] == [3, 4, 3, 3, 3, 5]
    senders = [message.sender for message in mailbox.load_thread_messages(threads["ecosystem_architecture"])]
    assert senders == ["lingclaude", "lingflow", "lingyi"]
