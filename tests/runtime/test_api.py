import asyncio

import pytest

import touba
from tests.project import DESK, FETCH_ONE


def test_a_compile_error_carries_its_diagnostics(project):
    with pytest.raises(touba.ToubaError) as raised:
        touba.compile(project.source(DESK, FETCH_ONE.replace("    memory Ledger read\n", "")))
    assert raised.value.code == "CompileFailed"
    assert [it.code for it in raised.value.diagnostics] == ["OwnerMemoryScopeMissing"]


def test_a_result_is_the_callers_own(project):
    project.strategy("give none(Int)")
    with project.runtime() as runtime:
        runtime.run().value["present"] = "spoiled"
        assert runtime.run().value == {"present": False}


def test_a_refusal_is_a_result_with_an_error(project):
    result = touba.Runtime(touba.compile(project.source(DESK, FETCH_ONE))).run()
    assert (result.status, result.error.code) == ("failure", "MemoryBindingMissing")
    assert "--host" in result.error.help


def test_cancelling_the_task_ends_the_handler_and_frees_its_lock(project):
    header = "takes entry as Text\nuses Save\nmemory Ledger write"
    project.strategy("Save", header=header)
    project.bind("Save", "write", body='await asyncio.sleep(600 * (value == "slow"))\nreturn value')

    async def scenario(runtime):
        slow = asyncio.create_task(runtime.run_async(inputs={"entry": "slow"}))
        while not project.calls():
            await asyncio.sleep(0.005)
        slow.cancel()
        with pytest.raises(asyncio.CancelledError):
            await slow
        return await runtime.run_async(inputs={"entry": "quick"})

    with project.runtime() as runtime:
        assert asyncio.run(scenario(runtime)).value == "quick"


def test_a_closed_runtime_says_so(project):
    project.strategy("give 1")
    with project.runtime() as runtime:
        assert runtime.run().value == 1
    with pytest.raises(touba.ToubaError, match="closed"):
        runtime.run()


@pytest.mark.parametrize("inputs", [{"n": object()}, {"n": float("nan")}, {1: 2}, [1], {"n": True}])
def test_inputs_that_are_not_json_get_our_own_error(project, inputs):
    project.strategy("give n", header="takes n as Float")
    with pytest.raises(touba.ToubaError, match="EntryInputSchemaInvalid"):
        project.run(inputs=inputs)
