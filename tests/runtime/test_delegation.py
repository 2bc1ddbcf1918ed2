import pytest

from tests.project import DESK, events
from touba import Limits, ToubaError

AGENTS = """
agent Front
    responsibility "Pass the question on."
    takes key as Text
    gives Text
    uses Back
    callable_by strategy Main
    callable_by agent Back

agent Back
    responsibility "Look it up."
    takes key as Text
    gives Text
    uses Fetch
    memory Ledger read
    callable_by agent Front

strategy Main
    takes key as Text
    gives Text
    uses Front
    do
        Front
            with key as key
            into answer
        give answer
"""
BACK, FETCH = "agent:desk/Back", "tool:desk/Fetch"


@pytest.fixture(autouse=True)
def agents(project):
    project.source(DESK, AGENTS)
    project.bind("Fetch", "read")


def run(project, decisions=None, limits=None, **edits):
    program = project.program(**edits)
    return project.run(program=program, inputs={"key": "k"}, decisions=decisions, limits=limits)


def test_a_delegate_owns_its_calls_and_its_inputs_are_filled_by_name(project):
    result = run(project)
    [access] = events(result, "memory_access_authorized")
    assert (result.value, access["owner_ref"]) == ("k", BACK)


@pytest.mark.parametrize(
    "edits, code",
    [
        ({"Back": {"callable_by": []}}, "UnauthorizedAgentInvocation"),
        ({"Front": {"callable_by": [BACK]}}, "UnauthorizedAgentInvocation"),
        ({"Main": {"uses": []}}, "CompositionCapabilityNotAllowed"),
        ({"Back": {"memory_scopes": []}}, "MemoryNotGrantedToOwner"),
        ({"Back": {"uses": [FETCH, "tool:desk/Save"]}}, "AgentDecisionRequired"),
        ({"Back": {"uses": ["tool:desk/Save"]}}, "AgentCapabilityArgumentsInvalid"),
        ({"Back": {"gives": "builtin:Int"}}, "AgentInterfaceResultTypeMismatch"),
        ({"Back": {"uses": ["agent:desk/Front"]}}, "InvocationDepthLimitExceeded"),
    ],
)
def test_edited_air_is_judged_at_the_call(project, edits, code):
    assert run(project, **edits).reason == code
    assert len(project.calls()) == (code == "AgentInterfaceResultTypeMismatch")


def test_an_agent_is_never_an_entry(project):
    result = project.run("Front")
    assert result.reason == "UnauthorizedAgentInvocation"
    assert events(result, "agent_invocation_refused")[0]["reason"] == "missing_caller_ref"


@pytest.mark.parametrize("arguments", [{"key": "given"}, ["given"]])
def test_a_given_decision(project, arguments):
    assert run(project, {BACK: {"target_ref": FETCH, "arguments": arguments}}).value == "given"


def test_a_given_decision_stays_inside_the_catalogue(project):
    assert run(project, {BACK: "tool:desk/Save"}).reason == "AgentCapabilityNotAllowed"
    with pytest.raises(ToubaError, match=r"(?s)UnknownAgentDecisionReference.*desk/Back"):
        run(project, {"agent:desk/Bakc": FETCH})


def test_delegates_share_the_budget(project):
    assert run(project, limits=Limits(max_agent_invocations=2)).value == "k"
    result = run(project, limits=Limits(max_agent_invocations=1))
    assert result.reason == "AgentInvocationBudgetExceeded"


def test_an_agent_without_a_signature_works_on_its_callers_values(project):
    bare = """
        agent Reader
            responsibility "Read."
            uses Fetch
            memory Ledger read
            callable_by strategy Main
    """
    project.strategy('bind key as Text = "mine"\nReader', header="uses Reader", before=bare)
    assert project.run().value == "mine"
