"""Every argument of every public function, given what it cannot take."""

import inspect
import uuid

import pytest

import touba
from tests.runs.sqlite.stories import gated

WRONG = [object(), uuid.UUID(int=7), 4.5, b"bytes", [object()], {1: object()}]
BAD_TEXT = ["\0", "\ud800", "x" * 100_000, ""]


def calls(project, runtime):
    """Each function, with arguments that it accepts."""
    run, program = {"run_id": "r"}, project.program()
    result = runtime.run(**run)
    return {
        touba.compile: {"path": "desk.tb"},
        touba.load: {"path": "desk.air.json"},
        touba.Host: {},
        touba.Limits: {},
        touba.Runtime: {"program": program},
        program.save: {"path": "desk.air.json"},
        result.save_trace: {"path": "trace.json"},
        runtime.run: {},
        runtime.resume: run,
        runtime.approve: {**run, "by": "ana"},
        runtime.reject: {**run, "by": "ana"},
        runtime.answer: {**run, "text": "t"},
        runtime.resolve: {**run, "applied": False},
        runtime.runs: {},
        runtime.erase: {"principal": {}},
        runtime.reload: {"host": touba.Host(".")},
        runtime.delete: run,
    }


def test_a_wrong_type_is_refused_by_name(project):
    gated(project)
    with project.runtime() as runtime:
        for function, good in calls(project, runtime).items():
            for name in inspect.signature(function).parameters:
                for value in WRONG:
                    with pytest.raises(touba.ToubaError) as caught:
                        function(**{**good, name: value})
                    said = f"{caught.value.message} {caught.value.help}"
                    assert (
                        name.removesuffix("s") in said or caught.value.code == "PrincipalInvalid"
                    ), (function, name, said)


def test_strange_text_is_taken_or_refused_with_our_own_error(project):
    gated(project)
    refused = 0
    with project.runtime() as runtime:
        for function, good in calls(project, runtime).items():
            for name in inspect.signature(function).parameters:
                for value in BAD_TEXT:
                    try:
                        function(**{**good, name: value})
                    except touba.ToubaError as error:
                        refused += 1
                        assert "\ud800" not in error.message, (function, name)
    assert refused > 200


def test_every_public_method_is_covered(project):
    gated(project)
    with project.runtime() as runtime:
        covered = {it.__name__ for it in calls(project, runtime)}
    methods = {it for it in vars(touba.Runtime) if not it.startswith("_")}
    assert methods - covered <= {"run_async", "resume_async", "close", "session"}


def test_an_async_on_event_is_refused_since_nothing_would_await_it(project):
    async def on_event(event): ...

    gated(project)
    with pytest.raises(touba.ToubaError, match="plain function"):
        project.runtime(on_event=on_event)
