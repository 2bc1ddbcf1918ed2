import threading

from tests.runs.sqlite.stories import gated
from touba.runs import listening


def kinds(events):
    return [it["kind"] for it in events]


def test_each_event_is_heard_once_across_a_pause(project):
    gated(project)
    everything, first = [], []
    with project.runtime(on_event=everything.append) as runtime:
        paused = runtime.run(run_id="r", on_event=first.append)
        runtime.approve("r", by="ana")
        done = runtime.resume("r")
        runtime.resume("r")
    assert first == paused.trace["events"] == everything[: len(first)]
    later = everything[len(first) :]
    assert (kinds(later)[0], later) == (
        "human_approval_approved",
        done.trace["events"][-len(later) :],
    )


def test_an_event_arrives_while_the_run_is_at_work(project):
    gated(project)
    heard = threading.Event()
    tools = {"Fetch": lambda key: str(heard.wait(60))}
    with project.runtime(tools=tools, on_event=lambda _: heard.set()) as runtime:
        assert [it["context"] for it in runtime.run().pending] == ["True"]


def test_a_function_that_raises_or_spoils_its_event_harms_nothing(project, caplog):
    gated(project)
    heard = []

    def rude(event):
        for value in event["payload"].values():
            if isinstance(value, list):
                value.append("spoiled")
        event["payload"].clear()
        raise SystemExit("canary-31")

    with project.runtime(on_event=rude) as runtime:
        result = runtime.run(on_event=heard.append)
    assert (result.reason, heard) == ("human_approval_pending", result.trace["events"])
    assert "spoiled" not in str(heard)
    assert len(caplog.records) == 1 and "canary-31" not in caplog.text


def test_a_stalled_function_gets_every_event_in_order_from_bounded_memory(monkeypatch):
    monkeypatch.setattr(listening, "MAX_EVENTS_IN_MEMORY", 7)
    relay, may_go_on, heard = listening.EventRelay(), threading.Event(), []

    def slow(event):
        may_go_on.wait(60)
        heard.append((event["run_id"], event["payload"]["n"], event["sequence_index"]))

    listeners = {run_id: relay.listener(run_id, (slow,)) for run_id in "ab"}
    for number in range(100):
        for listener in listeners.values():
            listener((0.5, "kind", {"n": number}, {}), False)
            assert len(relay._waiting) < 7
    may_go_on.set()
    relay.close()
    assert heard == [(run_id, number, number) for number in range(100) for run_id in "ab"]
