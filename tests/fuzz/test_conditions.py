"""A `when` judges a call's values however they are spelt, and a rejection cannot be split."""

from datetime import UTC, datetime
from fractions import Fraction

import pytest
from hypothesis import given

import touba
from tests.fuzz.profile import cases, generated
from tests.project import Model, Project, choose

SOURCE = """\
module desk
define Limit as Decimal = decimal("100.10")
enum Speed
    slow
    at_once as "at-once"
tool Refund
    description "Generated."
    takes amount as Decimal, due as DateTime, parts as Map of Int, speed as Speed, extra as Json
    gives Text
    human.approve
        when (amount / length(parts) > Limit or speed == Speed.at_once
            or days_between(date("2030-01-01"), due) > 0)
agent Clerk
    responsibility "Generated."
    gives Text
    uses Refund
    callable_by strategy Main
    on rejected
        continue
strategy Main
    uses Clerk
    do
        Clerk
"""
# name: (what may be given, what may not)
VALUES = {
    "amount": (
        ["5", 5, "100.1", 100.1, "1.0010e2", "100.100000000000000001", "200.2", "+.5", "-300"],
        ["NaN", "Infinity", "1,000", " 500", "5_00", "\uff15\uff10\uff10", True, None, "1e999"],
    ),
    "due": (
        ["2030-01-01T12:00:00Z", "2030-01-02T00:30:00+01:00", "2030-01-01T23:30:00-01:00"],
        ["2030-01-01T12:00:00", "2030-01-01", "2030-02-30T00:00:00Z", 0],
    ),
    "parts": ([{"a": 1}, {"a": 1}, {"a": 1, "present": 2}, {}], [[], {"a": "1"}, None]),
    "speed": (["slow"] * 5 + ["at-once"], ["at_once", "Slow"]),
    "extra": ([None, 2**63, {"present": False}, [1.5, "x"]], []),
}


def steps(dice):
    """Each is the arguments, whether they are valid, and whether a person would approve."""

    def step():
        arguments = {name: dice.pick(good) for name, (good, _) in VALUES.items()}
        if is_spoilt := dice.one_in(4):
            name = dice.pick(it for it in VALUES if VALUES[it][1])
            arguments[name] = dice.pick(VALUES[name][1])
        return arguments, not is_spoilt, not dice.one_in(3)

    return [step() for _ in range(5)]


def condition_holds(amount, due, parts, speed, extra):
    if not parts:
        return True  # It cannot be evaluated.
    is_late = datetime.fromisoformat(due) >= datetime(2030, 1, 2, tzinfo=UTC)
    return Fraction(str(amount)) / len(parts) > Fraction("100.1") or speed != "slow" or is_late


def expected_log(script):
    has_rejected = False
    for arguments, is_valid, approves in script:
        is_asked = is_valid and (has_rejected or condition_holds(**arguments))
        if is_asked:
            has_rejected |= not approves
            yield "asked", approves
        if is_valid and (approves or not is_asked):
            yield "refunded", Fraction(str(arguments["amount"])), arguments["extra"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("conditions"))
    project.source(SOURCE)
    project.bind("Refund")
    project.save()
    return project


@cases(30)
@given(script=generated(steps, 60))
def test_a_person_is_asked_exactly_when_the_condition_or_a_rejection_says(project, script):
    log = []

    async def refund(amount, extra, **_):
        log.append(("refunded", Fraction(amount), extra))
        return "made"

    model = Model(*(choose("Refund", **arguments) for arguments, *_ in script))
    options = {"tools": {"Refund": refund}, "models": {"Clerk": model}}
    host, state = touba.Host(project.root), project.root / "state.db"
    with touba.Runtime(project.program(), host, state=state, **options) as runtime:
        result = runtime.run()
        while result.pending:
            log.append(("asked", approves := script[len(model.observations)][2]))
            (runtime.approve if approves else runtime.reject)(result.run_id, by="ana")
            result = runtime.resume(result.run_id)
    assert (result.status, log) == ("success", list(expected_log(script)))
