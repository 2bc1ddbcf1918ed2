import json

import pytest

from tests.audit.traces import NOTES, Run, saved, touba
from touba.air.codec import encode
from touba.audit.lines import render
from touba.audit.summary import summarise
from touba.audit.summary_text import summary_lines
from touba.compiler import compile_source
from touba.trace.reading import trace_from
from touba.trace.writing import refused_admission

RECALL = "tool:desk/Recall"


def printed(run, **outcome):
    return render(summary_lines(summarise(trace_from(run.trace(**outcome))))).splitlines()


def refuse(run, call_id, source):
    run.start(call_id, RECALL, source=source)
    about = {"call_id": call_id, "memory_ref": NOTES}
    run.emit("memory_access_refused", **about, access="read", reason="grant_missing")
    run.emit("failure_detected", call_id=call_id, runtime_error_code="MemoryGrantMissing")


def without_call_ids():
    """A trace in the manner of the reference implementation."""
    run = Run("run-7").emit("scope_entered")
    run.emit("call_started", caller_ref="strategy:desk/Main", target_ref="skill:desk/Look")
    for evidence in ("none", "digest_reported"):
        run.emit("call_started", caller_ref="skill:desk/Look", target_ref=RECALL)
        about = {"tool_ref": RECALL, "memory_ref": NOTES}
        run.emit("memory_access_authorized", **about, access="read")
        claim = {"operation": "read", "source_kind": "unknown", "integrity_evidence": "ignored"}
        run.emit("memory_provenance_observed", **about, **claim)
        integrity = {"operation": "read", "integrity_evidence": evidence, "digest": "ref:9"}
        run.emit("memory_integrity_observed", **about, **integrity)
        run.emit("call_completed", target_ref=RECALL)
    run.emit("call_completed", target_ref="skill:desk/Look").trace()
    for event in run.events:
        del event["observed_at"]
    return run


def test_a_trace_without_call_ids_or_times_has_counters_and_a_tree():
    lines = printed(without_call_ids())
    assert lines[:7] == [
        "Trace touba-trace-v1",
        "- run=run-7 module=module:desk entry=strategy:desk/Main",
        "- status=success events=15",
        "- reason=completed",
        "- memory_accesses authorized=2 refused=0",
        "- memory_metadata provenance_observed=2 integrity_observed=2 metadata_refused=0 "
        "integrity_refused=0 evidence=[digest_reported,none]",
        "",
    ]
    assert lines[8:12] == ["run Main", "└─ skill Look", "   ├─ tool Recall", "   │    read Notes"]


def test_lineage_of_such_a_trace_says_what_it_could_not_follow(tmp_path):
    done = touba("lineage", "ref:9", without_call_ids().save(tmp_path), "--format", "json")
    answer = json.loads(done.stdout)
    assert [it["tool_ref"] for it in answer["impact"]] == [RECALL, RECALL]
    assert "do not say what fed each call" in answer["notes"][0]


def test_model_calls_and_tokens_are_totalled():
    run = Run().emit("agent_model_called", call_id="1", input_tokens=30, output_tokens=4)
    run.emit("agent_model_called", call_id="2", input_tokens=12, runtime_error_code="Down")
    totals = "- model_calls total=2 failed=1 decisions_refused=0 input_tokens=42 output_tokens=4"
    assert totals in printed(run)


def test_a_refused_admission_names_its_code(tmp_path):
    trace = refused_admission("run-1", "ManifestInvalid", "manifest", 1e9)
    (tmp_path / "t.json").write_bytes(b"".join(trace.chunks()))
    lines = touba("inspect", tmp_path / "t.json").stdout.splitlines()
    assert lines[1:4] == ["- run=run-1", "- status=refused events=1", "- reason=ManifestInvalid"]
    assert lines[-1] == "- ManifestInvalid: manifest"


def test_repeats_fold_and_the_refusal_among_them_stays():
    run = Run()
    for index in range(1000):
        run.tool(f"c{index}", "Recall", read=str(index), source="desk.tb:4:9")
        if index == 700:
            refuse(run, "x", "desk.tb:4:9")
    lines = printed(run)
    assert len(lines) < 25
    assert any(line.startswith("├─ tool Recall (1,000 times)") for line in lines)
    assert lines[-1] == "- MemoryGrantMissing: read Notes (grant_missing)  in Recall at desk.tb:4:9"


def test_what_does_not_fit_is_counted_and_json_has_it_all(tmp_path):
    run = Run()
    for index in range(400):
        refuse(run, f"c{index}", f"desk.tb:{index}:1")
    lines = printed(run)
    assert len(lines) < 400
    assert any(line.startswith("… and 250 more calls") for line in lines)
    assert lines[-1].startswith("… and 350 more refusals")
    summary = json.loads(touba("inspect", run.save(tmp_path), "--format", "json").stdout)
    assert (len(summary["refusals"]), len(summary["calls"])) == (400, 401)


def test_colour_is_only_added_around_the_text():
    lines = list(summary_lines(summarise(trace_from(Run().trace()))))
    assert render(lines, colour=True).startswith("\x1b[1mTrace touba-trace-v1\x1b[0m\n")
    assert "\x1b" not in render(lines)


def test_a_trace_with_events_cut_out_says_so():
    run = Run().tool("1", "Recall", read="F")
    trace = run.trace()
    del trace["events"][2], trace["events"][-1]
    summary = summarise(trace_from(trace))
    assert summary.status == "unknown"
    assert len(summary.trace.notes) == 2


def test_a_trace_as_an_editor_saved_it_reads_the_same(tmp_path):
    run = Run().tool("1", "Recall", read="F")
    text = "\ufeff" + json.dumps(run.trace(), indent="\t").replace("\n", " \r\n")
    (tmp_path / "é t.json").write_bytes(text.encode())
    assert touba("inspect", tmp_path / "é t.json").stdout.splitlines() == printed(run)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (None, "AuditFileUnreadable"),
        (b'{"a":\n 1,}', "line 2, column"),
        (b"[" * 100_000, "nested too deeply"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b"[]", "AuditFileUnsupported"),
        (b'{"trace_protocol_version": "touba-trace-v9"}', "TraceInvalid"),
        (b'{"air_schema_version": "touba-air-v1"}', "AirInvalid"),
        (b'{"manifest_version": "touba-manifest-v1", "x": 1}', "InvalidToolBindingManifest"),
        (b'{"secrets_version": "touba-secrets-v1"}', "InvalidSecretsFile"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_summarised_exits_with_1(tmp_path, content, expected):
    if content is not None:
        (tmp_path / "f.json").write_bytes(content)
    done = touba("inspect", tmp_path / "f.json")
    assert (done.exit_code, done.stdout) == (1, "")
    assert expected in done.stderr
    assert "f.json" in done.stderr


def test_bad_usage_exits_with_2_and_keeps_the_trace(tmp_path):
    trace = Run().save(tmp_path)
    before = trace.read_bytes()
    for arguments in ((), (trace, "--format", "xml"), (trace, "--html", trace)):
        assert touba("inspect", *arguments).exit_code == 2
    assert trace.read_bytes() == before


BINDING = {
    "handler": {"kind": "process", "command": "canary", "args": ["canary"]},
    "grants": ["memory_read"],
    "effect_contract": None,
    "timeout_ms": 1,
    "max_payload_bytes": 1,
}
RESOURCE = {"kind": "memory_backend", "provider": "p", "grants": [], "config": {"a": "canary"}}
SECRET = {"source": "dotenv", "name": "canary", "path": ".env"}
HOST_FILES = {
    RECALL: {"manifest_version": "touba-manifest-v1", "bindings": {RECALL: BINDING}},
    NOTES: {
        "resource_bindings_schema_version": "touba-resource-bindings-v1",
        "resources": {NOTES: RESOURCE},
    },
    "WIKI_KEY": {"secrets_version": "touba-secrets-v1", "secrets": {"WIKI_KEY": SECRET}},
}


@pytest.mark.parametrize("style", ["text", "json"])
@pytest.mark.parametrize("item", HOST_FILES)
def test_host_files_are_summarised_without_their_values(tmp_path, item, style):
    (tmp_path / ".env").write_text("canary=canary")
    done = touba("inspect", saved(tmp_path / "f.json", HOST_FILES[item]), "--format", style)
    assert done.exit_code == 0
    assert item in done.stdout
    assert "canary" not in done.output


def test_source_and_its_air_give_the_same_items(tmp_path, pytestconfig):
    source = pytestconfig.rootpath / "examples/poisoned_note/payables.tb"
    (tmp_path / "air.json").write_bytes(encode(compile_source(source).program))
    first, second = (
        json.loads(touba("inspect", it, "--format", "json").stdout)
        for it in (source, tmp_path / "air.json")
    )
    assert (first.pop("artifact"), second.pop("artifact")) == ("source", "air")
    assert first == second
    assert first["items"]["tool:payables/SaveNote"]["memories"] == ["write memory:payables/Notes"]
    assert touba("inspect", source, "--html", tmp_path / "page.html").exit_code == 1


def test_source_with_errors_prints_its_diagnostics(tmp_path):
    (tmp_path / "a.tb").write_text("module a\nmemory Notes\nmemory Notes\n")
    done = touba("inspect", tmp_path / "a.tb")
    assert done.exit_code == 1
    assert "DuplicateMemoryDeclaration" in done.stderr
