"""Going on after an outage, a deploy, or a change of host."""

import asyncio
import threading
from hashlib import sha256

import pytest

import touba
from tests.project import DESK, FETCH_ONE, LEDGER, events
from tests.runs.sqlite.stories import CLERK, SAVE, desk, gated, refusal, resume, tools

STATE = ".touba/state.db"
FAILS_WHILE_DOWN = """
if pathlib.Path("down").exists():
    raise ToubaHandlerError("Down", "The ledger is down.")
return value
"""


def edit(project, old, new):
    source = project.root / "desk.tb"
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))


def approved(project):
    with project.runtime() as runtime:
        runtime.run("Main", run_id="r")
        runtime.approve("r", by="ana")


def test_a_retry_makes_only_the_failed_call_again_under_its_approval(project):
    gated(project, save=FAILS_WHILE_DOWN)
    approved(project)
    down = project.write("down", "")
    failed = resume(project, "r")
    assert resume(project, "r", retry=True).reason == failed.reason == "ToolHandlerReportedError"
    down.unlink()
    assert resume(project, "r").status == "failure"
    heard = []
    done = resume(project, "r", retry=True, on_event=lambda event: heard.append(event["kind"]))
    assert (done.value, tools(project)) == ("k", ["Fetch", "Save", "Save", "Save"])
    assert heard.count("call_retried") == 1
    assert len(events(done, "call_retried")) == 2
    assert (resume(project, "r", retry=True).trace, len(project.calls())) == (done.trace, 4)


def test_a_models_outage_is_retried_and_its_write_is_not(project):
    desk(project, "Clerk\n    into said\ngive said", header="uses Clerk", before=CLERK)
    replies = [{"target_ref": "tool:desk/Save", "arguments": {"entry": "e"}}]
    with project.runtime(state=STATE, models={"Clerk": lambda _: replies.pop()}) as runtime:
        assert runtime.run(run_id="r").status == "failure"
        replies.append({"action": "answer_directly", "result": "done"})
        assert (runtime.resume("r", retry=True).value, tools(project)) == ("done", ["Save"])


@pytest.mark.parametrize(
    ("body", "save", "status"),
    [
        (SAVE, "raise RuntimeError", "in_doubt"),
        (SAVE.replace("give", "fail"), "return value", "failure"),
    ],
)
def test_a_retry_gets_past_neither_a_write_in_doubt_nor_the_programs_own_failure(
    project, body, save, status
):
    desk(project, body, save=save)
    with project.runtime(state=STATE) as runtime:
        runtime.run(run_id="r")
        assert runtime.resume("r", retry=True).status == "failure"
        assert ([it["status"] for it in runtime.runs()], tools(project)) == ([status], ["Save"])


def test_the_command_says_how_to_retry(project, command):
    desk(project, SAVE, save=FAILS_WHILE_DOWN)
    down = project.write("down", "")
    assert "touba resume r --retry" in project.exec("--run-id", "r", "--state", STATE).stderr
    down.unlink()
    assert project.cli("touba", "resume", "r", "--retry").stdout == "k\n"


def test_the_command_does_not_offer_to_repeat_an_approved_call_that_crashed(project, command):
    project.source(DESK.replace("gives Text\n", "gives Text\n    human.approve\n", 1), FETCH_ONE)
    project.bind("Fetch", "read", body="raise RuntimeError")
    approved(project)
    assert "The call may have acted." in project.cli("touba", "resume", "r").stderr
    assert "touba runs resolve r" in project.cli("touba", "resume", "r", "--retry").stderr
    assert tools(project) == ["Fetch"]


def test_a_deploy_that_adds_a_memory_a_tool_and_an_agent_strands_no_run(project):
    gated(project)
    approved(project)
    edit(
        project, "give saved", 'give "new"' + CLERK + "\nmemory Audit\n\ntool Log\n    gives Text\n"
    )
    project.resources["memory:desk/Audit"] = project.resources[LEDGER]
    project.bind("Log")
    with project.runtime(models={"Clerk": print}, tools={"Log": print}) as runtime:
        assert (runtime.resume("r").value, tools(project)) == ("k", ["Fetch", "Save"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("memory Ledger\n\n", "memory Ledger per customer\n\n"),
        ("memory Ledger\n\n", "memory Ledger untrusted\n\n"),
        ("module desk", "module other"),
    ],
)
def test_a_run_is_not_resumed_around_a_new_partition_or_label(project, old, new):
    gated(project)
    approved(project)
    edit(project, old, new)
    with touba.Runtime(project.program()) as runtime:
        assert refusal(runtime.resume, "r") == "RunConflict"
        assert [it["status"] for it in runtime.runs()] == ["waiting"]


def test_a_reload_withdraws_a_grant_from_a_run_that_is_under_way(project):
    desk(project, 'Fetch\n    with key as "k"\n    into found\n' + SAVE)

    def fetch(key):
        project.resources[LEDGER]["grants"] = ["memory.read"]
        project.save()
        runtime.reload(touba.Host(project.root))
        return key

    with project.runtime(tools={"Fetch": fetch}) as runtime:
        assert (runtime.run().reason, project.calls()) == ("ResourceBindingGrantMissing", [])


@pytest.mark.parametrize(
    ("grants", "reason", "saved"),
    [
        (["memory.read"], "ResourceBindingGrantMissing", []),
        (["memory.read", "memory.write"], "completed", ["k"]),
    ],
)
def test_a_reload_reaches_a_call_that_waits_for_a_lock(project, grants, reason, saved):
    desk(project, SAVE)
    entries, began, may_end = [], threading.Event(), threading.Event()

    def save(entry):
        entries.append(entry)
        began.set()
        may_end.wait(30)
        return entry

    async def two_runs(runtime):
        first = asyncio.create_task(runtime.run_async())
        await asyncio.to_thread(began.wait, 30)
        is_queued = threading.Event()

        def hear(event):
            if event["kind"] == "call_started" and event["payload"]["target_ref"].endswith("Save"):
                is_queued.set()

        second = asyncio.create_task(runtime.run_async(on_event=hear))
        await asyncio.to_thread(is_queued.wait, 30)
        project.resources[LEDGER]["grants"] = grants
        project.save()
        runtime.reload(touba.Host(project.root))
        may_end.set()
        return await first, await second

    with project.runtime(tools={"Save": save}) as runtime:
        first, second = asyncio.run(two_runs(runtime))
    assert (first.reason, second.reason, entries[1:]) == ("completed", reason, saved)
    assert len(events(second, "memory_lock_waited")) == 1


def test_a_host_that_does_not_fit_is_not_reloaded(project):
    desk(project, SAVE)
    with project.runtime() as runtime:
        project.resources["memory:desk/Typo"] = project.resources.pop(LEDGER)
        project.save()
        assert refusal(runtime.reload, touba.Host(".")) == "ResourceBindingUnknownResource"
        assert runtime.run().value == "k"


def test_a_command_leaves_a_run_with_supplied_tools_to_its_application(project):
    gated(project)
    with project.runtime(tools={"Save": lambda entry: entry}) as runtime:
        runtime.run(run_id="r")
    assert "error[RunConflict]" in project.cli("touba", "resume", "r").stderr


def test_a_read_that_was_revoked_in_the_pause_leaves_the_run_refused(project):
    gated(project)
    project.manifest["bindings"]["tool:desk/Fetch"]["memories"][0]["content"] = "result"
    approved(project)
    project.resources[LEDGER]["integrity"] = {"revoked_digests": [sha256(b"k").hexdigest()]}
    assert (resume(project, "r").reason, tools(project)) == ("MemoryIntegrityRefused", ["Fetch"])
    del project.resources[LEDGER]["integrity"]
    assert resume(project, "r").value == "k"
