"""docs/untrusted-data.md. tests/product checks that its programs compile."""

import re
from pathlib import Path

from touba.runtime.interpreter.known import MAX_KNOWN_CHARACTERS

PAGE = (Path(__file__).parents[3] / "docs/untrusted-data.md").read_text(encoding="utf-8")


def test_the_first_example_is_refused_as_the_page_shows(project):
    source, session = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)[:2]
    project.write("bills.tb", source.replace('"GB-1"', "mail"))
    command, _, shown = session.partition("\n")
    assert project.cli(*command.split()[1:]).stderr == shown


def test_the_page_states_the_bound_on_known_values():
    assert f"{MAX_KNOWN_CHARACTERS:,} characters" in PAGE
