import errno
import pickle

from lingbase.errors import Refusal, describe_os_error


def test_a_refusal_is_a_sentence_and_a_reply_and_crosses_processes():
    refusal = pickle.loads(pickle.dumps(Refusal("late", "Too late.", turn=3)))
    assert str(refusal) == "Too late."
    assert refusal.reply() == {"ok": False, "error": {"code": "late", "message": "Too late."}, "turn": 3}


def test_a_disk_error_names_the_file_and_the_cause():
    refusal = describe_os_error(OSError(errno.ENOSPC, "No space left on device", "/mail/x"))
    assert (refusal.code, refusal.message.partition(". ")[0]) == (
        "io_error",
        "/mail/x: No space left on device",
    )
    assert describe_os_error(OSError("Odd")).message.startswith("Odd. ")
