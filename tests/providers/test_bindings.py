"""Faults in how a model is bound, and the `--model` shorthand."""

import asyncio
import json

import pytest

import touba
from tests.providers.clerk import CLERK, QUESTION, answer, bind_model, script
from touba.dispatch.effects import ModelRequest
from touba.host.files import HostPaths, load_host
from touba.providers import ModelPool, binding_diagnostics

LOCAL = {"model": "m", "base_url": "http://127.0.0.1:9/v1"}


def parts(project):
    project.save()
    return project.program()._checked.program, load_host(HostPaths.find(project.root))


@pytest.mark.parametrize(
    ("provider", "config", "place", "help"),
    [
        ("opnai", LOCAL, ".provider", "Did you mean `openai`?"),
        ("ollama", LOCAL, ".provider", "compatible server"),
        ("openai", {**LOCAL, "max_retry": 1}, ".config.max_retry", "`max_retries`"),
        ("openai", {**LOCAL, "output": "json-schema"}, ".config.output", "`json_schema`"),
        ("openai", {**LOCAL, "base_url": "localhost:8080"}, ".config.base_url", "http://"),
        ("openai", {"model": "m"}, "", "OPENAI_API_KEY"),
        ("anthropic", {**LOCAL, "temperature": 0}, ".config.temperature", "Remove it."),
        ("anthropic", {**LOCAL, "api": "responses"}, ".config.api", "Remove it."),
        ("anthropic", {**LOCAL, "reasoning_effort": "none"}, ".config.reasoning_effort", '"low"'),
        ("scripted", {}, ".config", '"file" is missing'),
    ],
)
def test_a_bad_binding_names_its_file_place_and_fix(desk, provider, config, place, help):
    bind_model(desk, provider, **config)
    with pytest.raises(touba.ToubaError) as raised:
        desk.runtime()
    [found] = binding_diagnostics(*parts(desk))
    assert (raised.value.code, raised.value.diagnostics) == ("DecisionProviderInvalid", (found,))
    assert found.file.endswith("touba.resources.json") and help in str(found)
    assert found.message.startswith(f'$.resources["{CLERK}"]{place}:')


@pytest.mark.parametrize(
    ("text", "said"), [(None, "cannot read"), ("{}", "expected a list"), ("[1,]", "not valid JSON")]
)
def test_a_bad_script_is_found_before_the_run(desk, text, said):
    bind_model(desk, "scripted", file="replies.json")
    if text:
        desk.write("replies.json", text)
    [found] = binding_diagnostics(*parts(desk))
    assert found.code == "DecisionScriptInvalid" and said in found.message


def test_a_script_may_be_saved_on_windows(desk):
    script(desk)
    text = json.dumps([answer("café")], indent="\t", ensure_ascii=False).replace("\n", " \r\n")
    desk.write("Clerk.json", text.encode("utf-8-sig"))
    assert desk.run("Main", inputs=QUESTION).value == "café"


def test_a_missing_extra_names_the_install_command(desk, monkeypatch):
    monkeypatch.setattr("touba.providers.bindings.find_spec", lambda name: None)
    bind_model(desk, "anthropic", **LOCAL)
    with pytest.raises(touba.ToubaError, match=r"DecisionProviderExtraMissing") as raised:
        desk.runtime()
    assert 'pip install "touba[anthropic]"' in raised.value.help


@pytest.mark.parametrize(
    ("model", "url", "functions", "said"),
    [
        ("small", None, {}, "openai:NAME"),
        ("openai:", None, {}, "openai:NAME"),
        ("antropic:m", None, {}, "Did you mean `anthropic`?"),
        (None, "http://127.0.0.1:9", {}, "needs --model"),
        ("openai:m", "http://me:hunter2@127.0.0.1:9", {}, "no user name"),
        (None, None, {"Clerc": print}, "Did you mean `Clerk`?"),
        (None, None, {"Clerk": "openai:m"}, "not callable"),
    ],
)
def test_bad_options(desk, model, url, functions, said):
    with pytest.raises(touba.ToubaError, match="ArgumentsInvalid") as raised:
        ModelPool(*parts(desk), model, url, functions)
    assert said in str(raised.value) and "hunter2" not in str(raised.value)


@pytest.mark.parametrize("server", ["openai", "anthropic"], indirect=True)
def test_the_shorthand_sends_the_vendors_key_only_to_the_vendors_address(desk, server, monkeypatch):
    key, variable = "canary-key-27182818", f"{server.vendor.upper()}_API_KEY"
    monkeypatch.setenv(f"{server.vendor.upper()}_BASE_URL", server.url)
    request = ModelRequest("run", "1/m0", CLERK, "1", QUESTION, (), 0, False, 1, 0, 0)

    async def call(base_url):
        pool = ModelPool(*parts(desk), f"{server.vendor}:llama3:8b", base_url, {})
        outcome = await pool.call(request)
        await pool.close()
        return outcome

    assert f"Set {variable}" in asyncio.run(call(None)).failure.help
    monkeypatch.setenv(variable, key)
    server.replies += ["first", "second"]
    answers = [asyncio.run(call(it)).actions[0].value for it in (None, server.url)]
    assert (answers, server.requests[0]["model"]) == (["first", "second"], "llama3:8b")
    assert [it.get("authorization") for it in server.headers] == [f"Bearer {key}", None]
