import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prov.model import ProvActivity, ProvAgent, ProvCommunication, ProvDocument

from tests.audit.traces import NOTES, Run, digest, saved, touba
from tests.fuzz.profile import cases
from touba.audit.lineage import lineage


def found(fact, *runs):
    return lineage(digest(fact), [run.trace() for run in runs])


def places(items):
    return {(item["run_id"], item["call_id"]) for item in items}


def chain():
    return (
        Run("a").tool("w", "Store", write="F"),
        Run("b", 1).tool("r", "Recall", read="F").tool("w", "Store", write="G", fed_by=["r"]),
        Run("c", 2).tool("r", "Recall", read="G").tool("p", "Pay", fed_by=["r"]),
    )


@pytest.fixture
def folder(tmp_path):
    for run in chain():
        run.save(tmp_path / "traces")
    return tmp_path / "traces"


def test_both_directions_cross_runs():
    assert places(found("G", *chain())["origins"]) == {("b", "w"), ("b", "r"), ("a", "w")}
    answer = found("F", *chain())
    assert places(answer["impact"]) == {("b", "r"), ("b", "w"), ("c", "r"), ("c", "p")}
    assert answer["revoked_digests"] == [digest("F"), digest("G")]
    assert answer["memories"] == [NOTES]


def test_a_read_that_fed_nothing_is_not_blamed():
    run = Run().tool("r", "Recall", read="F").tool("w", "Store", write="G")
    assert places(found("F", run)["impact"]) == {("run-1", "r")}
    assert places(found("G", run)["origins"]) == {("run-1", "w")}


def test_a_read_is_never_linked_to_a_later_write():
    _, derives, acts = chain()
    late_writer = Run("late", 9).tool("w", "Store", write="F")
    early_reader = Run("early", -9).tool("r", "Recall", read="G")
    assert places(found("G", derives, late_writer)["origins"]) == {("b", "w"), ("b", "r")}
    assert {it["run_id"] for it in found("F", derives, acts, early_reader)["impact"]} == {"b", "c"}


def test_a_write_that_waited_for_the_readers_lock_came_after_the_read():
    run = Run().start("w", "tool:desk/Store").tool("r", "Recall", read="F")
    run.emit("memory_lock_waited", call_id="w", waited_ms=4).content("w", "write", "F")
    run.emit("call_completed", call_id="w").tool("g", "Store", write="G", fed_by=["r"])
    assert places(found("G", run)["origins"]) == {("run-1", "g"), ("run-1", "r")}


def test_a_write_still_running_during_the_read_is_an_origin():
    slow = Run("slow").start("w", "tool:desk/Store")
    slow.now += 60
    slow.content("w", "write", "F").emit("call_completed", call_id="w")
    assert ("slow", "w") in places(found("G", slow, chain()[1])["origins"])


def test_the_order_of_events_decides_when_the_clock_stands_still():
    run = Run().tool("r", "Recall", read="F").tool("g", "Store", write="G", fed_by=["r"])
    for event in run.tool("w", "Store", write="F").events:
        event["observed_at"] = "2026-03-02T09:30:00.000Z"
    assert places(found("G", run)["origins"]) == {("run-1", "g"), ("run-1", "r")}


def test_the_same_text_in_another_memory_is_no_link():
    elsewhere = Run("x", -1).tool("w", "Store", write="F", memory="memory:desk/Other")
    assert {it["run_id"] for it in found("G", elsewhere, chain()[1])["origins"]} == {"b"}


@pytest.mark.parametrize(
    ("evidence", "by", "linked"),
    [
        ("digest_reported", "handler", True),
        ("digest_mismatch", "handler", True),
        ("digest_mismatch", "runtime", False),
    ],
)
def test_reported_digests_join_unless_the_runtime_found_them_wrong(evidence, by, linked):
    about = {"call_id": "r", "memory_ref": NOTES, "operation": "read", "evidence_by": by}
    run = Run().start("r", "tool:desk/Recall")
    claimed = f"sha256:{digest('F').upper()}"
    run.emit("memory_integrity_observed", **about, integrity_evidence=evidence, digest=claimed)
    assert bool(found("F", run)["impact"]) is linked


def through_people():
    run = Run().tool("r", "Recall", read="F").tool("other", "Recall", read="unrelated")
    run.emit("influence_joined", call_id="j", fed_by=["r"])
    run.emit("agent_model_called", call_id="m", model="small", fed_by=["j"])
    run.emit("user_interaction_requested", call_id="q", fed_by=["m"])
    run.emit("user_interaction_answered", call_id="q", subject_ref="asked")
    run.start("w", "tool:desk/Store", fed_by=["q"], agent_ref="agent:desk/Clerk")
    run.emit("human_approval_requested", call_id="a", parent_call_id="w")
    run.emit("human_approval_approved", call_id="a", subject_ref="signer")
    run.emit("tool_approval_authorized", call_id="w", subject_ref="signer", fed_by=["a"])
    return run.content("w", "write", "G").emit("call_completed", call_id="w")


def test_influence_passes_through_joins_models_and_people():
    answer = found("G", through_people())
    write, read = answer["origins"]
    assert (write["approvers"], write["agent_ref"]) == (["signer"], "agent:desk/Clerk")
    between = {it["kind"]: it for it in answer["models_and_people"]}
    assert between["question"]["answered_by"] == "asked"
    assert (read["call_id"], read["via"]) == ("r", between["model"]["id"])


def test_an_approver_is_found_behind_a_join():
    run = Run().emit("human_approval_requested", call_id="a")
    run.emit("human_approval_approved", call_id="a", subject_ref="signer")
    run.emit("influence_joined", call_id="j", fed_by=["a"])
    run.emit("influence_joined", call_id="k", fed_by=["j"])
    [read] = found("F", run.tool("r", "Recall", read="F", fed_by=["k"]))["impact"]
    assert read["approvers"] == ["signer"]


def test_a_write_counts_even_without_the_start_of_its_call():
    run = Run().emit("tool_binding_authorized", call_id="w", tool_ref="tool:desk/Store")
    [write] = found("F", run.content("w", "write", "F"))["origins"]
    assert (write["tool_ref"], write["write_uncertain"]) == ("tool:desk/Store", True)


def test_a_run_given_twice_counts_once():
    assert found("F", *chain(), *chain()) == found("F", *chain())


def test_an_influenced_write_without_a_digest_is_pointed_out():
    run = Run().tool("r", "Recall", read="F").start("w", "tool:desk/Blind", fed_by=["r"])
    run.emit("memory_access_authorized", call_id="w", memory_ref=NOTES, access="append")
    [note] = found("F", run.emit("call_completed", call_id="w"))["notes"]
    assert "tool:desk/Blind" in note


def test_many_runs_on_one_digest_give_one_link_each(tmp_path):
    for n in range(300):
        run = Run(f"r{n}", n).tool("r", "Recall", read="F")
        run.tool("w", "Store", write="F", fed_by=["r"]).save(tmp_path)
    exported = json.loads(touba("lineage", digest("F"), tmp_path, "--format", "prov").stdout)
    assert len(exported["activity"]) == 600
    assert len(exported["wasInformedBy"]) <= 600
    assert "and 400 more steps" in touba("lineage", digest("F"), tmp_path).stdout


STEP = st.tuples(
    st.sampled_from([None, *"FGH"]), st.sampled_from([None, *"FGH"]), st.integers(0, 7)
)


@cases(150)
@given(st.lists(st.lists(STEP, max_size=4), max_size=4).flatmap(st.permutations))
def test_the_search_agrees_with_a_naive_closure(plans):
    runs, steps, edges = [], [], set()
    for number, plan in enumerate(plans):
        runs.append(run := Run(str(number), number))
        for index, (read, write, mask) in enumerate(plan):
            here = (run.run_id, str(index))
            feeders = [str(it) for it in range(index) if mask >> it & 1]
            run.tool(str(index), "Any", read=read, write=write, fed_by=feeders)
            edges |= {((run.run_id, it), here) for it in feeders}
            edges |= {(there, here) for there, _, wrote in steps if read and wrote == read}
            steps.append((here, read, write))

    def closure(reached, links):
        while more := {b for a, b in links if a in reached} - reached:
            reached |= more
        return reached

    answer = found("F", *reversed(runs))
    readers = {it for it, read, _ in steps if read == "F"}
    writers = {it for it, _, write in steps if write == "F"}
    assert places(answer["impact"]) == closure(readers, edges)
    assert places(answer["origins"]) == closure(writers, {(b, a) for a, b in edges})


def test_each_way_of_naming_the_fact_gives_one_answer(folder):
    expected = touba("lineage", digest("F"), folder).stdout
    assert "tool Pay" in expected
    for arguments in (
        (f"sha256:{digest('F').upper()}", folder),
        ("--text", "F", folder),
        ("F", "--text", folder),
        (folder, "--text", "F"),
        (digest("F"), folder, folder / "a.json"),
    ):
        assert touba("lineage", *arguments).stdout == expected


def test_the_digests_to_revoke_paste_into_json(folder):
    printed = touba("lineage", "--text", "F", folder).stdout
    pasted = json.loads("{" + printed[printed.index('"revoked_digests"') :] + "}")
    assert pasted == {"revoked_digests": [digest("F"), digest("G")]}


def test_an_unknown_fact_is_an_empty_answer(folder):
    done = touba("lineage", digest("never"), folder)
    assert done.exit_code == 0
    assert "No trace shows a write" in done.stdout
    assert "revoked_digests" not in done.stdout


def test_a_fact_given_as_a_digest_is_refused(folder):
    done = touba("lineage", "the fact", folder)
    assert (done.exit_code, done.stdout) == (2, "")
    assert "LineageDigestInvalid" in done.stderr


def test_other_files_are_passed_over_with_a_note(folder):
    saved(folder / "deep" / "package.json", {"name": "x"})
    os.mkfifo(folder / "pipe.json")
    (folder / "loop").symlink_to(folder)
    done = touba("lineage", digest("F"), folder, "--format", "json")
    assert (done.exit_code, len(json.loads(done.stdout)["impact"])) == (0, 4)
    assert "package.json" in done.stderr
    assert "pipe.json" in done.stderr


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "",
        lambda text: text.replace("trace_protocol_version", "x"),
        lambda text: text.replace("touba-trace-v1", "touba-trace-v2"),
        lambda text: text.replace('["r"]', '"r"'),
        lambda text: text.replace('"sequence_index": 3', '"sequence_index": 4'),
    ],
)
def test_a_damaged_trace_is_reported_beside_the_answer(folder, damage):
    (folder / "c.json").write_text(damage((folder / "c.json").read_text()))
    done = touba("lineage", digest("F"), folder, "--format", "json")
    answer = json.loads(done.stdout)
    assert done.exit_code == 1
    assert "c.json" in done.stderr
    assert "c.json" in answer["notes"][0]
    assert ("b", "w") in places(answer["impact"])


def test_no_trace_at_all_is_an_error(tmp_path):
    done = touba("lineage", digest("F"), tmp_path)
    assert (done.exit_code, done.stdout) == (1, "")
    assert "LineageTracesMissing" in done.stderr


def test_the_prov_export_is_read_by_the_prov_package(tmp_path):
    run = through_people()
    run.run_id = 'odd id: <"é">'
    saved(tmp_path / "t.json", run.trace())
    printed = touba("lineage", "--text", "F", tmp_path, "--format", "prov").stdout
    document = ProvDocument.deserialize(content=printed, format="json")
    labels = {it.identifier: str(it.label) for it in document.get_records(ProvActivity)}
    informed = {
        tuple(labels[end] for end in it.args) for it in document.get_records(ProvCommunication)
    }
    assert informed == {
        ("join", "tool:desk/Recall"),
        ("small", "join"),
        ("question", "small"),
        ("tool:desk/Store", "question"),
    }
    agents = {str(it.label) for it in document.get_records(ProvAgent)}
    assert agents == {"agent:desk/Clerk", "signer", "asked"}
    assert ProvDocument.deserialize(content=document.serialize(format="json")) == document
