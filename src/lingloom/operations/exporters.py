"""OpenTelemetry's set-up, from its standard variables. With no exporter named, none of it is imported."""

import os
import sys
from functools import cache
from importlib import import_module
from typing import Any

from lingbase import __version__
from lingbase.errors import Refusal
from lingloom.settings import Settings

_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}
# For each signal: the SDK's module, the OTLP exporters' module, and what their classes are called.
_SIGNALS = {
    "TRACES": ("trace", "trace_exporter", "Span"),
    "METRICS": ("metrics", "metric_exporter", "Metric"),
}


def start_telemetry(settings: Settings) -> None:
    for name, value in settings.file_variables().items():
        if name.startswith("OTEL_") and value:
            os.environ.setdefault(name, value)  # the SDK looks nowhere else
    if _variable("OTEL_SDK_DISABLED") != "true" and any(map(_wanted, _SIGNALS)):
        _start()


@cache
def _start() -> None:
    """Once in a process. The providers send what is left as it exits."""
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from lingloom.operations.tracing import trace_turns

    # Processes that share a name would overwrite each other's counts.
    ours = {"service.name": "lingloom", "service.version": __version__}
    resource = Resource.create({**ours, "service.instance.id": os.urandom(8).hex()})
    resource = resource.merge(OTELResourceDetector().detect())
    tracers = TracerProvider(resource=resource)
    for kind in _wanted("TRACES"):
        tracers.add_span_processor(BatchSpanProcessor(_exporter("TRACES", kind)))
    readers = [PeriodicExportingMetricReader(_exporter("METRICS", kind)) for kind in _wanted("METRICS")]
    meters = MeterProvider(metric_readers=readers, resource=resource)
    trace_turns(tracers, meters)


def _wanted(signal: str) -> list[str]:
    has_endpoint = _variable(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    kinds = _variable(f"OTEL_{signal}_EXPORTER") or ("otlp" if has_endpoint else "none")
    return [kind for kind in map(str.strip, kinds.split(",")) if kind not in ("none", "")]


def _exporter(signal: str, kind: str) -> Any:
    sdk, otlp, thing = _SIGNALS[signal]
    if kind == "console":
        console = getattr(import_module(f"opentelemetry.sdk.{sdk}.export"), f"Console{thing}Exporter")
        return console(out=sys.stderr)  # standard output is the command's reply
    if kind != "otlp":
        raise Refusal("invalid_setting", f"OTEL_{signal}_EXPORTER has {kind!r}. Choose: otlp, console, none.")
    named = _variable(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    if (protocol := _PROTOCOLS.get(named or "http/protobuf")) is None:
        raise Refusal("invalid_setting", f"The OTLP protocol is {named!r}. Choose: {', '.join(_PROTOCOLS)}.")
    module = import_module(f"opentelemetry.exporter.otlp.proto.{protocol}.{otlp}")
    return getattr(module, f"OTLP{thing}Exporter")()


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip().lower() for name in names)), "")
