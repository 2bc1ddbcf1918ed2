"""Large runs, and every wait that could otherwise be a hang."""

import asyncio

import pytest
from attrs import evolve

from tests.runs.temporal.cluster import code_of
from tests.runs.temporal.programs import COUNTING, FAN_OF_READS, GATED, READ_THEN_WRITE, desk
from touba.dispatch.limits import Limits
from touba.dispatch.local_effects import LocalEffects
from touba.runs.decisions import signed
from touba.runs.temporal import connection, pages, remote, scheduling
from touba.runs.temporal.connection import Connection

pytestmark = pytest.mark.services
MIB = 2**20


def test_pure_code_ends_its_workflow_tasks_and_a_long_trace_arrives_whole(project, local):
    project.source("module desk\n", COUNTING)

    async def scenario():
        outcome = await local.start(numbers=list(range(300)))
        history = await local.handle(outcome.run_id).fetch_history()
        return outcome, history.to_json()

    outcome, history = local.run(scenario)
    assert outcome.result == 300
    assert len(outcome.trace.events) == 2 + 2 * 300**2
    assert history.count("touba-give-way") > 10


def test_an_endless_computation_can_be_cancelled(project, local):
    project.source("module desk\n", COUNTING)

    async def scenario():
        limits = Limits(max_steps=2**40)
        running = asyncio.create_task(local.start(limits=limits, numbers=[0] * 100_000))
        await asyncio.sleep(0.5)
        running.cancel()
        return await running

    assert local.run(scenario).status == "cancelled"


def test_a_result_over_the_payload_limit_comes_in_pages(project, local):
    noise = "import random\nreturn random.Random(value).randbytes(400_000).hex()"
    desk(project, FAN_OF_READS, fetch=noise)
    keys = list("abcdefgh")
    outcome = local.run(lambda: local.start(keys=keys))
    assert outcome.result == project.run(inputs={"keys": keys}).value


def test_large_calls_side_by_side_fit_one_workflow_task(project, local):
    widen = """
skill Wide
    takes key as Text
    gives Text
    uses Fetch
    memory Ledger read
    do
        Fetch
            with key as join([key for index in [1, 2, 3, 4, 5, 6, 7, 8, 9]], "")
            into found
        give found
"""
    fan = FAN_OF_READS.replace("Fetch", "Wide")
    desk(project, widen + fan, fetch="return str(len(value))")
    outcome = local.run(lambda: local.start(keys=["k" * 100_000] * 8))
    assert outcome.result == ["900000"] * 8


def test_what_is_too_large_is_refused(project, local):
    grow = "return 'x' * 2**21 if value == {!r} else value"
    desk(project, READ_THEN_WRITE, fetch=grow.format("read"), save=grow.format("write"))

    async def scenario():
        assert await code_of(local.start(key="k" * MIB)) == "TemporalPayloadTooLarge"
        return [(await local.start(key=key)).failure for key in ("read", "write")]

    assert [(it.code, it.written) for it in local.run(scenario)] == [
        ("TemporalPayloadTooLarge", "nothing"),
        ("TemporalPayloadTooLarge", "applied"),
    ]


def test_a_run_stops_with_its_trace_before_the_history_is_full(project, local, monkeypatch):
    monkeypatch.setattr(scheduling, "MAX_CALL_EVENTS", 60)
    desk(project, FAN_OF_READS.replace("200", "1"))
    outcome = local.run(lambda: local.start(keys=["k"] * 30))
    assert outcome.reason == "TemporalHistoryFull"
    completed = [it for it in outcome.trace.events if it[1] == "call_completed"]
    assert 0 < len(completed) == len(project.calls()) < 30


def test_a_call_that_breaks_every_worker_gives_up_and_shows_no_text(project, local, monkeypatch):
    async def crash(*_):
        raise KeyError("a-value")

    monkeypatch.setattr(LocalEffects, "call_tool", crash)
    monkeypatch.setattr("touba.runs.temporal.effects.MAX_ATTEMPTS", 2)
    desk(project, READ_THEN_WRITE)

    async def scenario():
        outcome = await local.start(key="k")
        history = await local.handle(outcome.run_id).fetch_history()
        assert "a-value" not in history.to_json()
        return outcome.failure

    failure = local.run(scenario)
    assert (failure.code, failure.written) == ("TemporalCallLost", "nothing")


def test_without_a_worker_nothing_is_left_to_start_later(project, local, monkeypatch):
    desk(project, GATED)

    async def scenario():
        with monkeypatch.context() as patch:
            patch.setattr(connection, "FIRST_POLL_SECONDS", 0.1)
            assert await code_of(local.start()) == "TemporalNoWorker"
        async with local.worker():
            paused = await local.start()
        # Temporal still lists that worker.
        with monkeypatch.context() as patch:
            patch.setattr(remote, "NOTICE_SECONDS", 0.2)
            patch.setattr(remote, "WORKER_SECONDS", 1)
            assert await code_of(local.start(local.settings.task_queue)) == "TemporalNoWorker"
            assert await code_of(local.resume(paused.run_id)) == "TemporalNoWorker"
        assert "Waiting for a worker" in local.notices[-1]
        async with local.worker():
            await local.resume(paused.run_id)
            assert await code_of(local.resume(local.settings.task_queue)) == "RunNotFound"

    local.run(scenario, with_worker=False)
    assert len(project.calls()) == 1


def test_a_run_that_no_worker_can_carry_on_says_so_and_can_be_deleted(project, local, monkeypatch):
    monkeypatch.setattr(pages, "compress_outcome", lambda *_: 1 / 0)
    monkeypatch.setattr(remote, "STUCK_ATTEMPTS", 2)
    desk(project, GATED)

    async def scenario():
        run = local.settings.task_queue
        assert await code_of(local.start(run)) == "TemporalRunStuck"
        await local.runs.delete(run)

    local.run(scenario)


def test_a_paused_run_is_gone_once_deleted_or_terminated(project, local):
    desk(project, GATED)

    async def scenario():
        deleted, ended = (await local.start()).run_id, (await local.start()).run_id
        await local.runs.delete(deleted)
        while await remote.RemoteRun(local.connection, deleted, print).describe():
            await asyncio.sleep(0.1)
        approval = signed(True, "ana", ["editor"], None, 0)
        assert await code_of(local.runs.decide(deleted, None, approval)) == "RunNotFound"
        assert (await local.start(deleted)).pending
        await local.handle(ended).terminate()
        assert await code_of(local.resume(ended)) == "TemporalRunClosed"

    local.run(lambda: asyncio.wait_for(scenario(), 180))


def test_an_unknown_namespace_is_named(local):
    settings = evolve(local.settings, namespace="absent")
    assert asyncio.run(code_of(Connection.open(settings))) == "TemporalRefused"


def test_queued_branches_never_start_after_a_failure(project, local):
    fail = """
        if value == "bad":
            raise ToubaHandlerError("No", "no")
        return await asyncio.sleep(3, value)
    """
    desk(project, FAN_OF_READS, fetch=fail)
    outcome = local.run(lambda: local.start(keys=["bad", *"k" * 150]))
    assert outcome.reason == "ToolHandlerReportedError"
    assert len(project.calls()) < 100


def test_a_program_over_the_limit_is_refused_before_it_is_sent(project, local, monkeypatch):
    monkeypatch.setattr("touba.runs.temporal.messages.MAX_AIR_BYTES", 1000)
    desk(project, GATED)
    assert local.run(lambda: code_of(local.start()), with_worker=False) == "TemporalPayloadTooLarge"
