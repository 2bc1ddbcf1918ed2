import asyncio
import gc
import threading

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


def test_missing_inputs_are_told_how_to_be_passed(project):
    project.strategy("give n", header="takes n as Int")
    with pytest.raises(touba.ToubaError) as raised:
        project.run()
    assert "--inputs-json" in raised.value.help


@pytest.mark.parametrize(
    "sync, inner, expected",
    [
        (True, "runtime.run", "inner"),
        (False, "await runtime.run_async", "inner"),
        (False, "runtime.run", "ArgumentsInvalid"),
    ],
)
def test_a_handler_that_calls_its_own_runtime_does_not_hang(
    project, monkeypatch, sync, inner, expected
):
    project.strategy("Fetch", header="takes key as Text\nuses Fetch\nmemory Ledger read")
    body = f"""
        import touba
        runtime = touba.under_test
        try:
            return value if value == "inner" else ({inner}(inputs={{"key": "inner"}})).value
        except touba.ToubaError as error:
            return error.code
    """
    project.bind("Fetch", "read", body=body, sync=sync)
    with project.runtime() as runtime:
        monkeypatch.setattr(touba, "under_test", runtime, raising=False)
        assert runtime.run(inputs={"key": "outer"}).value == expected
    assert len(project.calls()) == 1 + (expected == "inner")


def test_a_runtime_serves_a_forked_process_unless_it_was_already_in_use(project):
    project.strategy("give 1")
    script = """
        import os, touba
        runtime = touba.Runtime(touba.compile("desk.tb"))
        for _ in range(2):
            if os.fork() == 0:
                try:
                    print(runtime.run().value)
                except touba.ToubaError as error:
                    print(error.message)
                raise SystemExit
            os.wait()
            runtime.run()
    """
    done = project.cli("python", project.write("server.py", script))
    assert done.stdout == "1\nthis Runtime was in use before the process forked\n"


def test_a_runtime_that_is_dropped_ends_its_thread(project):
    project.strategy("give 1")
    runtime, before = project.runtime(), set(threading.enumerate())
    runtime.run()
    [thread] = set(threading.enumerate()) - before
    del runtime
    gc.collect()
    assert not thread.is_alive()


def test_the_error_of_a_task_that_a_handler_left_behind_is_not_quoted(project, caplog):
    project.source(DESK, FETCH_ONE)
    body = """
        asyncio.get_running_loop().call_soon(int, "canary-77")
        await asyncio.sleep(0.001)
        return value
    """
    project.bind("Fetch", "read", body=body)
    assert project.run().value == "k"
    assert "ValueError" in caplog.text and "canary-77" not in caplog.text
