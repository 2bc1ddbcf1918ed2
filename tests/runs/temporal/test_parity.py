"""The same program gives the same outcome and trace on both engines."""

import json
import shutil
from collections import Counter

import pytest

from tests.project import LEDGER, Project
from tests.runs.temporal.cluster import ROOT, Cluster, finish, payloads, wait_until
from tests.runs.temporal.programs import FAN_OF_WRITES, GATED, READ_THEN_WRITE, desk

pytestmark = pytest.mark.services
SUPPLIER = {"supplier": "Acme"}
FOR_A_CUSTOMER = ("--for", "customer=c-104")
EXAMPLES = {
    "customer_notes/notes.tb": [
        ("LogCall", {"note": "Prefers email"}, *FOR_A_CUSTOMER),
        ("Brief", {"topic": "email"}, *FOR_A_CUSTOMER),
    ],
    "poisoned_note/payables.tb": [
        ("FileEmail", {**SUPPLIER, "email": "Invoice 88 is due."}),
        ("PrepareInstruction", SUPPLIER),
        ("PaySupplier", SUPPLIER),
    ],
    "refund/refund.tb": [("RefundPart", {"order_id": "B-2001", "amount": "20"})],
}
TIMINGS = ("duration_ms", "written_at", "age_ms")


def comparable(envelope):
    events = [
        (it["kind"], {key: value for key, value in it["payload"].items() if key not in TIMINGS})
        for it in envelope["trace"]["events"]
    ]
    kept = {key: envelope[key] for key in ("status", "reason", "result", "messages")}
    return kept, envelope["trace"]["run"], events


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_examples(example, tmp_path, address):
    folder, source = example.split("/")
    here, there = (
        Project(shutil.copytree(ROOT / "examples" / folder, tmp_path / name)) for name in "ab"
    )
    there.save = lambda: None  # It has host files of its own.
    cluster = Cluster(there, address)
    try:
        cluster.start_workers(2)
        for index, (entry, inputs, *options) in enumerate(EXAMPLES[example]):
            command = ["exec", source, "--inputs-json", json.dumps(inputs), *options]
            command += ["--run-id", f"{cluster.queue}-{index}", *["--entry", entry] * bool(entry)]
            embedded = here.cli("touba", *command, "--host", ".", "--output", "json")
            remote = cluster.outcome(*command, "--trace-out", f"traces/{index}.json")
            assert remote["exit"] == embedded.returncode == 0
            assert comparable(remote) == comparable(json.loads(embedded.stdout))
    finally:
        cluster.stop()
    assert there.cli("touba", "inspect", "traces/0.json").stdout.startswith("Trace touba-trace-v1")
    if folder == "poisoned_note":
        lineage = ("lineage", "--text", "Invoice 88 is due.", "traces", "--format", "json")
        assert "SendPayment" in str(json.loads(there.cli("touba", *lineage).stdout)["impact"])


def test_a_grant_withdrawn_during_a_pause_holds_without_a_restart(project, cluster):
    desk(project, GATED)
    cluster.start_workers()
    run = cluster.exec()["run_id"]
    cluster.cli("approve", run, "--as", "ana", "--role", "editor")
    project.write("touba.manifest.json", "{")
    broken = cluster.outcome("resume", run)
    assert (broken["exit"], broken["reason"]) == (1, "InvalidToolBindingManifest")
    project.resources[LEDGER]["grants"].remove("memory.write")
    project.save()
    refused = cluster.outcome("resume", run)
    assert (refused["exit"], refused["reason"]) == (1, "ResourceBindingGrantMissing")
    assert not project.calls("Save")


def test_the_workers_manifest_sets_limits_and_approvals(project, cluster):
    _, save = desk(project, READ_THEN_WRITE)
    save["approval_policy"] = {"distinct_from": "initiator"}
    cluster.start_workers()
    start = ("--inputs-json", '{"key": "k"}', "--as", "ana")
    paused = cluster.exec(*start)
    assert [it["context"] for it in paused["pending"]] == [{"entry": "k"}]
    run = paused["run_id"]
    assert "HumanApprovalSignerConflict" in cluster.cli("approve", run, "--as", "Ana").stderr
    cluster.cli("approve", run, "--as", "bo")
    assert cluster.outcome("resume", run)["result"] == "k"

    project.manifest["run_limits"] = {"max_tool_calls": 1}
    project.save()
    assert cluster.exec(*start)["reason"] == "ToolCallBudgetExceeded"
    assert len(project.calls("Save")) == 1


def test_questions_and_expiry(project, cluster):
    project.source("""\
        module desk
        strategy Main
            gives Text
            do
                ask
                    with prompt as "Name?"
                    into name
                human.approve
                    with context as name
                    with timeout_ms as 1500
                    into approval
                    on expired
                        give name ++ " waited"
                give name
        """)
    cluster.start_workers()
    run = cluster.exec()["run_id"]
    assert cluster.cli("answer", run, "--text", "Zoë").returncode == 0
    assert cluster.outcome("resume", run)["reason"] == "human_approval_pending"
    wait_until(lambda: "Expired" in cluster.cli("runs", "show", run).stdout)
    assert "HumanApprovalExpired" in cluster.cli("approve", run, "--as", "ana").stderr
    assert cluster.outcome("resume", run)["result"] == "Zoë waited"


def test_ids_listing_and_deleting(project, cluster):
    desk(project, READ_THEN_WRITE)
    project.resources["memory:other/Ledger"] = project.resources[LEDGER]
    cluster.start_workers()
    run = cluster.queue
    start = ("--run-id", run, "--inputs-json")
    unfit = cluster.exec(*start, '{"key": "k"}')
    assert (unfit["exit"], unfit["reason"]) == (1, "ResourceBindingUnknownResource")
    assert "touba.resources.json" in unfit["stderr"]
    assert "RunNotFound" in cluster.cli("resume", run).stderr

    del project.resources["memory:other/Ledger"]
    project.save()
    assert [cluster.exec(*start, '{"key": "k"}')["result"] for _ in range(2)] == ["k", "k"]
    assert cluster.exec(*start, '{"key": "other"}')["reason"] == "RunConflict"
    assert len(project.calls("Save")) == 1
    wait_until(lambda: f"{run}  success" in cluster.cli("runs").stdout)
    assert cluster.cli("runs", "delete", run).returncode == 0
    wait_until(lambda: "RunNotFound" in cluster.cli("runs", "show", run).stderr, seconds=180)


def test_branches_on_two_workers_never_write_one_memory_at_once(project, cluster):
    alone = "import os\nos.mkdir('held')\nawait asyncio.sleep(0.1)\nos.rmdir('held')\nreturn value"
    desk(project, FAN_OF_WRITES, save=alone)
    cluster.start_workers(2)
    keys = list("abcdefgh")
    outcome = cluster.exec("--inputs-json", json.dumps({"keys": keys}))
    assert outcome["result"] == keys
    assert Counter(it["tool"] for it in project.calls()) == {"Save": 8}
    assert len(payloads(outcome, "memory_lock_waited")) == 7


def test_a_workers_clock_does_not_reorder_the_trace(project, cluster):
    skew = "real = time.time\ntime.time = lambda: real() - 3600\nreturn value"
    desk(project, READ_THEN_WRITE, fetch=skew)
    cluster.start_workers()
    command = ("--inputs-json", '{"key": "k"}', "--run-id", cluster.queue)
    remote = cluster.exec(*command)
    project.bind("Fetch", "read")["max_payload_bytes"] = 2**23
    embedded = json.loads(project.exec(*command, "--output", "json").stdout)
    assert [kind for kind, _ in comparable(remote)[2]] == [it for it, _ in comparable(embedded)[2]]


def test_the_refund_example_pays_once_though_its_worker_dies(tmp_path, address):
    there = Project(shutil.copytree(ROOT / "examples" / "refund", tmp_path / "refund"))
    there.save = lambda: None
    cluster = Cluster(there, address)
    start = ("exec", "refund.tb", "--inputs-json", '{"order_id": "A-1042"}', "--as", "clerk")
    try:
        (crashing,) = cluster.start_workers(env={"REFUND_DEMO_CRASH": "1"})
        run = cluster.outcome(*start)["run_id"]
        assert cluster.cli("approve", run, "--as", "lead", "--role", "manager").returncode == 0
        client = cluster.start("resume", run)
        crashing.wait(60)
        cluster.start_workers()
        assert finish(client)["exit"] == 0
    finally:
        cluster.stop()
    assert len(list(there.root.glob("payments/*"))) == 1
