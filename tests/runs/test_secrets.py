"""A secret that the host knows reaches neither the state file nor a trace."""

import pytest

from tests.project import DESK
from tests.runs.sqlite.stories import refusal

SECRET = "made-up-value-4471"
PROGRAM = """
tool Greet
    takes customer as Text
    gives Text
    pins customer

strategy Main
    gives Text
    do
{}
"""
HALVES = '"made-up-" ++ "value-4471"'


def desk(project, monkeypatch, *lines, secret=SECRET):
    project.source(DESK, PROGRAM.format("\n".join(f"        {it}" for it in lines)))
    project.bind("Fetch", "read")["secrets"] = ["LEDGER_KEY"]
    monkeypatch.setenv("LEDGER_KEY", secret)


def stored(project):
    return b"".join(it.read_bytes() for it in project.root.glob("state.db*"))


@pytest.mark.parametrize("state", [None, "state.db"])
@pytest.mark.parametrize(
    "named", [{"run_id": SECRET}, {"initiator": f"a {SECRET}"}, {"principal": {"customer": SECRET}}]
)
def test_a_name_that_holds_one_is_refused_even_if_nothing_is_stored(
    project, monkeypatch, named, state
):
    desk(project, monkeypatch, 'give "plain"')
    with project.runtime(state=state) as runtime:
        assert refusal(runtime.run, **named) == "SecretValueInState"
    assert SECRET.encode() not in stored(project)


def test_a_subclass_of_text_is_screened_too(project, monkeypatch):
    class Marked(str):
        """As a web framework gives a form's field."""

    desk(project, monkeypatch, "ask", '    with prompt as "?"', "    into said", "give said")
    with project.runtime(state="state.db") as runtime:
        run_id, secret = runtime.run().run_id, Marked(SECRET)
        refusals = [
            refusal(runtime.answer, run_id, text=secret),
            refusal(runtime.run, run_id=secret),
            refusal(runtime.run, initiator=secret),
        ]
    assert refusals == ["SecretValueInState"] * 3
    assert SECRET.encode() not in stored(project)


def test_a_literal_is_refused_but_a_word_of_air_is_not(project, monkeypatch):
    desk(project, monkeypatch, f'give "a {SECRET}"')
    with project.runtime(state="state.db") as runtime:
        assert refusal(runtime.run) == "SecretValueInState"
    assert SECRET.encode() not in stored(project)
    desk(project, monkeypatch, 'give "plain"', secret="literal")
    with project.runtime(state="state.db") as runtime:
        assert runtime.run().value == "plain"


@pytest.mark.parametrize(
    "lines",
    [
        [f"give {HALVES}"],
        ["show", f"    with message as {HALVES}", 'give "plain"'],
        ["ask", f"    with prompt as {HALVES}", "    into said", "give said"],
    ],
)
def test_one_that_the_program_puts_together_fails_the_run(project, monkeypatch, lines):
    desk(project, monkeypatch, *lines)
    with project.runtime(state="state.db") as runtime:
        assert runtime.run().reason == "SecretValueInState"
        assert [it["status"] for it in runtime.runs()] == ["failure"]
        assert SECRET.encode() not in stored(project)


@pytest.mark.parametrize("other_fault", [(), ("--entry", "Absent")])
def test_the_trace_of_the_refusal_does_not_hold_the_id(project, monkeypatch, other_fault):
    desk(project, monkeypatch, 'give "plain"')
    done = project.exec(
        "--run-id", SECRET, "--trace-out", "t.json", "--output", "json", *other_fault
    )
    assert done.returncode == 1
    assert SECRET not in done.stdout + done.stderr + (project.root / "t.json").read_text()
