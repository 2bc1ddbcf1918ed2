import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models import test
from pydantic_ai.models.function import FunctionModel

import touba
from tests.integrations.shop import (
    CALLS,
    REFUND,
    TOGETHER,
    check_calls_made_together,
    check_conversation,
    decisions,
    example,
    run_example,
)
from touba.integrations.pydantic_ai import toolset


def scripted(calls, heard, *, together=False):
    def reply(messages, _):
        parts = [it for message in messages for it in message.parts]
        returns = (it for it in parts if isinstance(it, ToolReturnPart))
        heard[:] = [(it.content, it.outcome != "success") for it in returns]
        turn = calls[len(heard) : None if together else len(heard) + 1]
        return ModelResponse([ToolCallPart(*it) for it in turn] or [TextPart("done")])

    return FunctionModel(reply)


@decisions
def test_a_whole_conversation(shop, opened, decision):
    heard = []
    run_example(opened, "DeferredToolResults", scripted(CALLS, heard), decision=decision)
    check_conversation(shop, heard, decision)


def test_several_calls_in_one_reply(shop, opened):
    heard = []
    run_example(opened, "DeferredToolResults", scripted(TOGETHER, heard, together=True))
    check_calls_made_together(shop, heard)


def test_the_frameworks_own_approval_approves_nothing(shop, opened):
    model, outputs = scripted([("Refund", REFUND)], []), [str, DeferredToolRequests]
    agent = Agent(model, toolsets=[toolset(opened["session"])], output_type=outputs)
    first = agent.run_sync("Go.")
    again = DeferredToolResults(approvals=dict.fromkeys(first.output.metadata, True))
    second = agent.run_sync(message_history=first.all_messages(), deferred_tool_results=again)
    assert (second.output.metadata, shop.calls()) == (first.output.metadata, [])


def test_an_existing_agent_gains_the_guard(shop, capsys):
    exec(example("save_trace"), {"model": test.TestModel(call_tools=["FindOrder"])})
    assert "shipped" in capsys.readouterr().out
    assert "tool_binding_authorized" in (shop.root / "trace.json").read_text()


def test_the_example(capsys):
    story = Path(__file__).parents[2] / "examples/own_agent/story.py"
    runpy.run_path(str(story), run_name="__main__")
    printed = capsys.readouterr().out
    assert "no such order" in printed and "{'account': ['tool:shop/ReadMail']}" in printed
    assert "not the account that paid" in printed and "Paid" not in printed


@pytest.mark.parametrize(
    ("module", "library", "extra"),
    [
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("langchain", "langchain_core.tools", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
        ("mcp_gateway", "mcp", "mcp"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, library, extra):
    monkeypatch.delitem(sys.modules, f"touba.integrations.{module}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(touba.ToubaError, match="IntegrationExtraMissing") as raised:
        import_module(f"touba.integrations.{module}")
    assert f"touba[{extra}]" in raised.value.help


def test_what_is_no_session_is_named(opened):
    with pytest.raises(touba.ToubaError, match=r"`session` must be .* not Runtime"):
        toolset(opened["runtime"])
