"""A model's reasoning is kept out of answers, sent back as its vendor requires, and counted."""

import asyncio
import json

import pytest

import touba
from tests.project import events
from tests.providers.clerk import CLERK, QUESTION, ask, fetched, hire, refusals, serve
from tests.providers.servers import Raw, calls
from touba.dispatch.effects import Action, ModelRequest, Observation, Turn
from touba.host.files import HostPaths, load_host
from touba.providers import ModelPool

FETCH = ("Fetch", {"key": "k"})
USE = {"type": "tool_use", "id": "t", "name": "Fetch", "input": {"key": "k"}}


def only(*protocols):
    return pytest.mark.parametrize("server", protocols, indirect=True)


def chat(usage=None, **message):
    return Raw(200, {"choices": [{"message": message}], "usage": usage})


def thinking(words):
    return {"type": "thinking", "thinking": words, "signature": f"signed {words}"}


@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ("<think>\nhm\n</think>\n\nTen.", "Ten."),
        ("hm, the template opened this\n</think>\n\nTen.", "Ten."),
        ("[THINK]hm[/THINK]Ten.", "Ten."),
        ("<think>hm</think>\n<think>and more</think>Ten.", "Ten."),
        ([{"type": "reasoning", "text": "hm"}, {"type": "text", "text": "Ten."}], "Ten."),
        ("Write <think> and\n</think> around it.", "Write <think> and\n</think> around it."),
        ("<think>hm, and no end", "second try"),
    ],
)
def test_thoughts_in_the_content_are_no_part_of_the_answer(desk, openai_server, content, answer):
    serve(desk, openai_server, chat(content=content), "second try")
    assert ask(desk).value == answer


def test_reasoning_fields_go_back_unchanged(desk, openai_server):
    details = [{"type": "reasoning.encrypted", "data": "x", "id": None}, {"type": "other"}]
    kept = {"reasoning_details": details, "reasoning": "hm", "content": "<think>hm</think>"}
    call = {"id": "c", "function": {"name": "Fetch", "arguments": '{"key": "k"}'}}
    serve(desk, openai_server, chat(tool_calls=[call], **kept), "done", reasoning_effort="low")
    assert ask(desk).value == "done"
    assert openai_server.messages()[2].items() >= kept.items()
    assert openai_server.requests[0]["reasoning_effort"] == "low"


def test_thinking_that_only_the_total_shows_is_counted(desk, openai_server):
    usage = {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 950}
    serve(desk, openai_server, chat(usage, content="done"))
    [called] = events(ask(desk), "agent_model_called")
    assert (called["input_tokens"], called["output_tokens"]) == (40, 910)


@only("anthropic")
def test_blocks_go_back_in_their_order_and_the_prompt_is_cached(desk, server):
    text = {"type": "text", "text": "Looking."}
    blocks = [thinking("a"), text, USE, {"type": "redacted_thinking"}, USE | {"id": "u"}]
    serve(desk, server, Raw(200, {"content": blocks}), "done", reasoning_effort="high")
    assert (ask(desk).value, fetched(desk)) == ("done", ["k", "k"])
    assert server.messages()[1]["content"] == blocks
    for request in server.requests:
        assert request["cache_control"] == request["tools"][-1]["cache_control"]
        assert request["output_config"] == {"effort": "high"}


@only("responses")
def test_reasoning_items_go_back_and_the_vendor_keeps_nothing(desk, server):
    def message(phase, text):
        return {
            "type": "message",
            "phase": phase,
            "content": [{"type": "output_text", "text": text}],
        }

    thought = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "x"}
    call = {"type": "function_call", "id": "fc", "call_id": "c", "name": "Fetch"}
    first = [thought, message("commentary", "Looking."), call | {"arguments": '{"key":"k"}'}]
    last = [thought, message("commentary", "Nearly."), message("final_answer", "done")]
    serve(desk, server, *(Raw(200, {"output": it}) for it in (first, last)), reasoning_effort="max")
    assert ask(desk).value == "done"
    assert server.messages()[1:-1] == first
    assert server.requests[1].items() >= {"store": False, "reasoning": {"effort": "max"}}.items()


@only("anthropic", "responses")
def test_the_last_step_changes_nothing_that_was_sent_before(project, server):
    hire(project, gives="Int")
    serve(project, server, calls(FETCH), "42")
    result = ask(project, limits=touba.Limits(max_agent_steps=1))
    assert (result.value, refusals(result)) == (42, [])
    first, last = server.requests
    assert all(first.get(it) == last.get(it) for it in ("system", "instructions", "tools"))
    assert server.messages(1)[0] == server.messages(0)[0]
    assert "tool_choice" not in first and last["tool_choice"] in ("none", {"type": "none"})
    assert "no steps left" in json.dumps(server.messages(1)[-1])


@only("anthropic")
def test_the_state_that_the_first_release_stored_is_sent_back_whole(desk, server):
    call = {"id": "t", "name": "Fetch", "arguments": {"key": "k"}, "kept": {}}
    state = {"text": "Looking.", "calls": [call], "kept": {"anthropic": [thinking("a")]}}
    turn = Turn((Observation(Action("call", "tool:desk/Fetch", id="t"), "entry k"),), state)
    request = ModelRequest("run", "m1", CLERK, "0", QUESTION, (turn,), 1, False, 1, 0, 1)
    serve(desk, server, "done")
    desk.save()
    host = load_host(HostPaths.find(desk.root))
    pool = ModelPool(desk.program()._checked.program, host, None, None, {})

    async def decide():
        try:
            return await pool.call(request)
        finally:
            await pool.close()

    assert asyncio.run(decide()).actions == (Action("answer", value="done"),)
    text = {"type": "text", "text": "Looking."}
    assert server.messages()[1]["content"] == [thinking("a"), text, USE]
