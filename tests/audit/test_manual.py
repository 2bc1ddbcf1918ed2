"""The examples of the pages on seals and on OpenTelemetry."""

import re
import shlex

import pytest

from tests.project import DESK, FETCH_ONE


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("seals", ["2 traces unchanged, 0 faults", "first.json\nsecond.json"]),
        ("opentelemetry", ['"name": "execute_tool Fetch"'] * 2),
    ],
)
def test_the_examples_run(project, pytestconfig, page, expected):
    project.source(DESK, FETCH_ONE)
    project.bind("Fetch", "read")
    project.save()
    text = (pytestconfig.rootpath / f"docs/{page}.md").read_text(encoding="utf-8")
    commands, code = re.findall(r"```(?:sh|python)\n(.*?)```", text, re.DOTALL)
    for line in commands.splitlines():
        variables, _, command = line.partition("touba ")
        arguments, env = shlex.split(command), dict(it.split("=") for it in variables.split())
        done = project.cli("touba", *arguments, env=env)
        assert done.returncode == 0, done.stderr
    assert expected[0] in done.stdout + done.stderr
    assert expected[1] in project.cli("python", "-c", code).stdout
