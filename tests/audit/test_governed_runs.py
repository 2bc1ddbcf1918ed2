"""The readers, on real runs with customers, untrusted data, setbacks and sessions."""

import json
import shutil

import pytest

from tests.audit.traces import digest, touba
from touba import Host, Runtime, compile
from touba.audit.facts import facts_of
from touba.audit.lineage import lineage
from touba.audit.lines import render
from touba.audit.overview import accesses_by_call, run_overview
from touba.audit.summary import summarise
from touba.audit.summary_text import summary_lines
from touba.trace.reading import trace_from

INBOX = "memory:desk/Inbox"
ANN = {"customer": "ann"}
SOURCE = """
module desk

memory Inbox per customer untrusted

tool Read
    description "Read a mail."
    takes key as Text
    gives Text
    uses memory Inbox read
    requires memory_read

tool Check
    description "Check an account."
    takes account as Text
    gives Text
    endorses

tool Pay
    description "Pay."
    takes account as Text, customer as Text
    gives Text
    pins customer
    protects account

tool Refund
    description "Refund."
    takes account as Text
    gives Text
    human.approve
        with role as "manager"

agent Clerk
    responsibility "Settle the mail."
    gives Text
    uses Read
    uses Check
    uses Pay
    uses Refund
    memory Inbox read
    callable_by strategy Main
    on failure authority
        continue
    on rejected
        continue

strategy Main
    gives Text
    uses Clerk
    do
        Clerk
            into done
        give done
"""
READ = ("Read", {"key": "F"})


@pytest.fixture
def desk(project):
    """A runtime whose model makes the given calls, and then answers."""

    def runtime(*calls, check="return value"):
        project.source(SOURCE)
        project.bind("Read", "read", memory=INBOX)["memories"][0]["content"] = "result"
        project.bind("Check", body=check)
        project.bind("Pay")
        project.bind("Refund")
        replies = [{"target_ref": f"tool:desk/{name}", "arguments": it} for name, it in calls]
        replies.append({"action": "answer_directly", "result": "done"})
        project.resources["agent:desk/Clerk"] = {
            "kind": "decision_provider",
            "provider": "scripted",
            "grants": [],
            "config": {"file": project.write("replies.json", replies).name},
        }
        return project.runtime()

    return runtime


def said(trace):
    summary = summarise(trace_from(trace))
    topics = run_overview(summary, accesses_by_call(summary))
    return {title: [it.text for it in sentences] for title, sentences in topics}


def influenced(trace):
    answer = lineage(digest("F"), [trace])
    assert answer["notes"] == []
    return [it["tool_ref"].removeprefix("tool:desk/") for it in answer["impact"]]


def test_partitions_labels_and_their_refusals_are_shown(desk):
    others = ("Pay", {"account": "x", "customer": "bob"})
    with desk(others, READ, ("Check", {"account": "F"}), ("Pay", {"account": "F"})) as runtime:
        trace = runtime.run(principal=ANN).trace
    summary = summarise(trace_from(trace))
    printed = [line.strip("│ ") for line in render(summary_lines(summary)).splitlines()]
    for line in (
        "- for customer=ann",
        "- not confined: Check, Read",
        "- recoveries continued=2 retried=0",
        "read Inbox for ann in the scope of Clerk",
        "untrusted result from memory Inbox",
        "untrusted account and decision to call from memory Inbox",
        "endorsed its result",
        "the agent went on after UntrustedFlowRefused",
    ):
        assert line in printed
    assert [it.code for _, it in summary.refusals] == ["PrincipalMismatch", "UntrustedFlowRefused"]
    assert said(trace)["What was refused"][1].startswith(
        "Agent Clerk tried to call tool Pay, but untrusted data may not choose what the tool "
        "protects (account from memory Inbox"
    )
    read, check, pay = [it for it in summary.to_json()["calls"] if it["kind"] == "tool"][1:]
    assert (read["untrusted_result"], read["content"][0]["partition"]) == ([INBOX], "ann")
    assert (check["endorsed"], pay["untrusted"]) == (True, {"account": [INBOX]})
    assert influenced(trace) == ["Read", "Check", "Pay"]


@pytest.mark.parametrize("verdict", ["approve", "reject"])
def test_a_decision_has_its_signer_roles_and_time(desk, verdict):
    with desk(READ, ("Refund", {"account": "F"})) as runtime:
        paused = runtime.run(principal=ANN)
        getattr(runtime, verdict)(paused.run_id, by="eva", roles=["manager"])
        trace = runtime.resume(paused.run_id).trace
    assert said(paused.trace)["Who approved"][0].startswith("No decision was made")
    [sentence] = said(trace)["Who approved"]
    assert sentence.startswith(f"eva (manager) {verdict.rstrip('e')}ed the call of Refund on 20")
    summary = summarise(trace_from(trace))
    [refund] = [it for it in summary.calls if (it.kind, it.name) == ("tool", "Refund")]
    assert refund.status == ("completed" if verdict == "approve" else "refused")
    assert len(summary.refusals) == (verdict == "reject")
    assert any("by eva" in it.gist and "as manager on" in it.detail for it in facts_of(refund))
    assert lineage(digest("F"), [paused.trace, trace])["runs_searched"] == 1


def test_a_retried_call_is_one_call_that_completed(desk, project):
    flaky = """
    if not (flag := pathlib.Path(__file__).with_name("tried")).exists():
        flag.touch()
        raise ToubaHandlerError("Down", "try later")
    return value
    """
    with desk(READ, ("Check", {"account": "F"}), check=flaky) as runtime:
        failed = runtime.run(principal=ANN, run_id="r")
        trace = runtime.resume("r", retry=True).trace
    [check] = [
        it for it in summarise(trace_from(trace)).to_json()["calls"] if "retried_after" in it
    ]
    assert (check["target_ref"], check["status"]) == ("tool:desk/Check", "completed")
    assert influenced(trace) == ["Read", "Check"]
    answer = lineage(digest("F"), [trace, failed.trace])
    assert (answer["runs_searched"], answer["impact"][1]["status"]) == (1, "completed")


def test_a_session_reads_like_a_run(desk):
    with desk() as runtime, runtime.session("Clerk", principal=ANN) as session:
        session.call("Pay", {"account": "before"})
        session.call(*READ)
        session.call("Pay", {"account": "F"})
        trace = session.trace
    sentences = said(trace)
    assert sentences["The run"][0].startswith("A session of agent Clerk ran for customer ann")
    assert len(sentences["What was refused"]) == 1
    assert summarise(trace_from(trace)).warnings == []
    assert influenced(trace) == ["Read", "Pay"]


def test_a_call_that_failed_may_still_have_changed_something(desk, project):
    with desk(READ, ("Check", {"account": "F"}), check="raise RuntimeError") as runtime:
        runtime.run(principal=ANN).save_trace("trace.json")
    touba("lineage", "--text", "F", "trace.json", "--html", "page.html")
    assert "Check ran too." in (project.root / "page.html").read_text()


def test_inspect_lists_a_programs_rules_on_data(project):
    items = json.loads(touba("inspect", project.source(SOURCE), "--json").stdout)["items"]
    assert items[INBOX] == {"per": "customer", "untrusted": True}
    pay = items["tool:desk/Pay"]
    assert (pay["pins"], pay["protects"]) == (["customer as customer"], ["account"])
    assert ("endorses" in pay, items["tool:desk/Check"]["endorses"]) == (False, True)
    assert items["agent:desk/Clerk"]["continues_after"] == ["authority", "rejected"]


def test_inspect_lists_a_hosts_sandboxes_paths_and_store_operations(project):
    sandbox = {"required": True, "read_paths": ["prices"]}
    project.bind("Pay").update(handler={"kind": "worker", "function": "t:pay"}, sandbox=sandbox)
    project.bind("Read", "read", memory=INBOX)["handler"] = {"kind": "store", "operation": "get"}
    project.resources[INBOX]["paths"] = ["mail"]
    project.save()
    bindings, resources = (
        json.loads(touba("inspect", f"touba.{name}.json", "--json").stdout)["items"]
        for name in ("manifest", "resources")
    )
    pay, read = bindings.values()
    assert (pay["sandbox"], pay["read_paths"]) == (True, ["prices"])
    assert ("sandbox" in read, read["operation"]) == (False, "get")
    assert resources[INBOX]["paths"] == ["mail"]


def test_a_writer_that_the_store_names_but_no_trace_shows_is_pointed_out(pytestconfig, tmp_path):
    shutil.copytree(pytestconfig.rootpath / "examples/customer_notes", tmp_path, dirs_exist_ok=True)
    with Runtime(compile(tmp_path / "notes.tb"), Host(tmp_path)) as runtime:
        first, _, brief = (
            runtime.run(entry, inputs=inputs, principal=ANN, run_id=run_id).trace
            for run_id, entry, inputs in (
                ("first", "LogCall", {"note": "likes tea"}),
                ("second", "LogCall", {"note": "green tea"}),
                ("brief", "Brief", {"topic": "tea"}),
            )
        )
    assert lineage(digest("likes tea"), [first, brief])["notes"] == []
    [note] = lineage(digest("green tea"), [first, brief])["notes"]
    assert note.endswith("1 run with no trace here: second")


def test_skipping_a_call_that_only_the_manifest_holds_up_is_pointed_out(project):
    project.strategy(
        """
        Fetch
            with key as "F"
            into found
        if found != "F"
            Save
                with entry as "held up"
        Fetch
            with key as "later"
        """,
        header="uses Fetch\nuses Save\nmemory Ledger read\nmemory Ledger write",
    )
    project.bind("Fetch", "read")["memories"][0]["content"] = "result"
    held = project.bind("Save", "write")
    assert lineage(digest("F"), [project.run().trace])["notes"] == []
    held["approval_policy"] = {}
    [note] = lineage(digest("F"), [project.run().trace])["notes"]
    assert "approval_policy" in note


def test_an_untrusted_argument_that_passed_as_known_says_so(desk, project):
    desk().close()
    project.source(SOURCE.replace("protects account", "protects account known"))
    with project.runtime() as runtime, runtime.session("Clerk", principal=ANN) as session:
        session.call(*READ)
        assert session.call("Pay", {"account": "ann"}).status == "success"
        summary = summarise(trace_from(session.trace))
    assert "known account" in render(summary_lines(summary))
    assert summary.to_json()["calls"][-1]["known"] == ["account"]
