"""Lineage keeps runs and customers apart, and says what it could not see."""

import json

import pytest

from tests.audit.traces import NOTES, Run, digest, saved, touba
from touba.audit.lineage import lineage

SHARED = "memory:desk/Shared"


def found(*runs, fact="F"):
    return lineage(digest(fact), [run.trace() for run in runs])


def tools(steps):
    return [(it["run_id"], it["tool_ref"].removeprefix("tool:desk/")) for it in steps]


def blind(mode, memory=NOTES, **access):
    run = Run("blind", 5).start("b", "tool:desk/Blind").access("b", mode, memory, **access)
    return run.emit("tool_binding_authorized", call_id="b", handler_kind="python")


def completed(run):
    return run.emit("call_completed", call_id="b")


def writer():
    return Run("writer").tool("w", "Store", write="F")


def test_a_read_without_a_digest_is_pointed_out():
    [note] = found(writer(), completed(blind("read")))["notes"]
    assert note.startswith(f"tool:desk/Blind read {NOTES} without a digest")


def test_a_read_that_found_no_text_or_gave_nothing_is_no_blind_spot():
    empty, from_store = completed(blind("read", has_content_path=True)), completed(blind("read"))
    from_store.events[-2]["payload"]["handler_kind"] = "store"
    failed = blind("read").emit("failure_detected", call_id="b", runtime_error_code="Down")
    for run in (empty, from_store, failed):
        assert found(writer(), run)["notes"] == []


def test_a_write_without_a_digest_matters_where_it_could_be_an_origin():
    reader = Run("reader", 9).tool("r", "Recall", read="F")
    assert "without a digest" in found(completed(blind("write")), reader)["notes"][0]
    assert "without a digest" in found(completed(blind("write", SHARED)))["notes"][0]
    assert found(completed(blind("write", SHARED)), reader)["notes"] == []


def test_a_trace_that_does_not_record_gates_is_not_all_clear():
    def run(*names):
        old = Run(traces_gates=None)
        for name in names:
            old.tool(name, name, read="F" if name == "Recall" else None)
        return old

    assert "skip an approval" in found(run("Recall", "Pay"))["notes"][0]
    assert found(run("Pay", "Recall"))["notes"] == []
    assert "skip an approval" in found(run("Pay").tool("w", "Store", write="F"))["notes"][0]


def test_a_call_whose_start_is_in_no_trace_is_pointed_out():
    run = Run().tool("r", "Recall", read="F")
    run.emit("tool_binding_authorized", call_id="p", tool_ref="tool:desk/Pay")
    assert "without what fed it" in found(run)["notes"][0]


@pytest.mark.parametrize("clock", ["later", "the same", "none"])
def test_two_runs_with_one_id_stay_apart(clock):
    first = Run("nightly").tool("1", "Recall", read="F").tool("2", "Log")
    second = Run("nightly", 60 * (clock == "later")).tool("1", "Recall", read="other")
    second.tool("2", "Log" if clock != "the same" else "Pay", fed_by=["1"])
    traces = [first.trace(), second.trace()]
    for event in (*first.events, *second.events) if clock == "none" else ():
        del event["observed_at"]
    answer = lineage(digest("F"), traces * 2)
    assert (answer["runs_searched"], tools(answer["impact"])) == (2, [("nightly", "Recall")])


def test_two_runs_with_one_id_are_two_activities_in_prov(tmp_path):
    for at in (0, 1):
        saved(tmp_path / f"{at}.json", Run("same", at).tool("1", "Recall", read="F").trace())
    done = touba("lineage", digest("F"), tmp_path, "--format", "prov")
    assert len(json.loads(done.stdout)["activity"]) == 2


def customer(name, at):
    return Run(name, at, principal={"customer": name})


def test_the_same_text_in_another_partition_is_no_link():
    ann = customer("ann", 0).tool("r", "Recall", read="F", partition="ann")
    ann.tool("w", "Store", write="G", partition="ann", fed_by=["r"])
    bob = customer("bob", 1).tool("r", "Recall", read="G", partition="bob")
    impact = found(ann, bob)["impact"]
    assert tools(impact) == [("ann", "Recall"), ("ann", "Store")]
    assert (impact[1]["writes"][0]["partition"], impact[1]["principal"]) == (
        "ann",
        {"customer": "ann"},
    )


def for_customer(folder, name, *runs):
    for run in runs:
        run.save(folder)
    done = touba("lineage", digest("F"), folder, "--for", f"customer={name}", "--format", "json")
    return json.loads(done.stdout)


def test_for_lists_one_customer_and_nothing_of_another(tmp_path):
    runs = [customer(it, 0).tool("r", "Recall", read="F", partition=it) for it in ("ann", "bob")]
    answer = for_customer(tmp_path, "ann", *runs)
    assert (tools(answer["impact"]), answer["runs_searched"]) == ([("ann", "Recall")], 1)
    assert (answer["notes"], "bob" in json.dumps(answer)) == ([], False)
    assert for_customer(tmp_path, "anne")["notes"] == ["no trace is of a run for customer=anne"]


@pytest.mark.parametrize(
    ("name", "listed"), [("ann", ["Recall", "Share"]), ("bob", ["Look", "Pay"])]
)
def test_for_follows_a_shared_memory_through_other_runs_and_says_so(tmp_path, name, listed):
    ann = customer("ann", 0).tool("r", "Recall", read="F", partition="ann")
    ann.tool("w", "Share", write="G", memory=SHARED, fed_by=["r"])
    bob = customer("bob", 1).tool("r", "Look", read="G", memory=SHARED)
    answer = for_customer(tmp_path, name, ann, bob.tool("p", "Pay", fed_by=["r"]))
    assert tools(answer["impact"]) == [(name, it) for it in listed]
    assert "through a shared memory, to 1 run" in answer["notes"][0]


def test_a_trace_in_a_folder_is_found_under_any_name_but_a_drafts(tmp_path):
    saved(tmp_path / "monday.trace", Run().tool("r", "Recall", read="F").trace())
    (tmp_path / ".5f3a.tmp").write_text('{"trace_protocol_version": "tou')
    done = touba("lineage", digest("F"), tmp_path, "--format", "json")
    assert (done.exit_code, len(json.loads(done.stdout)["impact"])) == (0, 1)
