import re
from collections import Counter
from pathlib import Path

from touba.diagnostics.catalogue import AREAS, CATALOGUE

ROOT = Path(__file__).parents[2]


def test_a_code_has_one_row():
    rows = Counter(code for area in AREAS for code in area.CODES)
    assert [code for code, count in rows.items() if count > 1] == []


def test_every_flag_that_an_explanation_names_exists():
    flag = re.compile(r"(?<![\w-])--[\w-]+")
    named = {it for entry in CATALOGUE.values() for it in flag.findall(entry.explanation)}
    assert named - set(flag.findall((ROOT / "fixtures/surface.txt").read_text())) == set()


def test_every_code_that_the_source_raises_has_a_row():
    raising = re.compile(
        r'\b(?:\w*Fault|Refusal|Failure|ToubaError|Diagnostic|Rule)\(\s*"([A-Z]\w+)"'
    )
    raised = {
        code for path in ROOT.glob("touba/**/*.py") for code in raising.findall(path.read_text())
    }
    assert len(raised) > 50
    assert raised - CATALOGUE.keys() == set()
