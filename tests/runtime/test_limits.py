import json

import pytest

from tests.project import DESK, FETCH_ONE, events
from touba import Limits, ToubaError
from touba.runtime.interpreter import human_input as people

THRICE = 'for key in ["a", "b", "c"]\n    Fetch'
READS = "uses Fetch\nmemory Ledger read"


def test_using_exactly_a_limit_is_fine(project):
    project.strategy(THRICE, header=READS)
    project.bind("Fetch", "read")
    assert project.run(limits=Limits(max_tool_calls=3)).status == "success"
    result = project.run(limits=Limits(max_tool_calls=2))
    assert (result.reason, len(project.calls())) == ("ToolCallBudgetExceeded", 5)
    assert events(result, "budget_exceeded")[0]["limit"] == "max_tool_calls"


def test_steps(project):
    project.strategy("bind a as Int = 1\nbind b as Int = 2\ngive a + b")
    assert project.run(limits=Limits(max_steps=3)).value == 3
    assert project.run(limits=Limits(max_steps=2)).reason == "StepBudgetExceeded"


def test_time(project):
    project.strategy(THRICE, header=READS)
    project.bind("Fetch", "read", body="await asyncio.sleep(0.06)\nreturn value")
    assert project.run(limits=Limits(max_run_ms=50)).reason == "RunTimeBudgetExceeded"
    assert len(project.calls()) <= 1


def test_the_lowest_limit_applies_and_a_manifest_may_only_lower_one(project):
    limited = DESK.replace("module desk\n", "module desk\nlimits run\n    max_tool_calls as 1\n")
    project.source(limited, FETCH_ONE)
    project.bind("Fetch", "read")
    assert project.run(limits=Limits(max_tool_calls=9)).value == "k"
    project.manifest["run_limits"] = {"max_tool_calls": 0}
    assert project.run().reason == "ToolCallBudgetExceeded"
    project.manifest["run_limits"] = {"max_tool_calls": 2}
    with pytest.raises(ToubaError) as raised:
        project.run()
    assert raised.value.code == "BudgetExceeded"


def test_the_deepest_calls_in_the_deepest_blocks_do_not_overflow_the_stack(project):
    nest = "".join(f"{'    ' * depth}if n > 0\n" for depth in range(2, 61))
    inner = "    " * 61
    again = f"{inner}Down\n{inner}    with n as n - 1\n{inner}    into m\n{inner}give m + 1\n"
    header = "module desk\nfunction Down\n    takes n as Int\n    gives Int\n    do\n"
    project.source(f"{header}{nest}{again}        give 0\n")
    assert project.run(inputs={"n": 63}).value == 63
    assert project.run(inputs={"n": 64}).reason == "InvocationDepthLimitExceeded"


@pytest.mark.parametrize(
    "kind, seed, doubled",
    [
        ("Text", '"ab"', "value ++ value"),
        ("Tree", "record Tree { kids as [] }", "record Tree { kids as [value, value] }"),
    ],
)
def test_a_value_that_doubles_45_times_is_refused(project, kind, seed, doubled):
    double = f"""
        type Tree
            kids is List of Tree
        function Double
            takes value as {kind}, times as Int
            gives {kind}
            do
                if times == 0
                    give value
                Double
                    with value as {doubled}
                    with times as times - 1
                    into result
                give result
    """
    body = f"Double\n    with value as {seed}\n    with times as 45\n    into big\ngive big"
    project.strategy(body, before=double)
    assert project.run().reason == "ValueSizeLimitExceeded"


def test_time_is_checked_after_the_last_call_too(project):
    project.strategy('Fetch\n    with key as "k"', header=READS)
    project.bind("Fetch", "read", body="await asyncio.sleep(0.06)\nreturn value")
    assert project.run(limits=Limits(max_run_ms=50)).reason == "RunTimeBudgetExceeded"


@pytest.mark.parametrize(
    "body",
    [
        "for key in keys\n    Fetch",
        "parallel Fetch\n    each key in keys\n    with key as key\n"
        "    max_concurrency 1\n    max_items 50\n    into all",
    ],
)
def test_a_cancellation_gets_in_between_handlers_that_never_suspend(project, body):
    project.strategy(body, header=f"takes keys as List of Text\n{READS}")
    interrupt = """
    import os, signal
    os.kill(os.getpid(), 15)
    while signal.getsignal(15) != signal.SIG_DFL:  # Until the command has heard it.
        time.sleep(0.01)
    time.sleep(0.2)
    return value
    """
    project.bind("Fetch", "read", body=interrupt)
    inputs = json.dumps({"keys": ["k"] * 50})
    done = project.exec("--inputs-json", inputs, "--output", "trace")
    kinds = [event["kind"] for event in json.loads(done.stdout)["events"]]
    assert (done.returncode, len(project.calls())) == (5, 1)
    assert kinds[-3:] == ["run_cancel_requested", "run_cancelled", "run_completed"]


def test_running_out_of_memory_is_a_failure_with_a_trace(project, monkeypatch):
    project.strategy('show\n    with message as "hello"')
    monkeypatch.setattr(people, "show", lambda *_: bytearray(2**60))
    result = project.run()
    assert events(result, "run_completed") == [
        {"status": "failure", "reason": "ValueSizeLimitExceeded"}
    ]
