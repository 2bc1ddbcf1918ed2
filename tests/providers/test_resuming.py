"""A conversation goes on from the journal alone."""

import json

from tests.providers.clerk import FETCH, QUESTION, script, serve
from tests.providers.servers import calls


def pause_and_go_on(project, between=lambda: None):
    project.manifest["bindings"]["tool:desk/Fetch"]["approval_policy"] = {"timeout_ms": 600_000}
    state = project.root / "state.db"
    with project.runtime(state=state) as first:
        paused = first.run("Main", inputs=QUESTION)
    assert paused.reason == "human_approval_pending"
    between()
    with project.runtime(state=state) as second:
        second.approve(paused.run_id, by="ann")
        return second.resume(paused.run_id)


def test_the_model_is_not_asked_twice_and_sees_its_earlier_reply(desk, server):
    serve(desk, server, calls(("Nope", {}), ("Fetch", {"key": "k"}), text="Looking."), "done")
    assert (pause_and_go_on(desk).value, len(server.requests)) == ("done", 2)
    assert [it.get("data") for _, it in server.results()] == [None, "entry k"]
    assert "Looking." in json.dumps(server.requests[1])


def test_a_server_can_take_over_from_a_script(desk, server):
    script(desk, FETCH)
    assert pause_and_go_on(desk, lambda: serve(desk, server, "done")).value == "done"
    told = json.loads(server.messages(0)[-1]["content"])
    assert told == {"tool": "Fetch", "arguments": {"key": "k"}, "data": "entry k"}
