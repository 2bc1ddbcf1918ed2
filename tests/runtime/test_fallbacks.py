import pytest

from tests.project import DESK, events
from touba import Limits

DECLINE = 'raise ToubaHandlerError("Down", "canary")'


def guarded(project, family="handler", action="fallback Excuse", tail="give saved"):
    project.source(
        DESK,
        f"""
        skill Copy
            takes key as Text
            gives Text
            uses Fetch
            uses Save
            memory Ledger read
            memory Ledger write
            do
                Fetch
                    with key as key
                    into found
                Save
                    with entry as found
                    into saved
                {tail}
            on failure {family}
                {action}

        function Excuse
            takes key as Text
            gives Text
            do
                give "no " ++ key
        """,
    )
    project.bind("Fetch", "read")


def run(project, **options):
    return project.run("Copy", inputs={"key": "k"}, **options)


def test_a_later_call_is_guarded_and_the_fallback_takes_values_by_name(project):
    guarded(project)
    project.bind("Save", "write", body=DECLINE)
    result = run(project)
    assert result.value == "no k"
    [failure] = events(result, "failure_detected")
    assert (failure["failure_mode"], failure["handler_error_code"]) == ("fallback", "Down")
    assert events(result, "fallback_selected")[0]["target_ref"] == "function:desk/Excuse"
    assert "canary" not in str(result.trace)


def test_another_family_passes_through(project):
    guarded(project, "authority")
    project.bind("Save", "write", body=DECLINE)
    result = run(project)
    assert result.reason == "ToolHandlerReportedError"
    assert events(result, "failure_detected")[0]["failure_mode"] == "unhandled_family"


def test_a_refusal_and_a_spent_budget_are_authority(project):
    guarded(project, "authority")
    assert run(project).value == "no k"
    project.bind("Save", "write")
    assert run(project, limits=Limits(max_tool_calls=1)).value == "no k"
    assert project.calls("Save") == []


def test_stop_as_the_handler(project):
    guarded(project, action="stop")
    project.bind("Save", "write", body=DECLINE)
    assert run(project).reason == "explicit_stop"


def test_only_calls_are_guarded(project):
    guarded(project, "business", tail="give text(1 // (length(saved) - 1))")
    project.bind("Save", "write")
    assert run(project).reason == "RuntimeFailure"


@pytest.mark.parametrize(
    "body, code",
    [
        ("await asyncio.sleep(60)", "ToolHandlerTimeout"),
        ("raise ValueError('canary')", "ToolHandlerReportedError"),
        ("return 7", "ToolOutputSchemaInvalid"),
    ],
)
def test_no_fallback_follows_a_write_that_may_have_happened(project, body, code):
    guarded(project)
    project.bind("Save", "write", body=body)["timeout_ms"] = 50 if "sleep" in body else 20_000
    result = run(project)
    assert result.reason == code
    assert [it["reason"] for it in events(result, "memory_write_uncertain")] == [code]


def test_a_read_that_crashes_still_falls_back(project):
    guarded(project)
    project.bind("Fetch", "read", body="raise ValueError")
    result = run(project)
    assert (result.value, events(result, "memory_write_uncertain")) == ("no k", [])
