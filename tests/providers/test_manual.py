"""The examples of docs/agents.md."""

import json

import pytest

from tests.product.test_manual import blocks
from tests.providers.servers import ModelServer

PAGE = "docs/agents.md"
FIND = """
    if value != "A-17":
        raise ToubaHandlerError("NoSuchOrder", "No order has that number.")
    return "shipped"
"""


@pytest.fixture
def support(project):
    project.source(*blocks(PAGE, "touba"))
    project.bind("FindOrder", "read", memory="memory:desk/Orders", body=FIND)
    return project


def test_the_binding_and_the_script(support, monkeypatch):
    bound, replies = map(json.loads, blocks(PAGE, "json"))
    support.resources |= bound
    binding, question = bound["agent:desk/Support"], {"question": "Well?"}
    monkeypatch.setenv("OPENAI_API_KEY", "canary-key-16180339")
    with ModelServer("responses") as server:
        server.replies.append("Yes.")
        binding["config"]["base_url"] = server.url
        assert support.run(inputs=question).value == "Yes."
    binding |= {"provider": "scripted", "config": {"file": support.write("r.json", replies).name}}
    assert support.run(inputs=question).value == replies[-1]["result"]
    assert support.calls() == [{"tool": "FindOrder", "arguments": {"order": "A-17"}}]


def test_the_function_hears_the_tools_error(support, capsys):
    support.save()
    exec(blocks(PAGE, "python")[0], {})
    assert capsys.readouterr().out == "No order has that number.\n"
