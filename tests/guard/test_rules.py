"""Each rule of authority, tripped alone."""

import json
from pathlib import Path

import pytest
from attrs import evolve

from tests.fuzz.contracts import KNOWN_SECRET
from tests.fuzz.stage import checked, events, everything_said
from tests.guard.desk import CLERK, LOG, MAIN, NOTES, PING, RECALL, SEARCH, SOURCE, STORE, call, ok
from touba.air.refs import MemoryAccess
from touba.diagnostics.catalogue import CATALOGUE
from touba.guard import rules
from touba.guard.composition import refuse_call
from touba.guard.preflight import preflight
from touba.guard.verdicts import Permit
from touba.host.files import HostPaths

NEAR_MISSES = [{"ref": NOTES, "access": "write"}, {"ref": LOG, "access": "read"}]
COMPENSATED = {"kind": "external_write", "retry_mode": "none", "compensation": {"entry_ref": MAIN}}


def without_manifest(desk):
    desk.manifest = None


def recall(**changes):
    return lambda desk: desk.bindings[RECALL].update(changes)


def ping(**changes):
    return lambda desk: desk.bindings[PING].update(changes)


def notes(**changes):
    return lambda desk: desk.backends[NOTES].update(changes)


def unlisted_secret(desk):
    desk.secrets = {"secrets": {}}


def required_secret(desk):
    desk.backends[NOTES].update(secrets=["DESK_KEY"], required_secrets=["DESK_KEY"])
    desk.source_secret(status="revoked")


def unpinned_server(desk):
    desk.edit_air(NOTES, per="customer")
    desk.bindings[RECALL]["handler"] = {"kind": "mcp", "command": "server", "tool": "recall"}
    desk.principal = {"customer": "c-1"}


# The code and the event's reason, then the entry, what spoils the host, and a part of the advice.
# fmt: off
CASES = {
    ("MemoryBindingMissing", "manifest_missing"): ("Main", without_manifest, "--host DIR"),
    ("ToolBindingManifestMissing", None): ("Call", without_manifest, "--host DIR"),
    ("MemoryBindingMissing", "binding_missing"): (
        "Main", lambda it: it.bindings.pop(RECALL), RECALL),
    ("ToolBindingMissing", None): ("Call", lambda it: it.bindings.pop(PING), PING),
    ("ToolBindingReviewRequired", None): ("Main", recall(effect_contract=None), "effect_contract"),
    ("MemoryGrantMissing", "grant_missing"): (
        "Main", recall(grants=["memory_write"]), 'touba.manifest.json, add "memory_read"'),
    ("SecretReadGrantMissing", "grant_missing"): ("Call", ping(grants=["network"]), "secret_read"),
    ("MemoryNotGrantedToBinding", "binding_memory_missing"): (
        "Main", recall(memories=NEAR_MISSES),
        f'{{"ref": "{NOTES}", "access": "read"}}'),
    ("MemoryNotGrantedToOwner", "owner_scope_missing"): (
        "Main", lambda it: it.edit_air(MAIN, memory_scopes=(MemoryAccess(NOTES, "write"),)),
        "`memory Notes read` to strategy Main"),
    ("ResourceBindingMissing", "resource_binding_missing"): (
        "Main", lambda it: setattr(it, "resources", None), f'touba.resources.json, add "{NOTES}"'),
    ("ResourceBindingInactive", "resource_binding_inactive"): (
        "Main", notes(active=False), '"active": true'),
    ("ResourceBindingGrantMissing", "resource_grant_missing"): (
        "Main", notes(grants=["memory.write", "memory_read"]), '"memory.read"'),
    ("ToolCapabilityNotGranted", None): ("Call", ping(grants=["secret_read"]), 'add "network"'),
    ("SecretRequiredButNotBound", "binding_secret_missing"): ("Call", ping(secrets=[]), "DESK_KEY"),
    ("ResourceBindingSecretMissing", "required_secret_missing"): (
        "Main", required_secret, "DESK_KEY"),
    ("SecretNotResolved", "profile_missing"): ("Call", unlisted_secret, "in touba.secrets.json"),
    ("SecretHandleRevoked", "revoked"): (
        "Call", lambda it: it.source_secret(status="revoked"), "In touba.secrets.json"),
    ("SecretHandleExpired", "expired"): (
        "Call", lambda it: it.source_secret(expires_at="1970-01-01T00:00:00Z"), "expires_at"),
    ("SecretNotResolved", "unresolved"): (
        "Call", lambda it: it.environment.update(DESK_KEY=""), "environment variable DESK_KEY"),
    ("SecretNotGrantedToAgent", "agent_scope_missing"): (
        "Delegate", lambda it: it.manifest.pop("agent_secret_scopes"), CLERK),
    ("PartitionNotPinned", "partition_not_pinned"): ("Main", unpinned_server, "`pins PARAMETER"),
    ("UntrustedFlowRefused", None): (
        "Write", lambda it: it.edit_air(STORE, untrusted=True), "`endorses`"),
    ("HandlerSandboxUnsupportedPolicy", None): (
        "Main", recall(sandbox={"required": True}, handler={"kind": "supplied"}), '"worker"'),
    ("HumanApprovalAuthorityRequired", None): (
        "Main", recall(approval_policy={"exclude_signers": "authors"}), "distinct_from"),
}
# fmt: on


def test_every_rule_has_a_case_and_they_are_in_order():
    assert [(it.code, it.reason) for it in rules.BINDING_RULES + rules.GRANT_RULES] == list(CASES)


@pytest.mark.parametrize(("code", "reason"), CASES)
def test_a_rule_refuses_before_dispatch_and_the_host_check_foresees_it(desk, code, reason):
    entry, spoil, advice = CASES[code, reason]
    assert desk.run(entry).reason == "completed"
    spoil(desk)
    outcome = desk.run(entry)
    assert (outcome.reason, desk.permits, CATALOGUE[code].family) == (code, [], "authority")
    assert advice in outcome.failure.help
    refused = events(outcome, "memory_access_refused") + events(outcome, "secret_handle_refused")
    assert [it["reason"] for it in refused] == [reason] * bool(reason)
    assert not events(outcome, "tool_binding_authorized")
    severity = "warning" if reason == "unresolved" else "error"
    foreseen = [(it.code, it.message, it.severity) for it in desk.check()]
    assert (code, outcome.failure.message, severity) in foreseen


def test_a_sound_host_has_nothing_to_report(desk):
    desk.edit_air(CLERK, uses=(PING, NOTES))  # `uses` may name what cannot be called.
    desk.backends[LOG].update(secrets=["DESK_KEY"], required_secrets=["DESK_KEY"])
    desk.bindings[SEARCH]["secrets"] = ["DESK_KEY"]
    desk.bindings[SEARCH]["grants"].append("secret_read")
    assert desk.check() == []
    assert desk.admit().request["resource_bindings"][0].keys().isdisjoint({"limits", "config"})


def test_advice_names_the_files_that_were_given(desk):
    paths = HostPaths(Path("prod/m.json"), Path("prod/r.json"))
    desk.bindings[RECALL]["grants"] = []
    desk.backends[LOG]["active"] = False
    found = preflight(desk.program.program, evolve(desk.host(), paths=paths), 0)
    assert [it.help.split(",")[0] for it in found] == ["In prod/m.json", "In prod/r.json"]


def test_the_host_check_lists_each_fault_once(desk):
    desk.bindings[PING].update(grants=[])
    desk.environment.clear()
    desk.backends[LOG].update(active=False, grants=[])
    assert sorted(it.code for it in desk.check() if it.severity == "error") == [
        *("ResourceBindingGrantMissing", "ResourceBindingInactive"),
        *("SecretReadGrantMissing", "ToolCapabilityNotGranted"),
    ]


def test_a_required_secret_that_is_not_granted_is_a_warning_and_is_withheld(desk):
    desk.backends[LOG].update(secrets=["DESK_KEY"], required_secrets=["DESK_KEY"])
    [found] = desk.check()
    assert (found.code, found.severity) == ("ResourceBindingSecretMissing", "warning")
    assert (desk.run("Find", ok([])).reason, desk.permits[0].secrets) == ("completed", {})
    desk.environment.clear()
    assert [it.severity for it in desk.check() if "Search" in it.message] == ["warning"] * 2
    assert desk.run("Find", ok([])).reason == "ResourceBindingSecretMissing"


def test_the_host_check_sees_fallbacks_and_stops_at_a_refused_call(desk):
    skill = "skill Try\n    takes key as Text\n    gives Text\n    uses {0}\n    uses Store\n"
    skill += "    memory Notes write\n    do\n        Store\n        give key\n"
    skill += "    on failure handler\n        fallback {0}\n"
    source = SOURCE[: SOURCE.index("strategy Call")].replace("strategy Delegate", "strategy Main")
    del desk.bindings[PING]
    desk.program = checked(source + skill.format("Ping").replace("fallback Ping", "stop"))
    assert desk.check() == []
    for fallback, code in [
        ("Ping", "ToolBindingMissing"),
        ("Clerk", "UnauthorizedAgentInvocation"),
    ]:
        desk.program = checked(source + skill.format(fallback))
        assert [it.code for it in desk.check()] == [code]
        assert desk.run("Try", {"ok": False}).reason == code


def test_a_refusal_has_an_event_for_each_access_and_names_the_first(desk):
    desk.bindings[SEARCH]["memories"] = []
    outcome = desk.run("Find")
    about = {"call_id": "1", "tool_ref": SEARCH, "reason": "binding_memory_missing"}
    about |= dict.fromkeys(("caller_ref", "owner_ref"), "strategy:app/Find")
    assert events(outcome, "memory_access_refused") == [
        {**about, "memory_ref": NOTES, "access": "read"},
        {**about, "memory_ref": LOG, "access": "append"},
    ]
    assert "read memory Notes" in outcome.failure.message


def test_a_refused_secret_is_traced_by_its_handle(desk):
    desk.manifest["agent_secret_scopes"][CLERK] = ["ANOTHER_KEY"]
    [event] = events(desk.run("Delegate"), "secret_handle_refused")
    assert event.items() >= {"agent_ref": CLERK, "secret_handle": "DESK_KEY"}.items()


def test_a_tool_that_requires_nothing_lacks_a_binding_rather_than_a_manifest(desk):
    desk.edit_air(PING, requires=(), secrets=())
    desk.manifest = None
    assert desk.run("Call").reason == "ToolBindingMissing"


def test_a_secret_that_is_both_required_and_delivered_gets_the_closest_code(desk):
    required_secret(desk)
    desk.bindings[RECALL].update(secrets=["DESK_KEY"], grants=["memory_read", "secret_read"])
    assert desk.run().reason == "SecretHandleRevoked"
    desk.source_secret(name="DESK_UNSET")
    assert desk.run().reason == "ResourceBindingSecretMissing"


def test_edited_air_cannot_drop_a_grant_by_dropping_requires(desk):
    desk.edit_air(RECALL, requires=())
    desk.bindings[RECALL]["grants"] = []
    assert desk.run().reason == "MemoryGrantMissing"


def test_a_capability_is_demanded_even_where_no_access_or_secret_needs_it(desk):
    for capability in ("secret_read", "memory_write"):
        desk.edit_air(RECALL, requires=("memory_read", capability))
        assert desk.run().reason == "ToolCapabilityNotGranted"


def test_only_a_tool_is_admitted_and_only_an_owner_has_scopes(desk):
    assert desk.admit(tool_ref=MAIN).code == "GuardCheckFailed"
    assert desk.admit(caller_ref=NOTES).code == "GuardCheckFailed"
    refusal = desk.admit(agent_ref=CLERK)
    assert (refusal.code, refusal.events[0][1]["owner_ref"]) == ("MemoryNotGrantedToOwner", CLERK)


def test_a_rule_that_raises_refuses_and_its_text_is_withheld(desk, monkeypatch):
    def explode(*_):
        raise KeyError(KNOWN_SECRET)

    broken = rules.GRANT_RULES[0]._replace(holds=explode)
    monkeypatch.setattr(rules, "GRANT_RULES", (broken, *rules.GRANT_RULES[1:]))
    outcome = desk.run()
    assert (outcome.reason, desk.permits) == ("GuardCheckFailed", [])
    assert KNOWN_SECRET not in everything_said(outcome)


@pytest.mark.parametrize("is_delivered", [True, False])
def test_a_secret_expires_between_two_calls(desk, is_delivered):
    desk.source_secret(expires_at="1970-01-01T01:01:40+01:00")
    desk.secrets["secrets"]["LASTING"] = {"source": "env", "name": "DESK_KEY"}
    handles = ["LASTING", "DESK_KEY"]
    desk.backends[NOTES].update(secrets=handles, required_secrets=handles)
    if is_delivered:
        desk.bindings[RECALL].update(secrets=handles, grants=["memory_read", "secret_read"])
    guard = desk.guard()
    assert isinstance(guard.admit(call(), 99.9), Permit)
    code = "SecretHandleExpired" if is_delivered else "ResourceBindingSecretMissing"
    assert guard.admit(call(), 100).code == code


def test_who_may_call_whom(desk):
    skill = 'skill Try\n    gives Text\n    do\n        give "a"\n'
    function = skill.replace("skill Try", "function Pure")
    found = checked(SOURCE + skill + function).program.definitions
    clerk, pure, skill = found[CLERK], found["function:app/Pure"], found["skill:app/Try"]
    for caller, reason, advice in [
        (None, "missing_caller_ref", "from a strategy"),
        (skill, "invalid_caller_kind", "from a strategy"),
        (pure, "invalid_caller_kind", "from a strategy"),
        (found[MAIN], "caller_not_allowed", "`callable_by strategy Main` to agent Clerk"),
    ]:
        refusal = refuse_call(caller, clerk)
        details = {"target_ref": CLERK, "reason": reason}
        details |= {"caller_ref": caller.ref} if caller else {}
        assert refusal.events == (("agent_invocation_refused", details),)
        assert refusal.code == "UnauthorizedAgentInvocation" and advice in refusal.help
        assert refusal.message.startswith("the host") == (caller is None)
    assert [refuse_call(it, pure) for it in (None, skill, pure)] == [None] * 3
    assert refuse_call(clerk, pure).code == "AgentCapabilityNotAllowed"
    for caller in (skill, pure):
        assert refuse_call(caller, found[PING]).code == "CompositionCapabilityNotAllowed"


def test_the_request_and_the_events_of_a_permitted_call(desk):
    schema = {
        "schema_version": "touba-handler-configuration-v1",
        "fields": {"a": {"type": "number"}},
    }
    grants = ["memory_read", "secret_read", "spare"]
    desk.bindings[RECALL].update(grants=grants, secrets=["DESK_KEY", "UNLISTED"])
    desk.bindings[RECALL]["configuration"] = {"schema": schema, "values": {"a": 1.5}}
    desk.backends[NOTES].update(secrets=["DESK_KEY", "UNGRANTED"], required_secrets=["DESK_KEY"])
    desk.backends[NOTES].update(config={"table": "notes"}, limits={"max_payload_bytes": 5000})
    outcome = desk.run()
    [permit] = desk.permits
    access = {"memory_ref": NOTES, "access": "read"}
    resource = {"resource_ref": NOTES, "kind": "memory_backend", "provider": "test"}
    limits = {"timeout_ms": 1000, "max_payload_bytes": 2**20}
    assert permit.line.endswith(b"}\n") and json.loads(permit.line) == {
        "protocol": "touba-tool-handler-v1",
        "operation": "invoke",
        "tool_ref": RECALL,
        "call_id": "call:run-1:1",
        "arguments": {"key": "k"},
        "grants": grants,
        "memory_accesses": [access],
        "resource_bindings": [
            resource
            | {"grants": ["memory.read", "memory.write"], "config": {"table": "notes"}}
            | {"secret_handles": ["DESK_KEY", "UNGRANTED"], "required_secret_handles": ["DESK_KEY"]}
            | {"limits": {"max_payload_bytes": 5000}}
        ],
        "secret_handles": ["DESK_KEY"],
        "limits": limits,
        "configuration": {"a": 1.5},
        "execution_context": {"run_id": "run-1", "caller_ref": MAIN}
        | {"agent_ref": None, "agent_invocation_id": None},
    }
    assert (permit.secrets, permit.max_reply_bytes) == ({"DESK_KEY": KNOWN_SECRET}, 5000)
    assert KNOWN_SECRET not in repr(permit)
    about = {"call_id": "1", "caller_ref": MAIN, "tool_ref": RECALL}
    assert events(outcome, "memory_access_authorized") == [
        about | access | {"owner_ref": MAIN, "authority_source": "memory_scope"}
    ]
    assert events(outcome, "secret_handle_authorized") == [
        about | {"secret_handle": "DESK_KEY", "authority_source": "binding_secret_scope"}
    ]
    assert json.loads(json.dumps(events(outcome, "tool_binding_authorized"))) == [
        {
            **about,
            **limits,
            "required_capabilities": ["memory_read"],
            "granted_capabilities": grants,
            "memory_accesses_required": [access],
            "memory_accesses_granted": [access],
            "secret_handles_required": [],
            "secret_handles_granted": ["DESK_KEY", "UNLISTED"],
            "secret_handles_used": ["DESK_KEY"],
            "handler_kind": "process",
            "confined": False,
            "effect_contract_kind": "none",
            "resource_bindings": [resource],
        }
    ]


def test_an_agent_is_the_source_of_authority_while_it_runs(desk):
    desk.edit_air(CLERK, uses=(RECALL,), memory_scopes=(MemoryAccess(NOTES, "read"),))
    [event] = events(desk.run("Delegate"), "memory_access_authorized")
    assert (event["owner_ref"], event["authority_source"]) == (CLERK, "agent_memory_scope")
    desk.edit_air(CLERK, uses=(PING,))
    [event] = events(desk.run("Delegate"), "secret_handle_authorized")
    assert event["authority_source"] == "binding_and_agent_secret_scope"


def test_the_guard_alone_refuses_a_tool_outside_uses(desk):
    assert desk.admit(caller_ref=CLERK, agent_ref=CLERK).code == "AgentCapabilityNotAllowed"
    assert desk.admit(caller_ref="strategy:app/Call").code == "CompositionCapabilityNotAllowed"
    assert desk.admit(caller_ref=PING).code == "CompositionCapabilityNotAllowed"


@pytest.mark.parametrize(
    ("handler", "can_be_confined"),
    [
        ({"kind": "process", "command": "x", "args": []}, True),
        ({"kind": "worker", "function": "tools:recall"}, True),
        ({"kind": "mcp", "command": "x", "tool": "t"}, True),
        ({"kind": "mcp", "url": "http://127.0.0.1/mcp", "tool": "t"}, False),
        ({"kind": "python", "function": "tools:recall"}, False),
    ],
)
def test_only_a_child_process_can_be_confined(desk, handler, can_be_confined):
    desk.bindings[RECALL].update(handler=handler, sandbox={"required": True})
    confined = [it["confined"] for it in events(desk.run(), "tool_binding_authorized")]
    assert confined == [True] * can_be_confined


def test_a_servers_bearer_is_a_secret_like_any_other(desk):
    handler = {"kind": "mcp", "url": "http://127.0.0.1/mcp", "tool": "t", "bearer": "DESK_KEY"}
    desk.bindings[RECALL].update(handler=handler, grants=["memory_read", "secret_read"])
    assert desk.admit().code == "SecretRequiredButNotBound"
    desk.bindings[RECALL]["secrets"] = ["DESK_KEY"]
    assert desk.admit().secrets == {"DESK_KEY": KNOWN_SECRET}


def test_a_compensation_is_only_a_warning(desk):
    assert desk.check() == []
    desk.bindings[RECALL]["effect_contract"] = COMPENSATED
    assert isinstance(desk.admit(), Permit)
    assert [(it.code, it.severity) for it in desk.check()] == [
        ("CompensationUnsupported", "warning")
    ]


def test_a_memory_of_the_same_name_in_another_module_is_another_memory(desk):
    desk.bindings[RECALL]["memories"][0]["ref"] = "memory:elsewhere/Notes"
    assert desk.run().reason == "MemoryNotGrantedToBinding"
