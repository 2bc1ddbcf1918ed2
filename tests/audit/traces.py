"""Traces built event by event, for orders and sizes that are awkward to get from a real run."""

import json
from datetime import UTC, datetime
from hashlib import sha256

import typer
from typer.testing import CliRunner

from touba.cli.commands.inspect import inspect_command
from touba.cli.commands.lineage import lineage_command
from touba.cli.commands.seal import seal_app

NOTES = "memory:desk/Notes"
EPOCH = 1_772_000_000

_app = typer.Typer()
_app.command("inspect")(inspect_command)
_app.command("lineage")(lineage_command)
_app.add_typer(seal_app, name="seal")


def touba(*arguments):
    """Run a command in this process. Any exception but an exit fails the test."""
    return CliRunner().invoke(_app, list(map(str, arguments)), catch_exceptions=False)


def digest(text):
    return sha256(text.encode()).hexdigest()


class Run:
    def __init__(self, run_id="run-1", at=0, **start):
        self.run_id, self.now, self.events = run_id, EPOCH + at, []
        self.emit("run_started", entry_ref="strategy:desk/Main", **({"traces_gates": True} | start))

    def emit(self, kind, **payload):
        self.now += 0.001
        observed_at = datetime.fromtimestamp(self.now, UTC).isoformat()
        place = {"sequence_index": len(self.events), "observed_at": observed_at}
        self.events.append({**place, "kind": kind, "payload": payload})
        return self

    def start(self, call_id, target, **payload):
        return self.emit("call_started", call_id=call_id, target_ref=target, **payload)

    def tool(self, call_id, name, *, read=None, write=None, memory=NOTES, **payload):
        where = {"partition": payload.pop("partition")} if "partition" in payload else {}
        self.start(call_id, f"tool:desk/{name}", **payload)
        for mode, text in (("read", read), ("write", write)):
            if text is not None:
                self.access(call_id, mode, memory, **where)
                self.content(call_id, mode, text, memory, **where)
        return self.emit("call_completed", call_id=call_id)

    def access(self, call_id, mode, memory=NOTES, **payload):
        about = {"call_id": call_id, "memory_ref": memory, "access": mode}
        return self.emit("memory_access_authorized", **about, **payload)

    def content(self, call_id, operation, text, memory=NOTES, **payload):
        about = {"call_id": call_id, "memory_ref": memory, "operation": operation, **payload}
        return self.emit("memory_content_observed", **about, digest=digest(text))

    def trace(self, status="success", reason="completed"):
        if self.events[-1]["kind"] != "run_completed":
            self.emit("run_completed", status=status, reason=reason)
        run = {
            "run_id": self.run_id,
            "module_ref": "module:desk",
            "entry_ref": "strategy:desk/Main",
        }
        return {"trace_protocol_version": "touba-trace-v1", "run": run, "events": self.events}

    def save(self, folder):
        return saved(folder / f"{self.run_id}.json", self.trace())


def saved(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def busy_run():
    """Every kind of event that the readers treat specially."""
    run = Run("run-busy", principal={"customer": "c-1"}, initiator="desk").start(
        "s", "agent:desk/Clerk", source="desk.tb:40:9"
    )
    inside = {"parent_call_id": "s", "agent_ref": "agent:desk/Clerk"}
    tokens = {"input_tokens": 812, "output_tokens": 40, "duration_ms": 0.5}
    run.emit("agent_model_called", call_id="m", model="small", **tokens, **inside)
    run.emit("agent_decision_refused", runtime_error_code="AgentDecisionInvalid", **inside)
    run.emit("parallel_started", call_id="p", target_ref="tool:desk/Recall", **inside)
    run.start("r", "tool:desk/Recall", parent_call_id="p", fed_by=["m"], source="desk.tb:22:9")
    read = {"call_id": "r", "memory_ref": NOTES, "operation": "read", "partition": "c-1"}
    run.emit("memory_access_authorized", **read, access="read", owner_ref="agent:desk/Clerk")
    run.emit("secret_handle_authorized", call_id="r", secret_handle="WIKI_KEY")
    run.emit("tool_binding_authorized", call_id="r", resource_bindings=[{"provider": "sqlite"}])
    run.emit("memory_lock_waited", call_id="r", waited_ms=2)
    source = {"source_kind": "backend_import", "source_ref": "wiki:7", "writer_ref": "importer"}
    run.emit("memory_provenance_observed", **read, **source, written_at="2026-01-05T10:00:00Z")
    evidence = {"integrity_evidence": "digest_mismatch", "evidence_by": "runtime"}
    run.emit("memory_integrity_observed", **read, **evidence, digest="0" * 64, version_ref="v2")
    run.content("r", "read", "F", partition="c-1").emit("call_completed", call_id="r")
    run.emit("parallel_completed", call_id="p", status="success")
    run.emit("influence_joined", call_id="j", fed_by=["r", "m"])
    run.emit("user_interaction_requested", call_id="q", fed_by=["j"], **inside)
    run.emit("user_interaction_answered", call_id="q", subject_ref="clerk")
    run.start("w", "tool:desk/Store", fed_by=["q"], source="desk.tb:31:9", **inside)
    run.events[-1]["payload"] |= {"untrusted": {"body": [NOTES]}, "untrusted_decision": [NOTES]}
    run.emit(
        "human_approval_requested", call_id="a", parent_call_id="w", tool_ref="tool:desk/Store"
    )
    run.emit("human_approval_approved", call_id="a", subject_ref="manager", attested_roles=["lead"])
    run.emit("tool_approval_authorized", call_id="w", subject_ref="manager", fed_by=["a"])
    run.emit("effect_dispatched", call_id="w").emit(
        "effect_settled", call_id="w", outcome="unknown"
    )
    run.emit("memory_write_uncertain", call_id="w", memory_ref=NOTES, access="write", reason="late")
    run.content("w", "write", "G")
    run.emit("failure_detected", call_id="w", runtime_error_code="ToolHandlerTimeout")
    run.emit("fallback_selected", call_id="s", target_ref="tool:desk/Recall")
    run.start("x", "tool:desk/Recall", source="desk.tb:35:9", **inside)
    code = {"call_id": "x", "runtime_error_code": "MemoryIntegrityRefused"}
    run.emit(
        "memory_integrity_refused", **(read | code), reason="digest_revoked", digest=digest("G")
    )
    run.emit("failure_detected", **code, failure_family="authority")
    return run.emit("call_completed", call_id="s")


def with_planted(value, planted):
    """A trace with a text added to every field, in a way that keeps its links whole."""
    structural = ("kind", "observed_at", "trace_protocol_version", "operation")
    if isinstance(value, dict):
        return {k: it if k in structural else with_planted(it, planted) for k, it in value.items()}
    if isinstance(value, list):
        return [with_planted(it, planted) for it in value]
    return value + planted if isinstance(value, str) else value
