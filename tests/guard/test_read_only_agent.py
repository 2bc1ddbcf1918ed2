"""An agent that may only read cannot be made to write, even through a skill that may."""

import pytest

import touba
from tests.project import DESK, LEDGER

SOURCE = """
skill Tidy
    description "Rewrite an entry."
    gives Text
    uses Save
    memory Ledger write
    do
        Save
            with entry as "tidied"
            into saved
        give saved
agent Reader
    responsibility "Only read."
    gives Text
    uses Tidy
    memory Ledger MODE
    callable_by strategy Main
strategy Main
    uses Reader
    memory Ledger write
    do
        Reader
"""


def test_it_fails_to_compile(project):
    project.source(DESK, SOURCE.replace("MODE", "read"))
    with pytest.raises(touba.ToubaError) as raised:
        project.program()
    assert [it.code for it in raised.value.diagnostics] == ["OwnerMemoryScopeMissing"]


def test_with_edited_air_the_handler_is_never_started(project):
    project.source(DESK, SOURCE.replace("MODE", "write"))
    project.bind("Save", "write")
    edited = project.program(Reader={"memory_scopes": [{"ref": LEDGER, "access": "read"}]})
    assert (project.run(program=edited).reason, project.calls()) == ("MemoryNotGrantedToOwner", [])
    assert (project.run().reason, len(project.calls())) == ("completed", 1)
