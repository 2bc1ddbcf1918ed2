"""Runs for a principal: finding them, and erasing them with their rows."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.project import DESK
from tests.runs.sqlite.stories import refusal

NOTES = "memory:desk/Notes"
PROGRAM = """
memory Notes per customer
memory Mail per customer untrusted

tool Remember
    takes value as Text
    gives Text
    uses memory Notes append
    requires memory_append

tool Read
    gives Text
    uses memory Mail read
    requires memory_read

tool Send
    takes customer as Text, text as Text
    gives Text
    pins customer
    protects text
    human.approve
        when untrusted

strategy Keep
    takes note as Text
    gives Text
    uses Remember
    memory Notes append
    do
        Remember
            with value as note
            into key
        give key

strategy Forward
    gives Text
    uses Read
    uses Send
    memory Mail read
    do
        Read
            into mail
        Send
            with text as mail
            into sent
        give sent
"""
ONLY_READS = """
strategy Forward
    uses Read
    memory Mail read
    do
        Read
"""
ANA, BO = {"customer": "ana"}, {"customer": "bo"}
ERASE = ("erase", "desk.tb", "--for", "customer=ana", "--host", ".", "--state", "state.db")


@pytest.fixture(autouse=True)
def desk(project):
    project.source(DESK, PROGRAM)
    project.bind("Remember", "append", memory=NOTES)["handler"] = {
        "kind": "store",
        "operation": "append",
    }
    project.resources[NOTES].update(provider="touba.sqlite", config={"path": "notes.db"})
    project.bind("Read", "read", memory="memory:desk/Mail")
    project.bind("Send", body="raise RuntimeError")["effect_contract"] = {
        "kind": "external_write",
        "retry_mode": "none",
    }


def stored(project):
    return b"".join(it.read_bytes() for it in project.root.glob("*.db*"))


def test_a_run_keeps_its_principal_and_says_so_to_whoever_decides(project, command):
    with project.runtime() as runtime:
        [request] = runtime.run("Forward", run_id="r", principal=ANA).pending
        runtime.run("Forward", principal=BO)
        assert refusal(runtime.run, "Forward", run_id="r", principal=BO) == "RunConflict"
        [listed] = runtime.runs("waiting", principal=ANA)
    assert (listed["run_id"], listed["pending"], request["principal"]) == ("r", [request], ANA)
    shown = command("runs", "show", "r").out
    assert "for customer=ana" in shown and "`text` came from untrusted data: " in shown
    listed = json.loads(command("runs", "--for", "customer=ana", "--format", "json").out)
    assert [it["run_id"] for it in listed["runs"]] == ["r"]
    assert command("runs", "--for", "customer=an%").out == "No runs.\n"


@pytest.mark.parametrize(
    ("pairs", "code"),
    [
        (["ana"], "ArgumentsInvalid"),
        (["customer="], "PrincipalInvalid"),
        (["customer=\udcff"], "PrincipalInvalid"),
        (["customer=a", "customer=b"], "PrincipalInvalid"),
    ],
)
def test_a_malformed_for_is_named(command, pairs, code):
    assert refusal(command, "runs", *(f"--for={it}" for it in pairs)) == code


def test_erasing_leaves_no_bytes_and_the_job_does_not_write_again(project, command):
    def keep(whom, index):
        note = {"note": f"zz{whom['customer']}zz " * (1 + index * 40)}
        return runtime.run(
            "Keep", inputs=note, principal=whom, run_id=f"{whom['customer']}-{index}"
        )

    with project.runtime(state="state.db") as runtime:
        assert {keep(whom, it).status for it in range(12) for whom in (ANA, BO)} == {"success"}
        asked = command(*ERASE).out
        assert "would erase:\n  12 rows of memory Notes\n  12 runs in state.db\n" in asked
        assert "memory Mail, which is on another backend" in asked and "traces" in asked
        assert b"zzanazz" in stored(project)
        assert command(*ERASE, "--yes").status == 0
        assert b"zzanazz" not in stored(project) and b"ana-" not in stored(project)
        assert refusal(keep, ANA, 3) == "RunErased"
        erased = runtime.erase(BO)
    assert (erased["rows"], len(erased["runs"])) == ({NOTES: 12}, 12)
    assert b"zzbozz" not in stored(project)


def test_nothing_is_erased_while_a_write_is_in_doubt(project):
    with project.runtime(state="state.db") as runtime:
        runtime.run("Keep", inputs={"note": "n"}, principal=ANA)
        runtime.run("Forward", run_id="r", principal=ANA)
        runtime.approve("r", by="lead")
        runtime.resume("r")
        assert refusal(runtime.erase, ANA) == "RunInDoubt"
        assert runtime.erase(BO)["runs"] == []
        runtime.resolve("r", applied=False)
        assert runtime.erase(ANA)["rows"] == {NOTES: 1}


@pytest.mark.parametrize("is_stored", [True, False])
def test_nothing_is_erased_while_a_run_is_under_way(project, is_stored):
    began, may_end = threading.Event(), threading.Event()
    if not is_stored:
        project.source(
            DESK,
            PROGRAM.partition("tool Send")[0],
            ONLY_READS,
        )
        del project.manifest["bindings"]["tool:desk/Send"]

    def read():
        began.set()
        return str(may_end.wait(60))

    with project.runtime(tools={"Read": read}) as runtime, ThreadPoolExecutor() as pool:
        pool.submit(runtime.run, "Forward", principal=ANA)
        try:
            assert began.wait(60)
            assert refusal(runtime.erase, ANA) == "RunBusy"
        finally:
            may_end.set()
    assert (project.root / ".touba").exists() == is_stored


@pytest.mark.parametrize(
    ("principal", "code"),
    [({}, "PrincipalMissing"), ({"custmer": "a"}, "PrincipalInvalid"), ("a", "PrincipalInvalid")],
)
def test_erasing_nobody_or_a_typo_is_refused(project, principal, code):
    with project.runtime() as runtime:
        assert refusal(runtime.erase, principal) == code
