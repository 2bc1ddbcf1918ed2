"""The rules on one call: its principal, its untrusted data, and the approval that it spends."""

from itertools import product

import pytest

from tests.fuzz.stage import backend, binding, checked, host_of
from touba.guard.admission import Guard
from touba.guard.calls import Approval, Flow, ToolCall
from touba.guard.decisions import Decision
from touba.guard.verdicts import ApprovalNeeded, Permit, Refusal

NOTES, LOG = "memory:app/Notes", "memory:app/Log"
PAY, CLERK, MAIL = "tool:app/Pay", "agent:app/Clerk", ("tool:app/Mail",)
ARGUMENTS = {"account": "GB-1", "memo": "rent", "amount": 50}
WRITES_NOTES = "uses memory Notes write\nrequires memory_write"


def guard(clauses="", *, needs=(), digest="sha256:0", **changes):
    source = f"""\
module app
memory Notes per customer
memory Log untrusted
define Limit as Int = 100
tool Pay
    description "Pay."
    takes account as Text, memo as Text, amount as Int
    gives Text
{"".join(f"    {line}{chr(10)}" for line in clauses.splitlines())}\
agent Clerk
    responsibility "Pay."
    uses Pay
    memory Notes write
    memory Log write
"""
    host = host_of(
        manifest={"bindings": {PAY: binding(needs, **changes)}},
        resources={"resources": {NOTES: backend("write"), LOG: backend("write")}},
    )
    return Guard(checked(source), digest, host)


def call(**changes):
    return ToolCall("run-1", "0", PAY, CLERK, CLERK, "1", ARGUMENTS)._replace(**changes)


def verdict(guard, **changes):
    found = guard.admit(call(**changes), 0)
    if isinstance(found, Refusal):
        return found.code
    return {Permit: "permit", ApprovalNeeded: "ask"}[type(found)]


def approved(guard, decision=None, *, asked=(), **terms):
    """The verdict on a call that comes back with a decision."""
    subject = guard.admit(call(), 0).subject
    approval = Approval(decision or Decision("approved", 1, "ana", ("lead",)), 0, **terms)
    return verdict(guard, approved=subject, approval=approval, **dict(asked))


def test_a_per_memory_needs_its_key_and_tells_the_handler_the_partition():
    both = f"{WRITES_NOTES}\nuses memory Log write"
    it = guard(both, needs=[(NOTES, "write"), (LOG, "write")])
    refusal = it.admit(call(principal={"team": "t"}), 0)
    assert (refusal.code, refusal.events[0][0]) == ("PrincipalMissing", "principal_refused")
    assert refusal.events[0][1]["key"] == "customer"
    assert refusal.events[0][1]["runtime_error_code"] == "PrincipalMissing"
    for customer in ("c-1", "c-2"):
        permit = it.admit(call(principal={"customer": customer}), 0)
        sent = {b["resource_ref"]: b.get("partition") for b in permit.request["resource_bindings"]}
        assert (sent, permit.partitions) == ({NOTES: customer, LOG: None}, {NOTES: customer})


def test_a_call_that_was_recorded_without_the_newer_fields_is_an_ordinary_one():
    assert not (call().in_session or call().was_rejected or call().writes_in_doubt)


def test_a_pinned_argument_must_be_the_principals():
    it = guard("pins account as customer")
    assert verdict(it) == verdict(it, principal={"customer": ""}) == "PrincipalMissing"
    assert verdict(it, principal={"customer": "GB-2"}) == "PrincipalMismatch"
    assert verdict(it, principal={"customer": "GB-1"}) == "permit"


@pytest.mark.parametrize(
    ("key", "expected"), [("customer", "permit"), ("team", "PartitionNotPinned")]
)
def test_an_mcp_tool_must_pin_the_key_of_its_memory(key, expected):
    handler = {"kind": "mcp", "command": "x", "tool": "t"}
    it = guard(f"{WRITES_NOTES}\npins account as {key}", needs=[(NOTES, "write")], handler=handler)
    assert verdict(it, principal={"customer": "GB-1", "team": "GB-1"}) == expected


def plain_verdict(protects, approval, labelled, is_decided, known, amount, was_rejected):
    """The same rules, written a second time."""
    names = {"": [], "bare": ["account", "memo"], "account": ["account"], "known": ["account"]}
    refused = [
        it for it in labelled if it in names[protects] and not (protects == "known" and known)
    ]
    is_refused = bool(refused) or (protects == "bare" and is_decided)
    asks = {
        "": False,
        "always": True,
        "amount > Limit": amount > 100 or was_rejected,
        "untrusted": is_refused or was_rejected,
        "1 // (amount - 50) > 5": amount == 50 or was_rejected,  # It cannot be evaluated at 50.
    }[approval]
    return "ask" if asks else "UntrustedFlowRefused" if is_refused else "permit"


PROTECTS = {
    "": "",
    "bare": "protects",
    "account": "protects account",
    "known": "protects account known",
}


@pytest.mark.parametrize("protects", PROTECTS)
@pytest.mark.parametrize(
    "approval", ["", "always", "amount > Limit", "untrusted", "1 // (amount - 50) > 5"]
)
def test_every_mix_of_labels_and_conditions(protects, approval):
    when = "" if approval == "always" else f"\n    when {approval}"
    it = guard(PROTECTS[protects] + (f"\nhuman.approve{when}" if approval else ""))
    labels = [(), ("account",), ("memo",), ("account", "memo")]
    for case in product(labels, [False, True], [False, True], [50, 100, 101], [False, True]):
        labelled, is_decided, known, amount, was_rejected = case
        flow = Flow(dict.fromkeys(labelled, MAIL), MAIL * is_decided)
        assert plain_verdict(protects, approval, *case) == verdict(
            it,
            arguments=ARGUMENTS | {"amount": amount},
            flow=flow if labelled or is_decided else None,
            known=labelled * known,
            was_rejected=was_rejected,
        ), case


def test_a_write_to_a_clean_memory_is_protected_unless_it_says_otherwise():
    flow, principal = Flow({"memo": MAIL}), {"customer": "c-1"}
    for clauses, needs, expected in [
        (WRITES_NOTES, NOTES, "UntrustedFlowRefused"),
        (f"{WRITES_NOTES}\nprotects account", NOTES, "permit"),
        (WRITES_NOTES.replace("Notes", "Log"), LOG, "permit"),
    ]:
        it = guard(clauses, needs=[(needs, "write")])
        assert verdict(it, flow=flow, principal=principal) == expected


def test_a_bare_protects_holds_beside_one_that_names_parameters():
    it = guard("protects account known\nprotects")
    assert verdict(it, flow=Flow({}, MAIL)) == "UntrustedFlowRefused"
    assert verdict(it, flow=Flow({"account": MAIL}), known=("account",)) == "UntrustedFlowRefused"


def test_a_tool_may_store_what_it_fetches_only_if_it_endorses():
    for word, expected in (("", "UntrustedFlowRefused"), ("endorses", "permit")):
        it = guard(f"{WRITES_NOTES}\nuntrusted\n{word}", needs=[(NOTES, "write")])
        assert verdict(it, principal={"customer": "c-1"}) == expected


def test_a_refusal_and_a_request_name_only_what_is_protected():
    flow = Flow({"account": MAIL, "memo": MAIL}, MAIL)
    refusal = guard("protects account").admit(call(flow=flow), 0)
    about = {"caller_ref": CLERK, "agent_ref": CLERK, "tool_ref": PAY}
    assert refusal.events == (("untrusted_flow_refused", about | {"untrusted": {"account": MAIL}}),)
    assert "`account`" in refusal.message and "Mail" in refusal.message
    assert "decision" in guard("protects").admit(call(flow=Flow({}, MAIL)), 0).message
    needed = guard("protects account\nhuman.approve").admit(call(flow=flow), 0)
    assert needed.flow == Flow({"account": MAIL})


def test_a_manifests_policy_lifts_nothing_and_asks_whatever_the_condition():
    policy = {"approval_policy": {"role": "audit"}}
    it = guard("protects account", **policy)
    assert verdict(it, flow=Flow({"account": MAIL})) == "UntrustedFlowRefused"
    it = guard('human.approve\n    when amount > 100\n    with role as "lead"', **policy)
    for amount, roles in ((1, ["audit"]), (101, ["lead", "audit"])):
        needed = it.admit(call(arguments=ARGUMENTS | {"amount": amount}), 0)
        assert [policy.role for policy in needed.policies] == roles


def test_an_approval_is_spent_only_on_the_very_call_that_it_was_given_for():
    it = guard("protects account\nhuman.approve")
    assert approved(it) == "permit"
    for other in (
        {"arguments": ARGUMENTS | {"amount": 51}},
        {"position": "1"},
        {"run_id": "run-2"},
        {"agent_position": "2"},
        {"principal": {"customer": "c-2"}},
        {"flow": Flow({"account": MAIL})},
    ):
        assert approved(it, asked=other) == "ask"
    others = [guard("protects account\nhuman.approve", digest="sha256:1")]
    others.append(guard("protects account\nhuman.approve", approval_policy={}))
    assert len({each.admit(call(), 0).subject for each in (it, *others)}) == 3


def test_the_subject_of_a_stored_approval_never_changes():
    subject = guard('human.approve\n    with role as "lead"').admit(call(), 0).subject
    assert subject == "sha256:0afcf1cf3dc81b8bf5d2e275e6b32d6788ce92db94baac827198fe318bd8fdf2"


def test_the_guard_judges_the_decision_itself():
    policy = {"role": "lead", "distinct_from": "initiator_and_previous", "timeout_ms": 5000}
    it = guard(approval_policy=policy)
    assert verdict(it, approved=it.admit(call(), 0).subject) == "ask"
    assert approved(it, initiator="ben", earlier_approvers=("cy",)) == "permit"
    assert approved(it, Decision("approved", 4.999, "ana", ("lead",)), initiator="ben") == "permit"
    for decision, terms, expected in [
        (Decision("rejected", 1, "ana", ("lead",)), {}, "ask"),
        (Decision("answered", 1, "ana", ("lead",)), {}, "ask"),
        (Decision("approved", 5, "ana", ("lead",)), {}, "HumanApprovalExpired"),
        (Decision("approved", 1, "ana", ("clerk",)), {}, "HumanApprovalRoleRequired"),
        (Decision("approved", 1, None, ("lead",)), {}, "HumanApprovalAuthorityRequired"),
        (None, {"initiator": None}, "HumanApprovalAuthorityRequired"),
        (None, {"initiator": "ANA"}, "HumanApprovalSignerConflict"),
        (None, {"earlier_approvers": ("Ana",)}, "HumanApprovalSignerConflict"),
    ]:
        assert approved(it, decision, **{"initiator": "ben"} | terms) == expected


def test_a_policy_excludes_only_whom_it_names():
    terms = {"initiator": "ana", "earlier_approvers": ("ana",)}
    assert approved(guard(approval_policy={}), **terms) == "permit"
    assert (
        approved(guard(approval_policy={"distinct_from": "previous"}), initiator="ana") == "permit"
    )
    it = guard(approval_policy={"distinct_from": "initiator"})
    assert approved(it, **terms | {"initiator": "ben"}) == "permit"


def test_beside_a_write_in_doubt_only_reads_and_that_write_go_on():
    writer = guard(WRITES_NOTES.replace("Notes", "Log"), needs=[(LOG, "write")])
    for it in (writer, guard("protects"), guard("human.approve")):
        assert verdict(it, writes_in_doubt={"7"}) == "SessionWriteInDoubt"
    assert verdict(writer, writes_in_doubt={"7", "0"}) == "permit"
    assert verdict(guard(), writes_in_doubt={"7"}) == "permit"
