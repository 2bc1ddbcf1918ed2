"""Writes whose outcome is in doubt, and the limits of a resumed run."""

import asyncio
import json
import threading

import pytest

import touba
from tests.project import LEDGER, events
from tests.runs.sqlite.stories import (
    CRASHES_ONCE,
    RECEIPT,
    SAVE,
    desk,
    external,
    gated,
    refusal,
    resume,
    tools,
)


def crashed(project, retry_mode):
    save = desk(project, SAVE, save=CRASHES_ONCE)
    if retry_mode:
        external(save, retry_mode)
    project.write("crash", "")
    with project.runtime(state=".touba/state.db") as runtime:
        result = runtime.run(run_id="r")
    assert (result.status, len(events(result, "memory_write_uncertain"))) == ("failure", 1)
    return save


def effects(project):
    return [json.loads(it) for it in (project.root / "effects.jsonl").read_text().splitlines()]


def test_an_idempotent_write_is_retried_with_the_same_id(project):
    crashed(project, "idempotency_key")
    result = resume(project, "r")
    first, second = effects(project)
    assert (result.value, second) == ("k", first | {"attempt_index": 2})
    assert [it["attempt_index"] for it in events(result, "effect_dispatched")] == [1, 2]
    project.run()
    assert effects(project)[2]["effect_id"] != first["effect_id"]


def test_it_is_not_retried_against_another_backend(project):
    crashed(project, "idempotency_key")
    project.resources[LEDGER]["config"] = {"table": "other"}
    assert (resume(project, "r").reason, len(effects(project))) == ("EffectRequestConflict", 1)
    del project.resources[LEDGER]["config"]
    assert resume(project, "r").value == "k"


@pytest.mark.parametrize(
    ("retry_mode", "code"),
    [
        ("none", "EffectOutcomeUnknown"),
        ("reconcile", "EffectReconciliationRequired"),
        (None, "EffectOutcomeUnknown"),
    ],
)
@pytest.mark.parametrize("applied", [True, False])
def test_any_other_write_waits_for_an_operator(project, command, retry_mode, code, applied):
    crashed(project, retry_mode)
    assert [resume(project, "r").reason for _ in range(2)] == [code] * 2
    shown = json.loads(command("runs", "show", "r", "--format", "json").out)
    [doubt] = shown["writes_in_doubt"]
    assert (shown["state"], doubt["tool_ref"], len(project.calls())) == (
        "in_doubt",
        "tool:desk/Save",
        1,
    )
    verdict = ("--applied", "--value-json", '"found"') if applied else ("--not-applied",)
    assert command("runs", "resolve", "r", *verdict, "--as", "ops").status == 0
    result = resume(project, "r")
    assert (result.value, len(project.calls())) == (("found", 1) if applied else ("k", 2))
    assert [it["subject_ref"] for it in events(result, "effect_resolved")] == ["ops"]
    assert len(events(result, "memory_write_uncertain")) == 1
    assert "error[EffectNotInDoubt]" in command("runs", "resolve", "r", "--not-applied").err


def test_a_resolution_is_checked(project, command):
    crashed(project, "none")
    wrong = command("runs", "resolve", "r", "--applied", "--value-json", "7")
    assert (wrong.status, "error[ToolOutputSchemaInvalid]" in wrong.err) == (1, True)
    assert "error[EffectNotInDoubt]" in command("runs", "resolve", "r", "99", "--not-applied").err
    assert command("runs", "resolve", "r").status == 2
    assert refusal(command, "runs", "resolve", "r", "--applied") == "ArgumentsInvalid"
    assert resume(project, "r").reason == "EffectOutcomeUnknown"


def test_a_doubt_outlasts_a_refusal_and_a_new_approval(project, command):
    save = crashed(project, "none")
    save["grants"] = []
    assert resume(project, "r").status == "failure"
    save["grants"], save["approval_policy"] = ["memory_write"], {}
    assert resume(project, "r").pending
    command("approve", "r", "--as", "ana")
    assert resume(project, "r").reason == "EffectOutcomeUnknown"
    command("runs", "resolve", "r", "--applied", "--value-json", '"found"')
    result = resume(project, "r")
    assert (result.value, len(project.calls())) == ("found", 1)
    assert len(events(result, "effect_dispatched")) == 1


@pytest.mark.parametrize(
    ("body", "code", "state"),
    [
        (RECEIPT.format("not_applied"), "EffectNotApplied", "failure"),
        (RECEIPT.format("unknown"), "EffectOutcomeUnknown", "in_doubt"),
        ("return value", "EffectReceiptInvalid", "in_doubt"),
    ],
)
def test_receipts(project, command, body, code, state):
    external(desk(project, SAVE, save=body), "none")
    assert project.run(run_id="r").reason == code
    assert command("runs", "show", "r").out.startswith(f"Run r: {state} ({code})")
    assert (resume(project, "r").status, len(project.calls())) == ("failure", 1)


HANGS_ONCE = """
flag = pathlib.Path(__file__).with_name("hung")
if not flag.exists():
    flag.touch()
    await asyncio.sleep(60)
return value
"""


@pytest.mark.parametrize("tool", ["Fetch", "Save"])
def test_a_cancelled_read_is_made_again_and_a_cancelled_write_is_not(project, command, tool):
    body = 'Fetch\n    with key as "k"\n    into found\n' + SAVE
    desk(project, body, **{tool.lower(): HANGS_ONCE})

    async def cancel_then_resume(runtime):
        running = asyncio.create_task(runtime.run_async(run_id="r"))
        while not (project.root / "hung").exists():
            await asyncio.sleep(0.005)
        assert "Run r: running" in command("runs", "show", "r").out
        assert refusal(runtime.resume, "r") == refusal(resume, project, "r") == "RunBusy"
        assert "error[RunBusy]" in command("runs", "delete", "r").err
        running.cancel()
        await asyncio.wait([running])
        assert "Run r: cancelled" in command("runs", "show", "r").out
        return await runtime.resume_async("r")

    with project.runtime(state=".touba/state.db") as runtime:
        result = asyncio.run(cancel_then_resume(runtime))
    if tool == "Fetch":
        assert (result.value, tools(project)) == ("k", ["Fetch", "Fetch", "Save"])
    else:
        assert (result.reason, tools(project)) == ("EffectOutcomeUnknown", ["Fetch", "Save"])


def test_runs_share_a_state_across_threads(project):
    external(desk(project, SAVE, save=CRASHES_ONCE), "none")
    runtimes, values = [project.runtime() for _ in range(4)], []

    def run(runtime):
        with runtime:
            values.extend(runtime.run().value for _ in range(3))

    threads = [threading.Thread(target=run, args=(it,)) for it in runtimes]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert values == ["k"] * 12


@pytest.mark.parametrize(("first", "second"), [(1, None), (1, 5), (5, 1), (None, 1)])
def test_a_resumed_run_keeps_the_lower_budget(project, first, second):
    gated(project)
    with project.runtime() as runtime:
        runtime.run(run_id="r", limits=touba.Limits(max_tool_calls=first))
        runtime.resume("r", limits=touba.Limits(max_tool_calls=second))
        runtime.approve("r", by="ana")
        assert (runtime.resume("r").reason, tools(project)) == ("ToolCallBudgetExceeded", ["Fetch"])


def test_active_time_adds_up_over_starts(project):
    gated(project, fetch="await asyncio.sleep(0.1)\nreturn value")
    with project.runtime() as runtime:
        runtime.run(run_id="r")
        runtime.approve("r", by="ana")
        result = runtime.resume("r", limits=touba.Limits(max_run_ms=90))
    assert (result.reason, tools(project)) == ("RunTimeBudgetExceeded", ["Fetch"])
    assert len(events(result, "memory_access_authorized")) == 1


WORKER = """
import json, pathlib, sys, time
for line in sys.stdin:
    entry = json.loads(line)["arguments"]["entry"]
    pathlib.Path(f"began-{entry}").touch()
    time.sleep(60)
"""


def test_a_write_that_still_queues_for_a_worker_is_not_in_doubt(project, command, monkeypatch):
    monkeypatch.setattr("touba.handlers.worker.MAX_WORKERS", 2)
    send = "\ntool Send\n    takes entry as Text\n    gives Text\n"
    body = """
    parallel Send
        each item in items
        with entry as item
        max_concurrency 5
        max_items 5
        into all
    give "done"
    """
    desk(project, body, header="takes items as List of Text\nuses Send", before=send)
    binding = project.bind("Send")
    binding["handler"] = {"kind": "worker", "command": "python", "args": ["worker.py"]}
    external(binding, "none")
    project.write("worker.py", WORKER)

    async def cancel_midway(runtime):
        running = asyncio.create_task(runtime.run_async(run_id="r", inputs={"items": [*"abcde"]}))
        while len(list(project.root.glob("began-*"))) < 2 and not running.done():
            await asyncio.sleep(0.005)
        running.cancel()
        await asyncio.wait([running])

    with project.runtime() as runtime:
        asyncio.run(cancel_midway(runtime))
    assert (
        len(json.loads(command("runs", "show", "r", "--format", "json").out)["writes_in_doubt"])
        == 2
    )
    assert "error[RequestAmbiguous]" in command("runs", "resolve", "r", "--not-applied").err


FALLS_BACK = """
skill One
    takes divisor as Int
    gives Text
    uses Save
    memory Ledger write
    do
        Save
            with entry as text(1 // divisor)
            into saved
        give saved

function Sorry
    gives Text
    do
        give "fell back"

skill Both
    gives Text
    uses One
    do
        parallel One
            each item in [1, 0]
            with divisor as item
            max_concurrency 2
            max_items 2
            into saved
        give "saved"
    on failure business
        fallback Sorry
"""
HOLDS_THE_LOCK = """
while not pathlib.Path(__file__).with_name("release").exists():
    await asyncio.sleep(0.005)
return value
"""


def test_a_halted_branch_that_queues_for_a_lock_does_not_hide_its_write_in_doubt(project, command):
    crashes = "await asyncio.sleep(0.01)\nraise RuntimeError"
    fetch = 'Fetch\n    with key as "k"\n    into found\ngive found'
    save = desk(project, fetch, before=FALLS_BACK, save=crashes, fetch=HOLDS_THE_LOCK)
    external(save, "idempotency_key")

    async def resume_behind_a_reader(runtime):
        reading = asyncio.create_task(runtime.run_async("Main"))
        while not project.calls("Fetch"):
            await asyncio.sleep(0.005)
        resuming = asyncio.create_task(runtime.resume_async("r"))
        while not resuming.done() and "Run r: running" not in command("runs", "show", "r").out:
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.15)  # The lock's queue is cleared of halted branches every 0.1 s.
        project.write("release", "")
        await reading
        return await resuming

    with project.runtime() as runtime:
        assert runtime.run("Both", run_id="r").status == "failure"
        result = asyncio.run(resume_behind_a_reader(runtime))
    assert (result.status, events(result, "fallback_selected")) == ("failure", [])
    assert len(project.calls("Save")) == 2
    assert "Run r: in_doubt" in command("runs", "show", "r").out
