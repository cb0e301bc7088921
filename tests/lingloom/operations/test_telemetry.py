import json
import logging
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from lingloom.operations.logs import JsonFormatter, TextFormatter
from tests.support.openai_service import Answer, error
from tests.support.server import Server
from tests.support.teams import by_agent

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture
def collector():
    """Takes OTLP over HTTP. `bodies` lists each path and what was sent to it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append((self.path, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}


def received(collector, path, kind):
    return [kind.FromString(body) for where, body in collector.bodies if where == path]


async def test_a_server_exports_turns_and_calls_in_the_genai_conventions(loom, home, service, collector):
    service.script = by_agent(judge=[Answer("private answer", usage=(7, 2)), error(400, "private error")])
    (home / ".env").write_text(f"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{collector.server_port}\n")
    body = {"model": "panel", "messages": [{"role": "user", "content": "private question"}]}
    with Server(OTEL_SERVICE_NAME="desk-7", NO_PROXY="127.0.0.1") as server:
        client = server.client((await loom.accounts.create_key("admin")).secret)
        client.post(
            "/v1/chat/completions", json=body, headers={"traceparent": f"00-{TRACE_ID}-{'1' * 16}-01"}
        )
        client.post("/v1/chat/completions", json=body)
        assert server.stop() == 0
    assert not any(b"private" in body for _, body in collector.bodies)

    exports = [
        r
        for sent in received(collector, "/v1/traces", ExportTraceServiceRequest)
        for r in sent.resource_spans
    ]
    assert {attributes(export.resource)["service.name"] for export in exports} == {"desk-7"}
    spans = [span for export in exports for scope in export.scope_spans for span in scope.spans]
    done, failed = [span for span in spans if span.name == "invoke_agent panel"]
    calls = {span.name: attributes(span) for span in spans if span.parent_span_id == done.span_id}
    assert done.trace_id.hex() == TRACE_ID != failed.trace_id.hex()
    assert calls.keys() == {"chat writer", "chat coder", "chat qa_lead", "chat judge"}
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "server.port": service.port,
    }
    expected |= {"gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 2}
    assert expected.items() <= calls["chat judge"].items()
    assert failed.status.code == failed.status.STATUS_CODE_ERROR
    assert attributes(failed)["lingloom.turn.status"] == "failed"

    (export,) = received(collector, "/v1/metrics", ExportMetricsServiceRequest)[-1].resource_metrics
    points = {m.name: m.histogram.data_points for scope in export.scope_metrics for m in scope.metrics}
    tokens = [
        p for p in points["gen_ai.client.token.usage"] if attributes(p)["gen_ai.request.model"] == "judge"
    ]
    assert {attributes(point)["gen_ai.token.type"]: point.sum for point in tokens} == {
        "input": 7,
        "output": 2,
    }
    assert sum(point.count for point in points["gen_ai.client.operation.duration"]) == 8


ASK_AND_LOG = """
import asyncio, sys
from lingloom import Loom
from lingloom.operations.logs import configure_logging
async def main():
    async with Loom() as loom:
        configure_logging(loom.settings)
        print((await loom.ask("solo", "private question", conversation="c")).id)
asyncio.run(main())
print(any(name.startswith("opentelemetry") for name in sys.modules))
"""


async def test_with_no_exporter_nothing_is_loaded_and_the_log_names_the_turn(loom):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    done = subprocess.run([sys.executable, "-c", ASK_AND_LOG], env=env, capture_output=True, text=True)
    (line,) = map(json.loads, done.stderr.splitlines())
    assert done.stdout.split() == [str(line["turn_id"]), "False"]
    assert {"conversation": "c", "turn": 1, "team": "solo", "status": "done"}.items() <= line.items()
    assert "private" not in done.stderr


def test_a_record_stays_one_line_whatever_it_quotes():
    record = logging.makeLogRecord({"msg": "said %s", "args": ("a\nb\x1b[2J\ud800",), "who": "c\nd"})
    assert json.loads(JsonFormatter().format(record))["message"] == "said a\nb\x1b[2J\ud800"
    for formatter in (JsonFormatter(), TextFormatter()):
        assert not {"\n", "\x1b"} & set(formatter.format(record))
