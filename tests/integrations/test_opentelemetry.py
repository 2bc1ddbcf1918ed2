import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain, zip_longest

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions
from opentelemetry.trace import SpanKind, StatusCode

from tests.audit.traces import Run, busy_run
from tests.project import DESK, Model, choose
from touba.diagnostics import ToubaError
from touba.integrations import opentelemetry
from touba.integrations.opentelemetry import exporting, listener

CLERK = """
agent Clerk
    responsibility "Look an entry up."
    gives Text
    uses Fetch
    memory Ledger read
    callable_by strategy Main

strategy Main
    gives Text
    uses Clerk
    do
        Clerk
            into found
        give found
"""


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [it for it in os.environ if it.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def spans():
    return InMemorySpanExporter()


@pytest.fixture
def on_event(spans):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    return listener(tracer_provider=provider)


@pytest.fixture
def receiver(monkeypatch):
    """What an OTLP receiver on loopback was sent: the headers and the body of each request."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append((self.headers, ExportTraceServiceRequest.FromString(body)))
            self.send_response_only(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield received
        server.shutdown()


def events_of(run):
    return [{**event, "run_id": run.run_id} for event in run.events]


def ended(run, **outcome):
    run.trace(**outcome)
    return events_of(run)


def tree(spans):
    """Each span's name, with its parent's and its status."""
    finished = spans.get_finished_spans()
    names = {it.context.span_id: it.name for it in finished}
    return [
        (it.name, it.parent and names[it.parent.span_id], it.attributes["touba.status"])
        for it in finished
    ]


def test_a_real_run_gives_spans_by_the_conventions_and_no_value(project, on_event, spans):
    project.source(DESK, CLERK)
    project.bind("Fetch", "read")["memories"][0]["content"] = "result"
    replies = [
        {"target_ref": "tool:desk/Fetch", "arguments": {"key": "canary"}},
        {"action": "answer_directly", "result": "canary"},
    ]
    config = {"file": project.write("replies.json", replies).name}
    model = {"kind": "decision_provider", "provider": "scripted", "grants": [], "config": config}
    project.resources["agent:desk/Clerk"] = model
    with project.runtime(on_event=on_event) as runtime:
        runtime.run()
    assert tree(spans) == [
        ("chat", "invoke_agent Clerk", "success"),
        ("execute_tool Fetch", "invoke_agent Clerk", "success"),
        ("chat", "invoke_agent Clerk", "success"),
        ("invoke_agent Clerk", "invoke_workflow Main", "success"),
        ("invoke_workflow Main", None, "success"),
    ]
    finished = spans.get_finished_spans()
    known = {it for name, it in vars(conventions).items() if name.startswith("GEN_AI_")}
    assert {key for it in finished for key in it.attributes if "gen_ai" in key} <= known
    operations = {it.value for it in conventions.GenAiOperationNameValues}
    assert {it.attributes["gen_ai.operation.name"] for it in finished} <= operations
    assert "canary" not in "".join(it.to_json() for it in finished)


def test_tokens_times_and_errors_are_kept_and_people_are_not(on_event, spans):
    for event in ended(busy_run(), status="failure", reason="Broken"):
        on_event(event)
    chat, recall, store, *_, run = finished = spans.get_finished_spans()
    assert (chat.name, chat.kind) == ("chat small", SpanKind.CLIENT)
    assert chat.attributes["gen_ai.usage.input_tokens"] == 812
    assert chat.end_time - chat.start_time == 500_000
    assert ("execute_tool Recall", "invoke_agent Clerk", "success") in tree(spans)
    assert recall.status.status_code == StatusCode.UNSET
    for span, code in ((store, "ToolHandlerTimeout"), (run, "Broken")):
        assert (span.status.status_code, span.attributes["error.type"]) == (StatusCode.ERROR, code)
    exported = "".join(it.to_json() for it in finished)
    assert not [it for it in ('"c-1"', "manager", "wiki:7", "WIKI_KEY") if it in exported]


def test_interleaved_runs_stay_apart(on_event, spans):
    runs = [ended(Run(name).tool("1", name.upper())) for name in "ab"]
    for event in chain.from_iterable(zip_longest(*runs)):
        on_event(event)
    tool_a, tool_b, run_a, run_b = spans.get_finished_spans()
    assert (tool_a.parent, tool_b.parent) == (run_a.context, run_b.context)
    assert run_a.context.trace_id != run_b.context.trace_id


def test_a_resumed_run_gets_spans_for_the_calls_that_it_paused_in(project, on_event, spans):
    project.source(DESK, CLERK)
    project.bind("Fetch", "read")["approval_policy"] = {}
    models = {"Clerk": Model(choose("Fetch", key="k"))}
    with project.runtime(models=models, on_event=on_event) as runtime:
        run_id = runtime.run().run_id
        runtime.approve(run_id, by="eva")
        runtime.resume(run_id)
    assert [it for it in tree(spans) if not it[0].startswith("chat")] == [
        ("execute_tool Fetch", "invoke_agent Clerk", "unfinished"),
        ("invoke_agent Clerk", "invoke_workflow Main", "unfinished"),
        ("invoke_workflow Main", None, "stopped"),
        ("execute_tool Fetch", "invoke_agent Clerk", "success"),
        ("invoke_agent Clerk", "invoke_workflow", "success"),
        ("invoke_workflow", None, "success"),
    ]


def test_a_session_is_one_trace(project, on_event, spans):
    project.source(DESK, CLERK)
    project.bind("Fetch", "read")
    with project.runtime(on_event=on_event) as runtime, runtime.session("Clerk") as session:
        session.call("Fetch", {"key": "k"})
    tool, *_, run = spans.get_finished_spans()
    assert (tool.name, run.name, run.parent) == (
        "execute_tool Fetch",
        "invoke_workflow Clerk",
        None,
    )
    assert {it.context.trace_id for it in spans.get_finished_spans()} == {run.context.trace_id}


def test_runs_and_calls_that_never_end_are_not_kept_for_ever(on_event, spans, monkeypatch):
    monkeypatch.setattr(opentelemetry, "MOST_OPEN_RUNS", 2)
    monkeypatch.setattr(opentelemetry, "MOST_OPEN_CALLS", 2)
    busy = Run("busy")
    for index in range(5):
        busy.start(str(index), "tool:desk/Hang")
    for event in events_of(busy):
        on_event(event)
    assert len(spans.get_finished_spans()) == 3
    for name in "xy":
        on_event(*events_of(Run(name)))
    assert [status for *_, status in tree(spans)] == ["unfinished"] * 6


def test_exporting_follows_the_standard_variables(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=desk")
    for service in ("touba", "shop"):
        with exporting() as on_event:
            for event in events_of(Run().tool("1", "Recall")):
                on_event(event)
        headers, request = receiver.pop()
        [sent] = request.resource_spans
        assert headers["x-team"] == "desk"
        about = {it.key: it.value.string_value for it in sent.resource.attributes}
        assert about["service.name"] == service
        names = [it.name for it in sent.scope_spans[0].spans]
        assert names == ["execute_tool Recall", "invoke_workflow Main"]
        monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")


def test_the_console_exporter_keeps_off_standard_output(receiver, monkeypatch, capsys):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    with exporting() as on_event:
        on_event(*events_of(Run()))
    printed = capsys.readouterr()
    assert (receiver, printed.out, "invoke_workflow Main" in printed.err) == ([], "", True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_an_error(receiver, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ToubaError) as raised, exporting():
        pass
    assert raised.value.code == "TelemetrySettingsInvalid"


def test_a_missing_library_names_its_extra(receiver, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    with pytest.raises(ToubaError) as raised, exporting():
        pass
    assert "touba[otel]" in raised.value.help
