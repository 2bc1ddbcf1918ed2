"""The flags of scripts that were written for the reference implementation."""

import json

import pytest

import touba
from tests.project import LEDGER
from tests.runs.sqlite.stories import CLERK, SAVE, desk, refusal
from touba.cli.run_summary import run_summary
from touba.cli.script_options import ScriptOptions
from touba.runs.decision_provider import load_decision_provider
from touba.runtime.outcome import RunOutcome
from touba.trace.writing import Trace

ASKS_THEN_DELEGATES = """
for turn in [1, 2]
    ask
        with prompt as "Which?"
        into which
    show
        with message as which
Clerk
    into said
give said
"""
PROVIDER = """
def decide(request):
    if request["observations"]:
        return {"action": "answer_directly", "result": "done", "source": "rules"}
    return {"target_ref": request["capability_refs"][0], "arguments": {"key": "k"}}
"""


def test_a_script_answers_from_an_earlier_run_and_decides_from_a_file(project):
    desk(project, ASKS_THEN_DELEGATES, header="uses Clerk", before=CLERK)
    project.write("decide.py", PROVIDER)
    paused = json.loads(project.exec("--output", "json").stdout)
    answers = json.dumps({paused["pending_interaction"]["interaction_ref"]: "B2"})
    done = project.exec(
        *("--user-inputs-json", answers, "--agent-decision-provider", "decide.py"),
        *("--effect-journal", "a/j.sqlite", "--run-limits-json", '{"max_tool_calls": 0}'),
        *("--max-tool-calls", "1", "--require-resource-bindings", "--output", "run-summary"),
    )
    summary = json.loads(done.stdout)
    assert (summary["status"], summary["refusals"]) == ("succeeded", []), done.stderr
    assert (summary["budgets"]["tool_calls_used"], summary["budgets"]["provider_calls_used"]) == (
        1,
        2,
    )
    assert (project.root / "a/j.sqlite").exists()
    with project.runtime() as runtime:
        runtime.answer(paused["run_id"], paused["pending_interaction"]["interaction_ref"], text="x")
        assert runtime.resume(paused["run_id"]).messages == ["x"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("[]", "UserInputsInvalid"),
        ('{"interaction:strategy:desk/Mian:1": "a"}', "UnknownInteractionReference"),
        ('{"interaction:strategy:desk/Main:1": 7}', "InvalidUserInput"),
    ],
)
def test_bad_answers_are_named(project, text, code):
    desk(project, ASKS_THEN_DELEGATES, header="uses Clerk", before=CLERK)
    options = ScriptOptions(user_inputs=project.write("answers.json", text))
    assert refusal(options.answers, project.program()._checked.program) == code


@pytest.mark.parametrize("text", ["[]", '{"max_agent_steps": 1}', '{"max_steps": "1"}'])
def test_bad_limits_are_refused(text):
    assert refusal(ScriptOptions(run_limits_json=text).limits, touba.Limits()) == "ArgumentsInvalid"


@pytest.mark.parametrize(
    ("name", "text"), [("a.mjs", ""), ("a.py", "x = 1"), ("a.py", "raise SystemExit('canary')")]
)
def test_a_provider_that_cannot_be_used_is_named(project, name, text):
    with pytest.raises(touba.ToubaError, match="DecisionProviderInvalid") as caught:
        load_decision_provider(str(project.write(name, text)))
    assert "canary" not in str(caught.value)


def test_the_summary_of_a_triggered_run_names_its_trigger():
    about = {"trigger_ref": "trigger:desk/Nightly"}
    events = [(0, "run_started", {}, {}), (0, "trigger_event_received", about, {})]
    outcome = RunOutcome("r", "success", "completed", Trace({"run_id": "r"}, events))
    assert run_summary(outcome, None)["trigger_ref"] == "trigger:desk/Nightly"


def test_a_missing_grant_is_found_at_the_start_or_summarised(project):
    desk(project, SAVE)
    project.resources[LEDGER]["grants"] = []
    result = project.run()
    program, host = project.program()._checked.program, touba.Host(".")._files
    assert refusal(ScriptOptions().check_resources, program, host) == result.reason
    summary = run_summary(RunOutcome(result.run_id, "failure", result.reason, result._trace), None)
    assert (summary["status"], summary["trace_ref"]) == ("refused", f"trace:{result.run_id}")
    assert [(it["code"], it["source_ref"]) for it in summary["refusals"]] == [
        ("ResourceBindingGrantMissing", "tool:desk/Save")
    ]
