import re
from pathlib import Path
from typing import get_args

from touba.trace.events import EventKind


def test_the_manual_describes_exactly_the_kinds_that_are_emitted():
    page = (Path(__file__).parents[2] / "docs/traces.md").read_text()
    first_cells = re.findall(r"^\| (`.*?) \|", page, re.M)
    described = [kind for cell in first_cells for kind in re.findall(r"`(\w+)`", cell)]
    assert sorted(described) == sorted(get_args(EventKind))
