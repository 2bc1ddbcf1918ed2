"""The Python API on Temporal, where it is its own worker, and runs that a server submits."""

import asyncio
import threading
from contextvars import ContextVar
from hashlib import sha256

import pytest

import touba
from tests.project import DESK, LEDGER, events
from tests.runs.sqlite.stories import external, refusal
from tests.runs.temporal.cluster import code_of, wait_until
from tests.runs.temporal.programs import GATED, READ_THEN_WRITE, desk
from touba.dispatch.effects import Resolution
from touba.runs.decisions import signed
from touba.runs.records import RunQuery
from touba.runtime.requests import run_request
from touba.sdk import ToubaHandlerError

pytestmark = pytest.mark.services
EDITOR = {"by": "ana", "roles": ["editor"]}
GREETING = """
tool Greet
    takes customer as Text
    gives Text
    pins customer
    human.approve

strategy Main
    gives Text
    uses Greet
    do
        Greet
            into said
        give said
"""


def same(entry):
    return entry


def test_events_arrive_as_the_run_works_and_a_failed_call_is_retried(project, address, run):
    desk(project, READ_THEN_WRITE)
    heard, saw_the_read, saves = [], threading.Event(), []

    def on_event(event):
        heard.append(event["kind"])
        if event["kind"] == "call_completed":
            saw_the_read.set()

    def save(entry):
        saves.append(saw_the_read.wait(60))
        if len(saves) == 1:
            raise ToubaHandlerError("Down", "down")
        return entry

    with project.runtime(temporal=address, tools={"Save": save}, on_event=on_event) as runtime:
        failed = runtime.run(inputs={"key": "k"}, run_id=run)
        assert (failed.status, runtime.resume(run).trace) == ("failure", failed.trace)
        done = runtime.resume(run, retry=True)
        assert runtime.resume(run, retry=True).value == done.value == "k"
    assert (saves, len(project.calls("Fetch")), len(events(done, "call_retried"))) == ([1, 1], 1, 1)
    first_start = [it["kind"] for it in failed.trace["events"]]
    assert heard[: len(first_start)] == first_start
    assert [heard.count(it) for it in ("run_started", "run_completed")] == [1, 2]


def test_no_callers_context_variables_reach_a_worker(project, address, run):
    desk(project, READ_THEN_WRITE)
    tenant = ContextVar("tenant", default="nobody")
    with project.runtime(temporal=address, tools={"Fetch": lambda key: tenant.get()}) as runtime:
        tenant.set("north")
        assert runtime.run(inputs={"key": "k"}).value == "nobody"


def test_a_principal_travels_with_its_run(project, address, run):
    project.source(DESK, GREETING)
    project.bind("Greet")
    ana, tools = {"customer": "ana"}, {"Greet": lambda customer: f"Dear {customer}"}
    with project.runtime(temporal=address, tools=tools) as runtime:
        [request] = runtime.run(run_id=run, principal=ana).pending
        assert refusal(runtime.run, run_id=run, principal={"customer": "bo"}) == "RunConflict"
        [listed] = wait_until(lambda: runtime.runs("waiting", principal=ana))
        assert (listed["pending"], request["principal"]) == ([request], ana)
        assert runtime.erase(ana)["not_erased"]["runs"] == [run]
        runtime.approve(run, by="lead")
        assert runtime.resume(run).value == "Dear ana"


def test_a_deploy_and_a_mended_host_strand_no_approval(project, address, run):
    fetch, _ = desk(project, GATED)
    fetch["memories"][0]["content"] = "result"

    def runtime():
        return project.runtime(temporal=address, tools={"Save": same})

    with runtime() as old:
        old.run(run_id=run)
        old.approve(run, **EDITOR)
    project.source(DESK.replace("memory Ledger\n\n", "memory Ledger per customer\n\n"), GATED)
    with runtime() as partitioned:
        assert refusal(partitioned.resume, run) == "RunConflict"

    project.source(DESK, GATED.replace("give receipt", 'give "new"'), "\nmemory Audit\n")
    ledger = project.resources["memory:desk/Audit"] = project.resources[LEDGER]
    revoked = {"integrity": {"revoked_digests": [sha256(b"k").hexdigest()]}}
    with runtime() as new:
        for changes in ({"grants": ["memory.read"]}, revoked, {}):
            project.resources[LEDGER] = ledger | changes
            project.save()
            new.reload(touba.Host(project.root))
            result = new.resume(run)
            assert result.status == ("failure" if changes else "success")
    assert (result.value, len(project.calls())) == ("k", 1)


@pytest.mark.parametrize("how", ["terminate", "cancel"])
def test_the_id_of_a_run_that_temporal_ended_is_not_started_afresh(project, local, run, how):
    desk(project, GATED)

    async def scenario():
        await local.start(run)
        await getattr(local.handle(run), how)()
        while (await local.handle(run).describe()).close_time is None:
            await asyncio.sleep(0.05)
        return await code_of(local.start(run))

    assert (local.run(scenario), len(project.calls())) == ("TemporalRunClosed", 1)


def test_a_submitted_run_moves_by_itself_after_a_decision_or_a_deadline(project, local, run):
    async def submit(run_id, timeout_ms):
        timed = GATED.replace(
            "    into approval", f"    with timeout_ms as {timeout_ms}\n            into approval"
        )
        project.source(DESK, timed)
        checked = project.program()._checked
        return await local.runs.submit(checked, run_request(checked.program, run_id=run_id))

    async def until(read):
        async with asyncio.timeout(60):
            while not (found := await read()):
                await asyncio.sleep(0.05)
        return found

    async def reason(run_id):
        outcome = await local.runs.outcome(run_id)
        return outcome and not outcome.pending and outcome.reason

    async def open_requests():
        return [it for it in (await local.runs.open_requests(9)).items if it.run.run_id == run]

    async def scenario():
        assert [(await submit(run, it)).is_new for it in (600_000, 500_000)] == [True, False]
        await submit(f"{run}-late", 300)
        await until(open_requests)
        await local.runs.decide(run, None, signed(True, "ana", ["editor"], None, 0))
        assert await until(lambda: reason(run)) == "completed"
        assert await until(lambda: reason(f"{run}-late")) == "human_approval_expired"
        first = await local.runs.runs(RunQuery(limit=1))
        rest = await local.runs.runs(RunQuery(after=first.next))
        assert [it.run_id for it in first.items + rest.items] == [f"{run}-late", run]

    desk(project, GATED)
    local.run(scenario)
    assert len(project.calls("Save")) == 1


def test_a_secret_in_the_program_is_refused_by_the_worker(project, local, run, monkeypatch):
    monkeypatch.setenv("LEDGER_KEY", "made-up-4471")
    fetch, _ = desk(project, GATED.replace('"k"', '"made-up-4471"'))
    fetch["secrets"] = ["LEDGER_KEY"]
    assert local.run(lambda: code_of(local.start(run))) == "SecretValueInState"


def test_a_runtime_with_a_host_is_a_worker_and_one_without_is_a_client(project, address, run):
    desk(project, GATED)
    with touba.Runtime(project.program(), temporal=address) as client:
        assert refusal(client.run, run_id=run) == "TemporalNoWorker"
        with project.runtime(temporal=address) as hosted:
            assert hosted.run(run_id=run).pending
            client.approve(run, **EDITOR)
            assert client.resume(run).value == "k"
    assert [it["tool"] for it in project.calls()] == ["Fetch", "Save"]


def test_a_command_sends_no_secret_that_it_knows(project, cluster):
    fetch, _ = desk(project, GATED.replace('"k"', '"made-up-4471"'))
    fetch["secrets"] = ["LEDGER_KEY"]
    project.save()
    refused = cluster.exec("--host", ".", env={"LEDGER_KEY": "made-up-4471"})
    assert refused["reason"] == "SecretValueInState"  # There is no worker to have said so.


def test_what_cannot_be_sent_is_refused_with_our_own_error(project, local, run):
    async def scenario():
        local.runs.known_secrets = lambda: ["made-up-4471"]
        await local.start(run, key="k")
        values = (endless, ("made-up-4471",))
        codes = [code_of(local.runs.resolve(run, None, Resolution("applied", it))) for it in values]
        codes += (code_of(local.runs.show(it)) for it in ("", "\udcff", "x" * 2000))
        return [await it for it in codes]

    endless = []
    endless.append(endless)
    desk(project, READ_THEN_WRITE)
    external(project.bind("Save", "write", body="raise OSError"), "none")
    assert local.run(scenario) == ["ArgumentsInvalid", "SecretValueInState", *["RunNotFound"] * 3]
