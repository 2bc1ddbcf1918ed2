"""Values and `fail` in whole runs."""

import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.runs.temporal.cluster import dev_server

BLOB = {"id": 2**63 + 1, "none": None, "mixed": [1, 1.0, "a", {"present": False}]}
KEPT = """
module desk
enum State
    busy as "in-progress"
type Kept
    price is Decimal
    at is DateTime
    counts is Map of Int
    blob is Json
    state is State
tool Keep
    takes kept as Kept
    gives Kept
tool Send
    takes started as DateTime, days as Json
    gives DateTime
strategy Main
    takes price as Decimal, at as DateTime, day as Date, counts as Map of Int, blob as Json
    uses Keep
    uses Send
    do
        bind started as DateTime = now()
        Keep
            with kept as record Kept {
                price as price * 3, at as at, counts as counts, blob as blob, state as State.busy
            }
            into kept
        Send
            with started as started
            with days as [day]
            into sent
        human.approve
            with context as kept
            into decision
        if sent != started or now() < started
            fail "The time changed on resuming."
        give kept
"""


@pytest.fixture(params=["state", pytest.param("temporal", marks=pytest.mark.services)])
def backend(request, tmp_path):
    if request.param == "state":
        yield {"state": tmp_path / "state.db"}
    else:
        with dev_server(tmp_path / "server.log") as address:
            yield {"temporal": address}


def test_values_come_through_a_handler_and_a_pause_whole(project, backend):
    project.source(KEPT)
    project.bind("Keep")
    project.bind("Send", body='return arguments["started"]')
    run, at = uuid.uuid4().hex, datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
    inputs = {"price": Decimal("19.90"), "at": at, "day": date(2024, 2, 29), "blob": BLOB}
    with project.runtime(**backend) as runtime:
        [request] = runtime.run(inputs=inputs | {"counts": {"a": 1}}, run_id=run).pending
    with project.runtime(**backend) as runtime:
        runtime.approve(run, by="ana")
        result = runtime.resume(run)
    kept = {
        "price": "59.70",
        "at": "2026-03-02T09:30:00Z",
        "counts": {"a": 1},
        "blob": BLOB,
        "state": "in-progress",
    }
    # As JSON, since Python holds 1 and 1.0 equal.
    seen = (result.value, request["context"], kept)
    assert len({json.dumps(it, sort_keys=True) for it in seen}) == 1, seen
    assert [it["arguments"]["days"] for it in project.calls("Send")] == [["2024-02-29"]]


def test_fail_tells_the_caller_and_not_the_trace(project):
    project.strategy('fail f"{order} is closed"', header="takes order as Text")
    project.write("inputs.json", {"order": "A-7731\x1b[2J"})
    done = project.exec("--inputs", "inputs.json", "--trace-out", "trace.json")
    assert done.returncode == 1
    assert "ProgramFailed" in done.stderr and "A-7731\\x1b[2J is closed" in done.stderr
    assert "A-7731" not in (project.root / "trace.json").read_text()


@pytest.mark.parametrize(("family", "value"), [("business", "spare"), ("handler", None)])
def test_fail_is_of_the_business_family(project, family, value):
    callees = f"""
    function Refuse
        gives Text
        do
            fail "No."
    function Spare
        gives Text
        do
            give "spare"
    skill Try
        gives Text
        on failure {family}
            fallback Spare
        do
            Refuse
                into answer
            give answer
    """
    project.strategy("Try\n    into answer\ngive answer", header="uses Try", before=callees)
    result = project.run("Main")
    assert (result.value, result.reason) == (value, "completed" if value else "ProgramFailed")
