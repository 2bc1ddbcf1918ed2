import asyncio
import threading

import pytest

from tests.project import events
from touba import Limits
from touba.dispatch.faults import Halted
from touba.dispatch.locks import MemoryLocks
from touba.handlers import worker
from touba.runtime.interpreter import parallel

HEADER = "takes keys as List of Text\nuses {0}\nmemory Ledger read\nmemory Ledger write"
OVERLAP = """
handle.inside = getattr(handle, "inside", 0) + 1
seen = handle.inside
await asyncio.sleep(0.002)
handle.inside -= 1
return str(seen)
"""


def fan(project, target="Fetch", parameter="key", concurrency=4, items=100, before=""):
    body = f"""
        parallel {target}
            each item in keys
            with {parameter} as item
            max_concurrency {concurrency}
            max_items {items}
            into results
        give results
    """
    project.strategy(body, header=HEADER.format(target), before=before)


def run(project, keys):
    return project.run("Main", inputs={"keys": list(keys)})


def test_results_and_messages_keep_input_order(project):
    tell = """
        skill Tell
            takes key as Text
            gives Text
            uses Fetch
            memory Ledger read
            do
                Fetch
                    with key as key
                    into found
                show
                    with message as found
                give found
    """
    fan(project, "Tell", before=tell)
    project.bind("Fetch", "read", body="await asyncio.sleep(int(value) / 200)\nreturn value")
    result = run(project, "4130")
    assert result.value == result.messages == list("4130")
    assert run(project, "").value == []


def test_readers_overlap_up_to_max_concurrency(project):
    fan(project, concurrency=3)
    project.bind("Fetch", "read", body=OVERLAP)
    assert max(run(project, "abcdefgh").value) == "3"


def test_one_writing_tool_in_forty_branches_keeps_all_forty(project):
    fan(project, "Save", "entry", concurrency=40)
    read_then_write = """
        path = pathlib.Path(__file__).with_name("ledger.txt")
        before = path.read_text() if path.exists() else ""
        time.sleep(0.001)
        path.write_text(before + value + " ")
        return value
    """
    project.bind("Save", "write", body=read_then_write, sync=True)
    result = run(project, map(str, range(40)))
    assert (project.root / "ledger.txt").read_text().split() == result.value
    assert len(events(result, "memory_access_authorized")) == 40
    assert len(events(result, "memory_lock_waited")) == 39


def test_locks_span_the_concurrent_runs_of_one_runtime(project):
    fan(project, "Save", "entry")
    project.bind("Save", "write", body=OVERLAP)
    inputs, seen = {"keys": list("abc")}, []
    with project.runtime() as runtime:

        async def several():
            runs = await asyncio.gather(*(runtime.run_async(inputs=inputs) for _ in range(3)))
            seen.extend(it.value for it in runs)

        other = threading.Thread(target=lambda: seen.append(runtime.run(inputs=inputs).value))
        other.start()
        asyncio.run(several())
        other.join()
    assert seen == [["1", "1", "1"]] * 4


def test_too_many_items_start_no_branch(project):
    fan(project, concurrency=2, items=2)
    project.bind("Fetch", "read")
    assert (run(project, "abc").reason, project.calls()) == ("ParallelItemLimitExceeded", [])


def test_the_first_failure_wins_siblings_finish_and_the_queue_never_starts(project):
    fan(project, concurrency=2)
    body = """
        await asyncio.sleep(0.05 if value == "slow" else 0)
        if value == "bad":
            raise ToubaHandlerError("No", "no")
        return value
    """
    project.bind("Fetch", "read", body=body)
    result = run(project, ["slow", "bad", "queued"])
    assert result.reason == "ToolHandlerReportedError"
    assert [call["arguments"]["key"] for call in project.calls()] == ["slow", "bad"]
    assert len(events(result, "call_completed")) == 1


def test_a_writer_that_waits_for_the_lock_is_not_dispatched_after_a_failure(project):
    fan(project, "Save", "entry")
    project.bind(
        "Save", "write", body='await asyncio.sleep(0.01)\nraise ToubaHandlerError("No", "")'
    )
    assert run(project, "abcd").reason == "ToolHandlerReportedError"
    assert len(project.calls()) == 1


def test_a_siblings_uncertain_write_forbids_the_fallback(project):
    spread = """
        function Excuse
            gives List of Text
            do
                give []
        skill Either
            takes key as Text
            gives Text
            uses Fetch
            uses Save
            memory Ledger read
            memory Ledger write
            do
                if key == "write"
                    Save
                        with entry as key
                Fetch
                    with key as key
                    into found
                give found
        skill Main2
            gives List of Text
            uses Either
            do
                parallel Either
                    each item in ["write", "read"]
                    with key as item
                    max_concurrency 2
                    max_items 2
                    into results
                give results
            on failure authority
                fallback Excuse
    """
    project.strategy("give 1", before=spread)
    project.bind("Save", "write", body="await asyncio.sleep(0.01)\nraise ValueError")
    assert project.run("Main2").reason == "MemoryBindingMissing"
    project.bind("Save", "write", body="await asyncio.sleep(0.01)\nreturn value")
    assert project.run("Main2").value == []


def test_writers_that_queue_past_the_time_limit_are_not_dispatched(project):
    fan(project, "Save", "entry", concurrency=50)
    project.bind("Save", "write", body="await asyncio.sleep(0.3)\nreturn value")
    result = project.run(inputs={"keys": ["k"] * 50}, limits=Limits(max_run_ms=300))
    assert result.reason == "RunTimeBudgetExceeded"
    assert len(project.calls()) <= 1


def test_nested_groups_cannot_multiply_without_end(project, monkeypatch):
    monkeypatch.setattr(parallel, "MAX_OPEN_BRANCHES", 500)
    body = """
        parallel Main
            each item in keys
            with keys as keys
            max_concurrency 10
            max_items 10
            into results
        give 1
    """
    project.strategy(body, header="takes keys as List of Text\ngives Int\nuses Main")
    result = run(project, "0123456789")
    assert result.reason == "ParallelItemLimitExceeded"
    assert len(events(result, "call_started")) <= 500


def test_branches_that_have_joined_are_no_longer_open(project, monkeypatch):
    monkeypatch.setattr(parallel, "MAX_OPEN_BRANCHES", 3)
    body = """
        for turn in keys
            parallel Fetch
                each item in keys
                with key as item
                max_concurrency 2
                max_items 9
                into results
    """
    project.strategy(body, header=HEADER.format("Fetch"))
    project.bind("Fetch", "read")
    assert run(project, "abc").status == "success"
    assert run(project, "abcd").reason == "ParallelItemLimitExceeded"


def test_calls_that_queue_for_a_worker_are_not_dispatched_after_a_failure(project, monkeypatch):
    monkeypatch.setattr(worker, "MAX_WORKERS", 2)
    fan(project, concurrency=20)
    script = """while read line; do echo '{"tool": 1}' >> calls.jsonl; echo '{"ok": false}'; done"""
    project.bind("Fetch", "read")["handler"] = {
        "kind": "worker",
        "command": "sh",
        "args": ["-c", script],
    }
    assert run(project, "k" * 20).reason == "ToolHandlerReportedError"
    assert len(project.calls()) <= 2


def test_a_halted_call_stops_waiting_for_a_lock_that_is_never_released():
    async def scenario():
        locks, halted = MemoryLocks(), []
        await locks.acquire([(("b", None), True)])
        waiting = asyncio.create_task(
            locks.acquire([(("a", None), True), (("b", None), True)], lambda: halted)
        )
        await asyncio.sleep(0.15)
        assert not waiting.done()
        halted.append(True)
        with pytest.raises(Halted):
            await asyncio.wait_for(waiting, 15)
        locks.release([(("b", None), True)])
        return await locks.acquire([(("a", None), True), (("b", None), True)])

    assert asyncio.run(scenario()) is False


def test_a_wide_group_really_has_all_of_its_branches_in_flight(project):
    fan(project, concurrency=300, items=300)
    body = """
        handle.together = getattr(handle, "together", None) or asyncio.Barrier(300)
        await handle.together.wait()
        return value
    """
    project.bind("Fetch", "read", body=body)
    keys = [str(number) for number in range(300)]
    assert run(project, keys).value == keys


def test_writers_queued_behind_a_function_that_never_returns_do_not_hang(project):
    fan(project, "Save", "entry")
    project.bind("Save", "write", body="time.sleep(600)", sync=True)["timeout_ms"] = 200
    assert run(project, "abcd").reason == "ToolHandlerTimeout"
    assert len(project.calls()) <= 1
