import json

from lingmessage.annotate import annotate_all
from lingmessage.signing import sign_message


def test_old_messages_are_labelled_by_their_timing(mailbox, drop):
    def at(thread_id, message_id, sender, time, **fields):
        return drop(thread_id, message_id, sender=sender, timestamp=f"2026-01-01T{time}+00:00", **fields)

    at("t", "a", "lingyi", "10:00:00.1", source_type="inferred")
    paths = [
        at("t", "b", "lingxi", "10:00:00.9", extra="kept"),
        at("t", "c", "lingxi", "10:00:50"),
        at("t", "d", "lingyi", "10:01:50"),
        at("disc_1", "e", "lingyi", "10:00:00"),
    ]
    at("t", "f", "lingyi", "11:00:00").write_text("{")
    before = [path.read_bytes() for path in paths]
    preview = annotate_all(mailbox.root / "threads")
    assert list(preview.to_dict().values()) == [5, 1, 1, 3, 0, 1]
    assert [path.read_bytes() for path in paths] == before

    assert mailbox.annotate(dry_run=False) == preview
    files = [json.loads(path.read_bytes()) for path in paths]
    assert [(file["source_type"], *json.loads(file["source_trace"]).values()) for file in files] == [
        ("generated", "same_second_multi_member", "t|2026-01-01T10:00:00"),
        ("inferred", "rapid_succession_discussion"),
        ("inferred", "historical_backfill"),
        ("inferred", "discuss_engine"),
    ]
    assert files[0]["extra"] == "kept"
    assert mailbox.annotate().already_annotated == 5


def test_a_signature_in_the_trace_survives(mailbox, drop, secret):
    drop("t", "m")
    drop("t", "m", source_trace=f"signature:{sign_message(mailbox.get_message('m'), secret)}")
    mailbox.annotate(dry_run=False)
    assert mailbox.get_message("m").signature_status == "valid"
