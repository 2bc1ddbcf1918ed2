"""Each fault once found in the guard or the host loader, replayed from fixtures/findings/."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from tests.fuzz.contracts import CANARY
from tests.fuzz.stage import everything_said
from tests.guard.desk import NOTES, RECALL
from touba import ToubaError

FINDINGS = sorted((Path(__file__).parents[2] / "fixtures/findings").glob("*.json"))


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: path.stem)
def test_a_finding_stays_fixed(desk, path):
    finding = json.loads(path.read_text(encoding="utf-8"))
    for part, *steps, key, value in finding["set"]:
        reduce(getitem, steps, getattr(desk, part))[key] = value
    try:
        foreseen = [it.code for it in desk.check()]
        outcome = desk.run(finding.get("entry", "Main"), finding.get("reply"))
        reason, said = outcome.reason, everything_said(outcome)
    except ToubaError as error:
        foreseen, reason, said = [], error.code, str(error)
    assert (reason, foreseen) == (finding["ends_with"], finding.get("foreseen", []))
    assert CANARY not in said


@pytest.mark.parametrize(
    "source",
    [
        {"name": f"ssword={CANARY}"},
        {"name": f"{CANARY}@db.example"},
        {"source": "dotenv", "path": ".env", "name": f"{CANARY}=="},
        {"source": "touba_store", "path": f"{CANARY}@db.example"},
    ],
)
def test_a_value_that_stands_for_the_name_of_a_secret_is_not_quoted(desk, source):
    desk.source_secret(**source)
    desk.bindings[RECALL] |= {"grants": ["memory_read", "secret_read"], "secrets": ["DESK_KEY"]}
    desk.backends[NOTES] |= {"secrets": ["DESK_KEY"]}
    said = "".join(map(str, desk.check())) + everything_said(desk.run("Main"))
    assert "Set the variable that the secrets file names for it." in said
    assert CANARY not in said
