"""The service as a server uses it: submitting, finding what can move, and paging."""

import asyncio
import time

import pytest
from attrs import evolve

import touba
from tests.runs.sqlite.stories import gated, tools
from touba.runs.decisions import signed
from touba.runs.engines import Engines
from touba.runs.records import RunQuery
from touba.runs.service import SHUTDOWN
from touba.runs.setup import Setup
from touba.runs.sqlite import state
from touba.runs.sqlite.local import LocalRuns
from touba.runtime.requests import Triggered, run_request


class Served:
    def __init__(self, project):
        project.save()
        self.checked, setup = project.program()._checked, Setup(str(project.root))
        engines = Engines(setup.source(follow=True), setup)
        self.runs = LocalRuns(project.root / "s.db", setup, engines=engines, deployed=self.checked)

    def submit(self, run_id, **changes):
        request = run_request(self.checked.program, run_id=run_id)
        return self.runs.submit(self.checked, evolve(request, **changes))

    def approve(self, run_id):
        return self.runs.decide(run_id, None, signed(True, "ana", (), None, time.time()))


def serving(project, scenario):
    async def main():
        served = Served(project)
        try:
            await scenario(served, served.runs)
        finally:
            await served.runs.close()

    asyncio.run(main())


async def code_of(work):
    with pytest.raises(touba.ToubaError) as caught:
        await work
    return caught.value.code


def test_a_run_is_resumable_exactly_when_a_resume_would_move_it(project, monkeypatch):
    gated(project, "timeout_ms as 60000")

    async def scenario(served, runs):
        assert [await served.submit(it) for it in "aba"] == [(it, "queued") for it in (1, 1, 0)]
        assert (await runs.resumable(9), await runs.backlog()) == (["a", "b"], 2)
        assert (await runs.resumable(1, skip={"a"}), await runs.outcome("a")) == (["b"], None)
        paused = [await runs.resume(it) for it in "ab"]
        assert (await runs.resumable(9), await runs.backlog()) == ([], 0)
        again = await runs.outcome("a")
        assert again.pending == paused[0].pending
        assert [*again.trace.chunks()] == [*paused[0].trace.chunks()]
        await served.approve("b")
        assert (await runs.resumable(9), await runs.outcome("b")) == (["b"], None)
        assert (await runs.resume("b")).result == (await runs.outcome("b")).result == "k"
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 61)
        assert (await runs.resumable(9), (await runs.open_requests(9)).items) == (["a"], [])
        assert (await runs.resume("a")).reason == "human_approval_expired"
        assert await runs.resumable(9) == []

    serving(project, scenario)


def test_runs_and_requests_come_in_pages(project):
    gated(project)

    async def scenario(served, runs):
        for run_id in "abc":
            await served.submit(run_id)
            await runs.resume(run_id)
        first = await runs.runs(RunQuery("waiting", limit=2))
        rest = await runs.runs(RunQuery("waiting", limit=2, after=first.next))
        assert ([it.run_id for it in first.items + rest.items], rest.next) == ([*"cba"], None)
        assert await code_of(runs.runs(RunQuery(after="1 OR 1"))) == "ArgumentsInvalid"

        await served.approve("b")
        first = await runs.open_requests(1)
        rest = await runs.open_requests(9, first.next)
        assert [it.run.run_id for it in first.items + rest.items] == ["a", "c"]
        assert [it.run.run_id for it in await runs.decided_requests(9)] == ["b"]
        await runs.mark_notified("a", first.items[0].question.request.request_id)
        assert [it.run.run_id for it in await runs.unnotified(9)] == ["c"]

    serving(project, scenario)


def test_an_event_counts_once_against_its_triggers_quota(project):
    gated(project)
    event = Triggered("trigger:desk/Mail", "e", "request", "digest", 2, 60_000)

    async def scenario(served, runs):
        assert [(await served.submit(it, trigger=event)).is_new for it in "aab"] == [1, 0, 1]
        assert await code_of(served.submit("c", trigger=event)) == "TriggerRateLimited"
        other_bytes = evolve(event, payload_sha256="other")
        assert await code_of(served.submit("a", trigger=other_bytes)) == "RunConflict"
        assert await runs.backlog() == 2

    serving(project, scenario)


def test_submissions_share_their_syncs(project, monkeypatch):
    gated(project)
    syncs = []
    monkeypatch.setattr(state, "_sync_log", syncs.append)

    async def scenario(served, runs):
        await served.submit("first")
        await asyncio.gather(*(served.submit(f"r{it}") for it in range(32)))

    serving(project, scenario)
    assert len(syncs) == 2


def test_a_shutdown_or_a_half_saved_host_file_leaves_the_run_resumable(project):
    waits = "while not pathlib.Path('go').exists():\n    await asyncio.sleep(0.005)\nreturn value"
    gated(project, fetch=waits)

    async def scenario(served, runs):
        await served.submit("r")
        driving = asyncio.create_task(runs.resume("r"))
        while not project.calls():
            await asyncio.sleep(0.005)
        assert await runs.resumable(9) == []
        driving.cancel(SHUTDOWN)
        assert ((await driving).status, await runs.resumable(9)) == ("cancelled", ["r"])
        project.write("go", "")
        await runs.resume("r")
        await served.approve("r")

        def spoil(event, is_replayed):
            if event[1] == "human_approval_approved":
                project.write("touba.manifest.json", "{")

        assert (await runs.resume("r", None, spoil)).reason == "InvalidToolBindingManifest"
        project.save()
        assert (await runs.resumable(9), (await runs.resume("r")).result) == (["r"], "k")

    serving(project, scenario)
    assert tools(project) == ["Fetch", "Fetch", "Save"]


def test_a_cancellation_while_the_file_opens_still_gives_an_outcome(project):
    gated(project, fetch="await asyncio.sleep(600)")

    async def scenario(served, runs):
        request = run_request(served.checked.program, run_id="r")
        starting = asyncio.create_task(runs.start(served.checked, request))
        await asyncio.sleep(0)
        starting.cancel("timeout")
        assert (await starting).reason == "timeout"
        assert (await runs.show("r")).summary.state == "cancelled"

    serving(project, scenario)
