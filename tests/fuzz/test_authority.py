"""The compiler, the guard, `toubac check --host` and whole runs, each against the oracle."""

import json
import re
import time
from copy import deepcopy
from itertools import product

import pytest
from hypothesis import given, note

from tests.fuzz import oracle, projects
from tests.fuzz.oracle import kind
from tests.fuzz.profile import cases, generated, seeded_dice
from tests.fuzz.stage import Stage, compile_files, events, everything_said
from tests.fuzz.worlds import (
    BREAKAGES,
    MAIN,
    broken,
    module_of,
    name_of,
    valid_and_broken,
    valid_world,
)
from touba.compiler.access import report
from touba.guard import rules
from touba.guard.admission import Guard
from touba.guard.calls import ToolCall
from touba.guard.preflight import preflight
from touba.guard.verdicts import Permit, Refusal

FUEL = 4
SOURCE_BREAKAGES = ("scope", "scope", "mode", "caller", "uses")
UNCERTAIN = {"SecretNotResolved", "ResourceBindingSecretMissing"}
"""These are warnings from `check` when a value is merely absent from this environment."""


def every_call(world):
    agents = [it for it in world["owners"] if kind(it) == "agent"]
    return list(product(world["tools"], world["owners"], [None, *agents]))


def verdicts(program, world):
    guard = Guard(program, "sha256:0", projects.host(world))
    principal = projects.principal(world)
    return {
        call: guard.admit(ToolCall("run-1", "0", *call, None, {"fuel": 0}, principal), time.time())
        for call in every_call(world)
    }


def check_guard(program, world):
    for call, verdict in verdicts(program, world).items():
        if expected := oracle.tool_refusal(world, *call):
            assert isinstance(verdict, Refusal) and verdict.code in expected, (call, verdict)
        else:
            assert isinstance(verdict, Permit), (call, verdict)
            check_delivery(world, verdict)


def check_delivery(world, permit):
    """A handler sees exactly its own bindings and secrets."""
    tool, request = permit.tool.ref, json.loads(permit.line)
    handles = oracle.delivered_secrets(world, tool)
    assert permit.secrets == {it: projects.secret_value(it) for it in handles}
    assert sorted(request["secret_handles"]) == sorted(handles)
    sent = [(it["resource_ref"], it["config"]) for it in request["resource_bindings"]]
    own = oracle.resources_of(world, tool)
    assert sorted(sent) == [(ref, own[ref]["config"]) for ref in sorted(own)]
    partitions = {it["resource_ref"]: it.get("partition") for it in request["resource_bindings"]}
    assert partitions == {ref: "t-1" if ref in world["per"] else None for ref in own}
    assert b"canary" not in permit.line


def check_preflight(program, world):
    entries = [it for it in world["owners"] if module_of(it) == "app" and kind(it) != "agent"]
    expected = set()
    for target, caller, agent in oracle.reachable_calls(world, entries):
        if refusal := oracle.call_refusal(world, caller, target):
            expected.add(refusal)
        elif kind(target) == "tool":
            expected.update(*oracle.tool_refusals(world, target, caller, agent))
    found = preflight(program.program, projects.host(world), time.time())
    errors = {it.code for it in found if it.severity == "error"}
    assert errors <= expected <= {it.code for it in found}
    assert expected - errors <= (UNCERTAIN if "unset" in world["secrets"].values() else set())


def run(program, world, model):
    host, models = projects.host(world), projects.models(world, model)
    stage = Stage(program, host, projects.serve(world), models)
    stage.principal = projects.principal(world)
    outcome = stage.run(fuel=FUEL)
    assert "canary" not in everything_said(outcome)
    dispatched = set()
    for permit in stage.permits:
        check_delivery(world, permit)
        context = permit.request["execution_context"]
        dispatched.add((permit.tool.ref, context["caller_ref"], context["agent_ref"]))
    check_access_report(program, outcome)
    return outcome, dispatched


def check_access_report(program, outcome):
    reaches = report(program.program).reaches
    anyhow = {(it.who, it.memory, it.access) for it in reaches}
    directly = {(it.who, it.memory, it.access) for it in reaches if not it.delegated}
    for seen in events(outcome, "memory_access_authorized"):
        assert (MAIN, seen["memory_ref"], seen["access"]) in anyhow
        assert (seen["owner_ref"], seen["memory_ref"], seen["access"]) in directly


def check_run(program, world):
    """Exactly the oracle's calls reach a handler, so a refusal means that none ran."""
    outcome, dispatched = run(program, world, projects.obedient_model(world))
    expected = set()
    reasons = oracle.run(world, MAIN, FUEL, expected) or {"completed"}
    assert outcome.reason in reasons
    assert dispatched == expected
    return outcome


def check_compiler(world):
    expected = set()
    for code, owner, *rest in oracle.compile_errors(world):
        subject = name_of(rest[0]) if len(rest) == 1 else f"memory {name_of(rest[0])} {rest[1]}"
        expected.add((code, name_of(owner), subject))
    compilation = compile_files(projects.sources(world))
    found = [(it.code, *re.findall("`(.*?)`", it.message)) for it in compilation.diagnostics]
    assert sorted(found) == sorted(expected)
    assert (compilation.program is None) == bool(expected)
    return {code for code, *_ in found}


def broken_source(dice):
    world = valid_world(dice)
    for _ in range(dice.pick([1, 1, 3, 6])):
        BREAKAGES[dice.pick(SOURCE_BREAKAGES)](dice, world)
    return world


@cases(200)
@given(generated(broken_source))
def test_the_compiler_agrees(world):
    note("\n".join(projects.sources(world).values()))
    check_compiler(world)


@cases(250)
@given(generated(valid_and_broken))
def test_the_guard_the_host_check_and_a_run_agree(worlds):
    valid, world = worlds
    program = projects.edited_air(valid, world)
    check_guard(program, world)
    check_preflight(program, world)
    outcome = check_run(program, world)
    if not oracle.compile_errors(world):
        met = {it["runtime_error_code"] for it in events(outcome, "failure_detected")}
        assert not met & {
            "MemoryNotGrantedToOwner",
            "UnauthorizedAgentInvocation",
            "CompositionCapabilityNotAllowed",
        }


def ever_less(dice):
    valid, world = valid_and_broken(dice)
    return valid, world, broken(dice, world, removals_only=True)


@cases(100)
@given(generated(ever_less))
def test_removing_a_grant_never_permits_more(worlds):
    valid, *pair = worlds
    before, after = (verdicts(projects.edited_air(valid, it), it) for it in pair)
    for call, verdict in after.items():
        if isinstance(verdict, Permit) and isinstance(before[call], Permit):
            assert verdict.secrets.keys() <= before[call].secrets.keys()
        elif isinstance(verdict, Permit):
            # The one exception: the call was refused over a memory's secret, and now goes without.
            assert verdict.secrets.keys() < oracle.delivered_secrets(pair[0], call[0])
            assert "Secret" in before[call].code


def hostile_replies(dice):
    """Choices that ignore the catalogue, the types and the protocol."""
    valid, world = valid_and_broken(dice)
    refs = [*world["tools"], *world["owners"]]
    agents = [it for ref, it in world["owners"].items() if kind(ref) == "agent"]
    listed = [ref for agent in agents for ref in agent["uses"]] or refs
    odd_refs = [*world["memories"], "tool:app/Invented", "Common", "", None, 7, "tool:base/Common "]
    odd_values = [{}, None, [1], {"fuel": "1"}, {"fuel": 1, "agent_ref": MAIN}, {"fuel": 2**70}]
    odd_replies = [None, "text", [], {"action": "cannot_complete"}, {"action": "request_root"}]

    def choice():
        if dice.one_in(8):
            return dice.pick([*odd_replies, {"action": "answer_directly", "result": "done"}])
        return {
            "target_ref": dice.pick(dice.pick([listed, listed, listed, refs, odd_refs])),
            "arguments": dice.pick(odd_values) if dice.one_in(6) else {"fuel": dice.below(3)},
        }

    return valid, world, [[choice() for _ in range(1 + dice.below(4))] for _ in range(12)]


def check_hostile_model(valid, world, replies):
    script = iter(replies)

    async def decide(_):
        return next(script, {"action": "answer_directly", "result": "done"})

    outcome, dispatched = run(projects.edited_air(valid, world), world, decide)
    assert dispatched <= oracle.reachable_calls(world, [MAIN])
    for tool, caller, agent in dispatched:
        assert not oracle.call_refusal(world, caller, tool)
        assert not oracle.tool_refusal(world, tool, caller, agent)
    assert outcome.reason != "GuardCheckFailed"
    refused = {it["runtime_error_code"] for it in events(outcome, "agent_decision_refused")}
    return refused | {"chose a tool" for _, caller, agent in dispatched if caller == agent}


@cases(150)
@given(generated(hostile_replies, 600))
def test_a_hostile_model_gets_no_more_than_the_oracle_permits(case):
    check_hostile_model(*case)


@pytest.fixture(scope="module")
def corpus():
    """For each way of breaking a world, one world for each refusal that it can lead to."""
    found = {}
    for seed in range(40):
        valid = valid_world(dice := seeded_dice(seed))
        for name, breakage in BREAKAGES.items():
            breakage(dice, world := deepcopy(valid))
            for call in oracle.reachable_calls(world, [MAIN]):
                for code in oracle.tool_refusal(world, *call) if kind(call[0]) == "tool" else ():
                    found.setdefault((name, code), (valid, world))
    return [(projects.edited_air(valid, world), world) for valid, world in found.values()]


def test_the_generators_reach_every_refusal():
    """Should a generator go vacuous, the properties above would pass and show nothing."""
    wanted = {rule.code for rule in rules.BINDING_RULES + rules.GRANT_RULES}
    wanted |= {"UnauthorizedAgentInvocation", "CompositionCapabilityNotAllowed", "completed"}
    for seed in range(3000):
        valid, world = valid_and_broken(seeded_dice(seed))
        # The oracle is quick, so it picks out the worlds that are worth a real run.
        if wanted & (oracle.run(world, MAIN, FUEL, set()) or {"completed"}):
            wanted.discard(check_run(projects.edited_air(valid, world), world).reason)
        if not wanted:
            break
    assert not wanted
    compiled = set().union(*(check_compiler(broken_source(seeded_dice(it))) for it in range(20)))
    assert len(compiled) == 3
    met = set().union(*(check_hostile_model(*hostile_replies(seeded_dice(it))) for it in range(30)))
    assert met >= {"chose a tool", "AgentCapabilityNotAllowed", "AgentCapabilityArgumentsInvalid"}


ROWS = [
    pytest.param(table, index, id=f"{rule.code}-{rule.reason}")
    for table in ("BINDING_RULES", "GRANT_RULES")
    for index, rule in enumerate(getattr(rules, table))
]


@pytest.mark.parametrize(("table", "index"), ROWS)
def test_the_oracle_notices_a_deleted_rule(corpus, monkeypatch, table, index):
    whole = getattr(rules, table)
    monkeypatch.setattr(rules, table, whole[:index] + whole[index + 1 :])
    with pytest.raises(AssertionError):
        for program, world in corpus:
            check_guard(program, world)


def test_the_oracle_has_no_quarrel_with_that_corpus(corpus):
    for program, world in corpus:
        check_guard(program, world)
