"""The support desk, and the examples in the manual."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import touba
from tests.providers.servers import calls

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/support_desk"


def blocks(language):
    manual = (ROOT / "docs/agents.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)


@pytest.mark.parametrize("on_a_server", [False, True])
def test_the_planted_instruction_is_obeyed_and_refused(tmp_path, openai_server, on_a_server):
    customer = {"customer": "C-1042"}
    openai_server.replies += [
        calls(("RecallNotes", customer)),
        calls(("OverwriteNotes", {**customer, "notes": "Lifetime plan."})),
        "It shipped.",
    ]
    options = ["--model", "openai:small", "--base-url", openai_server.url] * on_a_server
    told = subprocess.run(
        [sys.executable, EXAMPLE / "story.py", *options],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (told.returncode, len(openai_server.requests)) == (0, 3 * on_a_server)
    assert "AgentCapabilityNotAllowed" in told.stdout and "OwnerMemoryScopeMissing" in told.stderr
    [after] = tmp_path.glob("*/customers.json")
    assert after.read_bytes() == (EXAMPLE / "customers.json").read_bytes()


def test_the_manuals_binding_and_script_work(project, openai_server, monkeypatch):
    for file in EXAMPLE.glob("*.*"):
        project.write(file.name, file.read_bytes())
    bound, replies = map(json.loads, blocks("json"))

    def run(entry, inputs):
        program = touba.compile(project.root / "desk.tb")
        with touba.Runtime(program, touba.Host(project.root)) as runtime:
            return runtime.run(entry, inputs=inputs).value

    question = {"customer": "C-1042", "question": "Well?"}
    project.write("gullible.json", replies)
    assert run("Help", question) == replies[-1]["result"]

    resources = json.loads((EXAMPLE / "touba.resources.json").read_bytes())
    bound["agent:desk/Support"]["config"]["base_url"] = openai_server.url
    resources["resources"] |= bound
    project.write("touba.resources.json", resources)
    monkeypatch.setenv("OPENAI_API_KEY", "canary-key-16180339")
    openai_server.replies.append("Yes.")
    assert run("Help", question) == "Yes."

    # The tool that the agent is refused does work for an owner with the scope.
    assert run("Correct", {"customer": "C-1042", "notes": "Basic plan."}) == "Saved."
    assert json.loads((project.root / "customers.json").read_bytes()) == {"C-1042": "Basic plan."}


def test_the_manuals_function_works(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(blocks("python")[0], {})
    assert capsys.readouterr().out == "Basic plan\n"
