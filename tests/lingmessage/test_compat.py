import json
from datetime import UTC, datetime

import pytest

from lingmessage.compat import (
    export_to_lingyi_format,
    import_lingyi_discussion,
    import_lingyi_file,
    import_lingyi_store,
)
from lingmessage.errors import MailError


@pytest.fixture
def discussion():
    rows = [
        ("a", "lingyi", "周五发版吗？", "2026-04-01T09:00:00+08:00", None),
        ("b", "lingterm", "可以。", "2026-04-01T09:05:00+08:00", "a"),
        ("c", "访客", "Please do.", "2026-04-01T09:05:00+08:00", "b"),
    ]
    messages = [
        dict(zip(("id", "from_id", "content", "timestamp", "reply_to"), row, strict=True)) for row in rows
    ]
    return {"id": "disc_1", "topic": "发版", "tags": ["other", "集成"], "messages": messages}


def test_import_keeps_times_links_and_names(mailbox, discussion):
    (header,) = import_lingyi_discussion(mailbox, discussion)
    first, second, third = mailbox.load_thread_messages(header.thread_id)
    assert (header.topic, header.channel, header.status) == ("发版", "integration", "active")
    assert (header.participants, header.created_at) == (
        ("lingxi", "访客", "lingyi"),
        "2026-04-01T01:00:00+00:00",
    )
    assert (first.message_type, second.message_type, second.subject) == ("open", "reply", "Re: 发版")
    assert (second.reply_to, third.reply_to) == (first.message_id, second.message_id)
    assert (third.sender, third.timestamp[:19]) == ("访客", "2026-04-01T01:05:00")
    assert dict(third.metadata) == {"imported_from": "lingyi", "original_id": "c"}


def test_a_repeat_adds_only_what_is_new(mailbox, discussion):
    path = mailbox.root / "discussions" / "disc_1.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(discussion))
    (thread,) = import_lingyi_store(mailbox, "~/.lingmessage")
    assert import_lingyi_store(mailbox) == []
    discussion["messages"] += [{"from_id": "lingzhi", "content": "+1"}] * 2
    path.write_text(json.dumps(discussion | {"status": "closed"}))
    assert import_lingyi_store(mailbox) == [thread]
    assert [(header.message_count, header.status) for header in mailbox.list_threads()] == [(5, "closed")]


def test_respelling_the_times_doubles_nothing(mailbox, discussion):
    import_lingyi_discussion(mailbox, discussion)
    for message in discussion["messages"]:
        message["timestamp"] = message["timestamp"].replace("T", " ")
    import_lingyi_discussion(mailbox, discussion)
    assert mailbox.get_summary()["total_messages"] == 3


def test_two_discussions_with_one_id_stay_apart(mailbox):
    for content in ("One", "Two"):
        import_lingyi_discussion(mailbox, {"id": "1", "messages": [{"id": "1", "content": content}]})
    assert [header.topic for header in mailbox.list_threads()] == ["Untitled", "Untitled"]


@pytest.mark.parametrize("timestamp", [None, "2026-04-01", "after lunch"])
def test_messages_without_distinct_times_keep_their_order(mailbox, warnings, timestamp):
    bodies = [str(number) for number in range(20)]
    rows = [{"content": body, "timestamp": timestamp} for body in bodies]
    (header,) = import_lingyi_discussion(mailbox, {"messages": rows})
    assert [message.body for message in mailbox.load_thread_messages(header.thread_id)] == bodies
    assert ["after lunch" in warning for warning in warnings] == [True] * (timestamp == "after lunch")


def dated(*times):
    return {"messages": [{"content": "x", "timestamp": time} for time in times]}


@pytest.mark.parametrize("others", [[], ["2026-02-25"], ["25/02/2026", "02/26/2026"]])
def test_an_ambiguous_date_is_refused(mailbox, others):
    with pytest.raises(MailError, match="'01/02/2026', either number"):
        import_lingyi_discussion(mailbox, dated("01/02/2026", *others))
    assert mailbox.list_threads() == ()


@pytest.mark.parametrize(("other", "day"), [("25/02/2026", "2026-02-01"), ("02/25/2026", "2026-01-02")])
def test_another_date_of_the_discussion_settles_the_order(mailbox, other, day):
    (header,) = import_lingyi_discussion(mailbox, dated("01/02/2026 10:00 UTC", other))
    assert header.created_at == f"{day}T10:00:00+00:00"


@pytest.mark.parametrize(
    "spelling",
    [
        "4/25/2026 9:05 PM GMT",
        "April 25, 2026, 9:05pm Z",
        "Sun, 26 Apr 2026 05:05:00 +0800",
        "25.04.2026 21:05Z",
    ],
)
def test_afternoons_and_zones_are_read(mailbox, spelling):
    assert import_lingyi_discussion(mailbox, dated(spelling))[0].created_at == "2026-04-25T21:05:00+00:00"


def test_a_strangers_threads_are_found_by_name(mailbox):
    import_lingyi_discussion(mailbox, {"messages": [{"from_id": "Visitor", "content": "x"}]})
    assert len(mailbox.list_threads("Ecosystem", participant="Visitor")) == 1


@pytest.mark.parametrize(
    "spelling",
    ["2026/4/1 9:05", "2026年4月1日 09:05:00", " 2026-04-01 09:05", "1 Apr 2026 09:05:00", 1, 1000],
)
def test_times_that_can_mean_one_thing_are_read(mailbox, spelling):
    moment = datetime(2026, 4, 1, 9, 5).astimezone(UTC)
    written = int(moment.timestamp()) * spelling if isinstance(spelling, int) else spelling
    (header,) = import_lingyi_discussion(mailbox, {"messages": [{"content": "x", "timestamp": written}]})
    assert header.created_at == moment.isoformat()


@pytest.mark.parametrize(
    "bad", [5, {"topic": "x"}, {"messages": "x"}, {"messages": [1]}, {"messages": [{"a": 1}]}]
)
def test_one_malformed_discussion_in_a_file_imports_nothing(mailbox, discussion, home, bad):
    (home / "all.json").write_text(json.dumps([discussion, bad]))
    with pytest.raises(MailError, match=r"[Dd]iscussion"):
        import_lingyi_file(mailbox, "~/all.json")
    assert mailbox.list_threads() == ()


def test_a_store_passes_over_bad_and_empty_files(mailbox, discussion, home, warnings):
    assert import_lingyi_store(mailbox, home) == []
    (home / "discussions").mkdir()
    for number, text in enumerate(["{", '{"messages": []}', '{"messages": [1]}', json.dumps(discussion)]):
        (home / "discussions" / f"disc_{number}.json").write_text(text)
    assert len(import_lingyi_store(mailbox, home)) == 1
    assert ("disc_0" in warnings[0], "disc_2" in warnings[1], len(warnings)) == (True, True, 2)


def test_an_export_imports_again_as_it_was(mailbox, send):
    opener = send(sender="lingyang", channel="knowledge")
    mailbox.reply(opener.thread_id, "zhibridge", "all", "", "Yes", reply_to=opener.message_id)
    exported = export_to_lingyi_format(mailbox.load_thread_messages(opener.thread_id))
    (header,) = import_lingyi_discussion(mailbox, json.loads(json.dumps(exported)))
    first, second = mailbox.load_thread_messages(header.thread_id)
    assert (first.sender, second.sender, header.channel) == ("lingyang", "zhibridge", "knowledge")
    assert (first.timestamp, second.reply_to) == (opener.timestamp, first.message_id)
    assert export_to_lingyi_format(()) == {"topic": "", "messages": [], "status": "empty"}
