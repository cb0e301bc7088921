import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lingloom.providers.failures import Failure
from lingloom.providers.reply import ReplyWriter
from lingloom.providers.sse import EventParser

cuts = st.lists(st.integers(0, 80), max_size=30)


class Deaf:
    on_text = on_reasoning = staticmethod(lambda text: None)


def cut(whole, places):
    places = sorted(places)
    return [whole[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]


@pytest.mark.parametrize(
    ("sent", "text", "reasoning"),
    [
        ("\n <think>\na < b </thin </think>\n\nYes ", "Yes ", "a < b </thin"),
        ("<think>a</think> <think>b</think>c", "c", "ab"),
        ("<think></think>Use <think> and </think>", "Use <think> and </think>", ""),
        ("<thinking>x", "<thinking>x", ""),
        (" <th", "<th", ""),
        ("a\x00b \ud83d\ude00 \ude00 天", "a\ufffdb 😀 \ufffd 天", ""),
    ],
)
@settings(max_examples=60, deadline=None, database=None)
@given(places=cuts)
def test_a_reply_is_the_same_however_it_is_cut(sent, text, reasoning, places):
    writer = ReplyWriter(Deaf)
    for piece in cut(sent, places):
        writer.write(piece)
    assert writer.finish()[:2] == (text, reasoning)


@pytest.mark.parametrize("sent", ["", " \n", "<think>never closed</thi", "<think>a</think>\n"])
def test_a_reply_without_text_is_a_failure(sent):
    writer = ReplyWriter(Deaf)
    writer.write(sent)
    with pytest.raises(Failure, match="reply_empty"):
        writer.finish()


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@settings(max_examples=60, deadline=None, database=None)
@given(places=cuts)
def test_events_are_the_same_however_the_stream_is_cut(newline, places):
    stream = "\ufeffdata: 天\n\n: ping\n\nid: 1\nevent:Done\n\ndata:a\ndata: b\n\n\ndata: [DONE]".encode()
    parser = EventParser()
    chunks = [*filter(None, cut(stream.replace(b"\n", newline), places)), b""]
    events = [event for chunk in chunks for event in parser.feed(chunk)]
    assert events == [(b"", "天".encode()), (b"Done", b""), (b"", b"a\nb"), (b"", b"[DONE]")]
