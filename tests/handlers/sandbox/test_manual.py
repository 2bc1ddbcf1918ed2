"""The example of docs/sandbox.md."""

import json

import pytest

from tests.handlers.test_governed import example

pytestmark = pytest.mark.services


def test_the_read_works_and_the_write_fails(project):
    project.write("notes.tb", example("handlers.md", "module notes"))
    project.write("notes/greeting", "Hello")
    project.write("tools.py", example("sandbox.md", "# tools.py"))
    project.write("touba.resources.json", example("sandbox.md", '"paths"'))
    manifest = json.loads(example("sandbox.md", "manifest_version"))
    command, _, shown = example("sandbox.md", "$ touba").partition("\n")

    def printed():
        project.write("touba.manifest.json", manifest)
        return project.cli(*command.split()[1:]).stdout

    assert printed() == shown
    for folder in ("templates", "out"):
        (project.root / folder).mkdir()
    binding = manifest["bindings"]["tool:notes/Recall"]
    binding |= json.loads(example("sandbox.md", "templates"))
    assert printed() == shown
    del binding["sandbox"]
    assert printed() == "The note was planted.\n"
