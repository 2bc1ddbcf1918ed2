"""A run's events as OpenTelemetry spans, by the GenAI conventions and without any value."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from touba.air.refs import kind_of, name_of
from touba.diagnostics import ToubaError
from touba.integrations._results import missing_extra

try:
    from opentelemetry.context import Context
    from opentelemetry.trace import (
        Span,
        SpanKind,
        StatusCode,
        Tracer,
        TracerProvider,
        get_tracer,
        set_span_in_context,
    )
except ImportError:
    raise missing_extra("otel") from None

__all__ = ["listener"]

MOST_OPEN_RUNS = 10_000
MOST_OPEN_CALLS = 4096
"""In one run. Past either bound, the span that has waited longest is ended as unfinished."""

_Listener = Callable[[Mapping[str, Any]], None]
_Payload = Mapping[str, Any]

_OPERATIONS = {"agent": "invoke_agent", "tool": "execute_tool"}
_OPENINGS = ("call_started", "parallel_started")
_CLOSINGS = ("call_completed", "parallel_completed", "failure_detected")
_MODEL_ATTRIBUTES = {
    "provider": "gen_ai.provider.name",
    "model": "gen_ai.request.model",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
}


def listener(tracer_provider: TracerProvider | None = None) -> _Listener:
    """An `on_event` that makes spans with `tracer_provider`, or else with the global one."""
    return _Spans(get_tracer("touba", tracer_provider=tracer_provider))


@contextmanager
def exporting() -> Iterator[_Listener]:
    """A listener that exports as the standard `OTEL_` variables say, and flushes at the end."""
    try:
        provider = _provider_from_environment()
    except ImportError:
        raise missing_extra("otel") from None
    except (ValueError, OSError, RuntimeError):
        # The library's message may quote a header, which may be a credential.
        message = "an `OTEL_` variable has a value that OpenTelemetry does not accept"
        raise ToubaError("TelemetrySettingsInvalid", message) from None
    spans = _Spans(provider.get_tracer("touba"))
    try:
        yield spans
    finally:
        spans.end_all()
        provider.shutdown()


def _provider_from_environment() -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk import trace
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    # Standard output may be carrying the run's result.
    exporters: dict[str, Callable[[], Any]] = {
        "otlp": OTLPSpanExporter,
        "console": lambda: ConsoleSpanExporter(out=sys.stderr),
    }
    names = {it.strip() for it in (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").split(",")}
    if not names <= {*exporters, "none"}:
        message = "OTEL_TRACES_EXPORTER must be otlp, console or none"
        raise ToubaError("TelemetrySettingsInvalid", message)
    protocols = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    variable = next(filter(os.environ.get, protocols), None)
    if "otlp" in names and variable and os.environ[variable].strip() != "http/protobuf":
        help = "For another protocol, give your own provider to `listener`."
        raise ToubaError("TelemetrySettingsInvalid", f"{variable} must be http/protobuf", help=help)
    resource = Resource.create({"service.name": "touba"}).merge(OTELResourceDetector().detect())
    provider = trace.TracerProvider(resource=resource, shutdown_on_exit=False)
    for name in sorted(names - {"none"}):
        provider.add_span_processor(BatchSpanProcessor(exporters[name]()))
    return provider


class _Spans:
    """Sorts the events of concurrent runs by run."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._runs: dict[str, _Run] = {}
        self._lock = threading.Lock()

    def __call__(self, event: Mapping[str, Any]) -> None:
        run_id, kind, payload = event["run_id"], event["kind"], event.get("payload") or {}
        at = round(datetime.fromisoformat(event["observed_at"]).timestamp() * 1e6) * 1000
        with self._lock:
            run = self._runs.pop(run_id, None)
            if run and kind == "run_started":
                run.end("unfinished")
            if not run or kind == "run_started":
                run = _Run(self._tracer, run_id, payload.get("entry_ref", ""), at)
            run.add(kind, payload, at)
            if kind == "run_completed":
                run.end(payload.get("status", ""), payload.get("reason"))
            elif kind == "admission_refused":
                run.end("failure", payload.get("code"))
            else:
                self._runs[run_id] = run  # Put back last, so that the first has been idle longest.
            if len(self._runs) > MOST_OPEN_RUNS:
                self._runs.pop(next(iter(self._runs))).end("unfinished")

    def end_all(self) -> None:
        with self._lock:
            while self._runs:
                self._runs.popitem()[1].end("unfinished")


class _OpenCall(NamedTuple):
    span: Span | None
    """Skills, functions and `parallel` groups have none."""
    context: Context
    """The parent of what is called inside it."""


class _Run:
    def __init__(self, tracer: Tracer, run_id: str, entry_ref: str, at: int) -> None:
        self._tracer, self._run_id = tracer, run_id
        self._started = self._latest = at
        self._calls: dict[str, _OpenCall] = {}
        name = name_of(entry_ref)
        # The events of a resumed run do not say what its entry is.
        about = {"gen_ai.workflow.name": name, "touba.ref": entry_ref} if entry_ref else {}
        self._span = self._start("invoke_workflow", name, Context(), at, about)
        self._context = set_span_in_context(self._span, Context())

    def add(self, kind: str, payload: _Payload, at: int) -> None:
        self._latest = max(self._latest, at)
        call_id = payload.get("call_id")
        if kind == "agent_model_called":
            self._add_model_call(payload, at)
        elif call_id and kind in _OPENINGS:
            self._close(call_id, "unfinished")
            ref = payload.get("target_ref", "") if kind == "call_started" else ""
            self._open(call_id, ref, payload, at)
        elif call_id and kind == "tool_binding_authorized" and call_id not in self._calls:
            # A resumed run does not repeat the start of the call that it paused in.
            self._open(call_id, payload.get("tool_ref", ""), payload, at)
        elif call_id and kind in _CLOSINGS:
            if call_id not in self._calls and kind != "parallel_completed":
                call_id = self._reopen(call_id, payload)
            code = payload.get("runtime_error_code")
            self._close(call_id, "failure" if code else "success", code)

    def end(self, status: str, reason: str | None = None) -> None:
        for call_id in reversed(list(self._calls)):
            self._close(call_id, "unfinished")
        if reason:
            self._span.set_attribute("touba.reason", reason)
        _end(self._span, self._latest, status, reason if status == "failure" else None)

    def _open(self, call_id: str, ref: str, payload: _Payload, at: int) -> None:
        span, context, kind = None, self._parent(payload), kind_of(ref)
        if operation := _OPERATIONS.get(kind):
            name = name_of(ref)
            identity = {
                "agent": {"gen_ai.agent.id": ref},
                "tool": {"gen_ai.tool.call.id": call_id, "gen_ai.tool.type": "function"},
            }
            about = {f"gen_ai.{kind}.name": name, "touba.ref": ref, **identity[kind]}
            span = self._start(operation, name, context, at, about)
            context = set_span_in_context(span, context)
        self._calls[call_id] = _OpenCall(span, context)
        if len(self._calls) > MOST_OPEN_CALLS:
            self._close(next(iter(self._calls)), "unfinished")

    def _reopen(self, call_id: str, payload: _Payload) -> str:
        """Give a span to a call that began before a resume, unless it is an agent that has one."""
        ref: str = payload.get("target_ref", "")
        if ref in self._calls:
            return ref
        self._open(call_id, ref, payload, self._started)
        return call_id

    def _close(self, call_id: str, status: str, code: str | None = None) -> None:
        if (call := self._calls.pop(call_id, None)) and call.span:
            _end(call.span, self._latest, status, code)

    def _add_model_call(self, payload: _Payload, at: int) -> None:
        """A model call is traced once, at its end."""
        about = {name: payload[key] for key, name in _MODEL_ATTRIBUTES.items() if key in payload}
        began = at - round(payload.get("duration_ms", 0) * 1e6)
        model, code = payload.get("model", ""), payload.get("runtime_error_code")
        span = self._start("chat", model, self._parent(payload), began, about, SpanKind.CLIENT)
        _end(span, at, "failure" if code else "success", code)

    def _parent(self, payload: _Payload) -> Context:
        if parent := self._calls.get(payload.get("parent_call_id", "")):
            return parent.context
        agent = payload.get("agent_ref")
        if not agent or agent == payload.get("target_ref"):
            return self._context
        if agent not in self._calls:  # It began before a resume, so only its ref is known.
            self._open(agent, agent, {}, self._started)
        return self._calls[agent].context

    def _start(
        self,
        operation: str,
        name: str,
        parent: Context,
        at: int,
        about: _Payload,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> Span:
        attributes = {"gen_ai.operation.name": operation, "touba.run_id": self._run_id, **about}
        title = f"{operation} {name}".strip()
        return self._tracer.start_span(title, parent, kind, attributes, start_time=at)


def _end(span: Span, at: int, status: str, code: str | None) -> None:
    span.set_attribute("touba.status", status)
    if code:
        span.set_attribute("error.type", code)
        span.set_status(StatusCode.ERROR)
    span.end(at)
