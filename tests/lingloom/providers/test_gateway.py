import asyncio
import socket
import subprocess
import sys
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from lingloom.errors import ProviderError
from lingloom.providers import gateway as gateway_module
from lingloom.providers.base import Endpoint
from lingloom.specs import ConnectionSpec
from tests.support.loopback import in_turn
from tests.support.openai_service import Hold, OpenAIService, Raw, chunk, error
from tests.support.waiting import eventually

TOKEN = "sk-a-very/secret+token"


@pytest.mark.parametrize("status", [408, 409, 425, 429, 500, 502, 503, 504])
async def test_a_passing_fault_is_retried(ask, service, status):
    service.script = in_turn(error(status, "Later"), "ok")
    assert (await ask()).text == "ok"
    assert ask.heard.retries == 1


async def test_retries_end_with_the_cause_the_trace_id_and_the_next_step(ask, service):
    service.script = lambda request: error(503, "Down\nfor repairs.")
    with pytest.raises(ProviderError) as caught:
        await ask()
    assert str(caught.value) == (
        "Connection 'main' had a fault at the service (HTTP 503: Down for repairs; trace id trace-4). "
        "Try again later."
    )
    assert caught.value.transient


async def test_pauses_double_unless_the_service_names_one(ask, service, monkeypatch, pauses):
    monkeypatch.setattr(gateway_module, "FIRST_PAUSE_SECONDS", 4)
    headers = [
        {},
        {"Retry-After": "nan"},
        {"Retry-After": "soon"},
        {"Retry-After": "30"},
        {"retry-after-ms": "50"},
    ]
    service.script = in_turn(*(error(429, "Slow", headers=each) for each in headers), "ok")
    ask.connection["max_retries"] = 5
    await ask()
    for pause, least in zip(pauses, (4, 8, 15, 30, 0.05), strict=True):
        assert least <= pause <= least * 1.25


@pytest.mark.parametrize(
    "when", ["3600", format_datetime(datetime.now(UTC) + timedelta(hours=2))], ids=["s", "date"]
)
async def test_a_long_retry_after_is_reported_at_once(ask, service, when):
    service.script = lambda request: error(429, "Slow", headers={"Retry-After": when})
    with pytest.raises(ProviderError, match="asks for a pause of") as caught:
        await ask()
    assert caught.value.retry_after >= 3600
    assert len(service.requests) == 1


async def test_only_a_call_whose_answer_has_not_begun_is_retried(ask, service):
    service.script = in_turn(Raw(chunk("half")), "whole")
    assert (await ask()).text == "whole"
    service.script = in_turn(Raw(chunk(reasoning_content="hm")), "whole")
    assert (await ask(is_answer=True))[:2] == ("whole", "")
    service.script = in_turn(Raw(chunk("half")), "whole")
    with pytest.raises(ProviderError, match="broke off"):
        await ask(is_answer=True)


@pytest.mark.parametrize(
    "reply",
    [
        error(401, f"Bad key {TOKEN}"),
        error(400, "x" * 380 + TOKEN),
        Raw(b'{"error": "%b"}' % TOKEN.replace("/", "\\/").encode()),
        Raw(b"data: %b\n\n" % TOKEN.encode()),
        Raw(status=500, headers={"x-request-id": TOKEN}),
        Raw(status=302, headers={"Location": f"/login?key={TOKEN}"}),
    ],
)
async def test_no_error_shows_the_token(ask, service, reply):
    ask.token = TOKEN
    service.script = lambda request: reply
    with pytest.raises(ProviderError, match=r"\[token\]") as caught:
        await ask()
    assert "sk-a" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


async def test_a_pasted_token_is_trimmed_and_a_mangled_one_is_not_sent(ask, service):
    service.token, ask.token = TOKEN, f" {TOKEN}\r\n"
    await ask()
    ask.token = "sk-first\nsecond"
    with pytest.raises(ProviderError, match="line break"):
        await ask()
    assert len(service.all_requests) == 1


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ({"enabled": False}, "connection_disabled"),
        ({"token_expires_at": "2020-01-01T00:00Z"}, "token_expired"),
    ],
)
async def test_an_unusable_connection_is_refused_without_a_request(ask, service, setting, code):
    ask.connection |= setting
    with pytest.raises(ProviderError) as caught:
        await ask()
    assert (caught.value.code, service.all_requests) == (code, [])


async def test_a_dead_service_is_named(ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        ask.connection["base_url"] = url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(ProviderError, match=f"cannot be reached \\({url}: Connection refused"):
            await ask()


async def test_https_to_a_plain_port_is_not_retried(ask, service):
    ask.connection["base_url"] = service.url.replace("http:", "https:")
    with pytest.raises(ProviderError, match="no secure link"):
        await ask()
    assert ask.heard.retries == 0


@pytest.mark.parametrize(("reply", "seconds"), [(Raw(delay=60), 0.25), (["a", Hold()], 0.05)])
async def test_silence_times_out(ask, service, reply, seconds):
    ask.connection |= {"timeout_seconds": 0.05, "max_retries": 0}
    service.script = lambda request: reply
    with pytest.raises(ProviderError, match=rf"timed out \(nothing came for {seconds} s"):
        await ask()


async def test_cancelling_hangs_up(ask, service):
    service.script = lambda request: ["a", Hold()]
    call = asyncio.create_task(ask())
    await eventually(lambda: ask.heard.text)
    call.cancel()
    await eventually(service.requests[0].hung_up.is_set)


@pytest.mark.parametrize("raised", [TimeoutError(), ConnectionResetError(), KeyError()])
async def test_what_a_listener_raises_passes_through(ask, service, raised):
    class Listener:
        def on_text(self, text):
            raise raised

    with pytest.raises(type(raised)) as caught:
        await ask(listener=Listener())
    assert caught.value is raised
    assert len(service.requests) == 1


async def test_redirects_are_not_followed_and_cookies_are_not_kept(ask, service):
    ask.connection["base_url"] = service.url.replace("127.0.0.1", "localhost")  # a jar ignores bare addresses
    moved = Raw(status=307, headers={"Location": "/v1/models", "Set-Cookie": "who=me"})
    service.script = in_turn(moved, "ok")
    with pytest.raises(ProviderError, match="redirect"):
        await ask()
    await ask()
    assert [request.headers.get("cookie") for request in service.all_requests] == [None, None]


async def test_the_proxy_of_the_environment_is_used_except_for_localhost(ask, service, monkeypatch):
    with OpenAIService(lambda request: "by proxy") as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        assert (await ask()).text == "ok"
        ask.connection["base_url"] = service.url.replace("127.0.0.1", "[::ffff:127.0.0.1]")
        assert (await ask()).text == "by proxy"


class Crowd:
    """Callers who each keep a slot until they are told to leave."""

    def __init__(self, gateway):
        self.gateway = gateway
        self.inside, self.waited, self.tasks = [], [], {}

    async def enter(self, names, cap, connection="main"):
        endpoint = Endpoint(connection, ConnectionSpec(kind="coze", max_concurrent=cap))
        for name in names:
            self.tasks[name] = asyncio.create_task(self._stay(name, endpoint))
        return await self.leave("")

    async def leave(self, names):
        for name in names:
            self.tasks[name].cancel()
        for _ in range(5):
            await asyncio.sleep(0)
        return "".join(self.inside)

    async def _stay(self, name, endpoint):
        async with self.gateway.slot(endpoint, lambda: self.waited.append(name)):
            self.inside.append(name)
            try:
                await asyncio.Future()
            finally:
                self.inside.remove(name)


async def test_slots_go_in_order_and_follow_a_changed_cap(gateway):
    crowd = Crowd(gateway)
    assert await crowd.enter("abcde", cap=2) == "ab"
    assert crowd.waited == ["c", "d", "e"]
    assert await crowd.leave("ac") == "bd"
    assert await crowd.enter("f", cap=3) == "bde"
    assert await crowd.enter("g", cap=1) == "bde"
    assert await crowd.leave("bd") == "e"
    assert await crowd.enter("z", cap=1, connection="other") == "ez"
    assert await crowd.leave("ez") == "f"
    assert await crowd.leave("fg") == ""


async def test_a_slot_given_to_a_caller_who_is_cancelled_in_that_instant_is_passed_on(gateway):
    crowd = Crowd(gateway)
    await crowd.enter("abc", cap=1)
    crowd.tasks["a"].cancel()
    await asyncio.sleep(0)
    assert await crowd.leave("b") == "c"
    await crowd.leave("c")


def test_importing_the_gateway_loads_no_client():
    program = (
        "import sys, lingloom.providers.gateway; print({'aiohttp', 'xllamacpp', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
