from types import SimpleNamespace

import pytest

from lingbase.locks import is_locked
from lingmessage.errors import MailError

BODIES = ["缓存要不要预热", "Redis缓存上线 v2", 'He said "100%" NEAR(a_b) C++ -x', "ＦＵＬＬ Straße\0end 热"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("缓存", [1, 0]),
        ("热", [3, 0]),
        ("要不要预", [0]),
        ("redis缓", [1]),
        ("缓存 V2", [1]),
        ("存缓", []),
        ("线v", []),
        ("上线 redis 2", [1]),
        ('"100%"', [2]),
        ("%", [2]),
        ("NEAR(", [2]),
        ("a_b c++ -x", [2]),
        ("axb", []),
        ("* OR '", []),
        ("full STRASSE end", [3]),
        ("edi", [1]),
        ("hello", [3, 2, 1, 0]),
    ],
)
def test_any_typed_string_is_text(mailbox, send, text, found):
    for body in BODIES:
        send(body)
    assert [BODIES.index(message.body) for message in mailbox.search(text)] == found


def test_many_matches_page_newest_first(mailbox, drop):
    for number in range(400):
        drop("t", f"m{number}", body=f"{number} {'odd' * (number % 2)}", timestamp=f"{2000 + number}-01-02")
    page = mailbox.search("odd", limit=2, offset=1)
    assert ([message.body for message in page], page.remaining) == (["397 odd", "395 odd"], 197)


def test_an_edited_message_is_found_by_its_new_text(mailbox, send, edit):
    message = send("before")
    assert mailbox.search("before").total == 1
    edit(message, body="afterwards")
    assert (mailbox.search("before").total, mailbox.search("afterwards").total) == (0, 1)


@pytest.mark.parametrize("text", ["", " \n", "x" * 1_001, " ".join(map(str, range(101)))], ids=len)
def test_empty_or_endless_text_is_refused(mailbox, text):
    with pytest.raises(MailError, match="search text"):
        mailbox.search(text)


def test_removed_mail_is_not_found_and_the_rest_is_not_indexed_again(mailbox, drop, monkeypatch):
    paths = [drop(f"t{number}", "m", body="缓存 warm") for number in range(5)]
    assert mailbox.search("缓存 warm").total == 5
    with monkeypatch.context() as patch:
        patch.setattr("lingmessage.cache.search._start_index", pytest.fail)
        paths.pop().unlink()
        drop("later", "m", body="Other words")
        assert [mailbox.search(text).total for text in ("缓存", "warm", "other")] == [4, 4, 1]
    for path in paths[1:]:
        path.unlink()
    assert [mailbox.search(text).total for text in ("缓存", "warm", "other")] == [1, 1, 1]


@pytest.mark.parametrize("meanwhile", ["inbox", "repair"])
def test_others_use_the_cache_while_a_backlog_is_indexed(mailbox, drop, monkeypatch, meanwhile):
    def pause(_):
        assert not is_locked(mailbox.root / ".cache")
        paths.pop(0).unlink()
        drop("late", f"m{len(paths)}", body="缓存 warm")
        assert mailbox.inbox("lingyi").total == 7
        if meanwhile == "repair":
            mailbox.repair()

    paths = [drop("t", f"m{number}", body="缓存 warm") for number in range(7)]
    monkeypatch.setattr("lingmessage.cache.search.STEP", 3)
    monkeypatch.setattr("lingmessage.cache.search.time", SimpleNamespace(sleep=pause))
    found = mailbox.search("缓存 warm")
    assert sorted(message.thread_id for message in found) == ["late"] * 4 + ["t"] * 3
    assert found.total == 7


def test_a_cache_that_cannot_be_kept_is_indexed_in_one_go(mailbox, drop, monkeypatch):
    for number in range(7):
        drop("t", f"m{number}")
    (mailbox.root / ".cache").touch()
    monkeypatch.setattr("lingmessage.cache.search.STEP", 3)
    monkeypatch.setattr("lingmessage.cache.search.time", SimpleNamespace(sleep=pytest.fail))
    assert mailbox.search("hand").total == 7
