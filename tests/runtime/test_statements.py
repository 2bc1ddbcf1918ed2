import pytest

from tests.project import events
from touba import Limits

GRADE = """
enum Size
    small
    large

function Grade
    takes count as Optional of Int, size as Size
    gives Text
    do
        if present count as n
            if n < 0
                give "negative"
            else if n == 0
                give "zero"
        else
            give "absent"
        match size
            case Size.small
                give "few"
            case Size.large
                give "many"
"""


@pytest.mark.parametrize(
    "count, size, word",
    [
        (-1, "small", "negative"),
        (0, "small", "zero"),
        (None, "large", "absent"),
        (2, "small", "few"),
        (2, "large", "many"),
    ],
)
def test_branches(project, count, size, word):
    project.source("module desk\n", GRADE)
    optional = {"present": False} if count is None else {"present": True, "value": count}
    assert project.run(inputs={"count": optional, "size": size}).value == word


def test_a_for_loop_shows_in_order_and_give_leaves_it(project):
    project.strategy(
        """
        for n in [1, 2, 3]
            show
                with message as text(n)
            if n == 2
                give "left"
        """
    )
    result = project.run()
    assert (result.messages, result.value) == (["1", "2"], "left")


def test_only_while_is_capped_by_default(project):
    project.strategy(
        "for n in items\n    bind m as Int = n\nwhile go\n    bind k as Int = 1",
        header="takes items as List of Int, go as Boolean",
    )
    many = list(range(500))
    assert project.run(inputs={"items": many, "go": False}).value == 499
    assert project.run(inputs={"items": [], "go": True}).reason == "LoopIterationLimitExceeded"
    capped = Limits(max_loop_iterations=499)
    assert project.run(inputs={"items": many[:499], "go": False}, limits=capped).status == "success"
    over = project.run(inputs={"items": many, "go": False}, limits=capped)
    assert over.reason == "LoopIterationLimitExceeded"


def test_stop_ends_the_whole_run_from_any_depth(project):
    quit_ = "\nfunction Quit\n    gives Int\n    do\n        stop\n"
    project.strategy('Quit\nshow\n    with message as "unreached"', before=quit_)
    result = project.run()
    assert (result.status, result.reason, result.messages) == ("stopped", "explicit_stop", [])


@pytest.mark.parametrize(
    "expression, code",
    [
        ("1 // (length(word) - 6)", "RuntimeFailure"),
        ("date(word)", "DateValueInvalid"),
        ("record Code { digits as word }", "RecordValueInvalid"),
    ],
)
def test_a_failing_expression_names_its_place_and_no_value(project, expression, code):
    code_type = '\ntype Code\n    digits is Text format "digits"\n'
    project.strategy(f"give {expression}", header="takes word as Text", before=code_type)
    result = project.run(inputs={"word": "canary"})
    [failure] = events(result, "failure_detected")
    assert (result.reason, failure["failure_family"]) == (code, "business")
    assert failure["source"].startswith("desk.tb:")
    assert "canary" not in f"{result.error} {result.trace}"


BARE = "uses Fetch\nmemory Ledger read"


def test_a_bare_call_takes_the_callers_value_of_the_same_name(project):
    project.strategy('bind key as Text = "by name"\nFetch', header=BARE)
    project.bind("Fetch", "read")
    assert project.run().value == "by name"


def test_a_name_ends_with_its_block(project):
    project.strategy('if 1 < 2\n    bind key as Text = "gone"\nFetch', header=BARE)
    project.bind("Fetch", "read")
    assert (project.run().reason, project.calls()) == ("ToolInputSchemaInvalid", [])


def test_a_bare_call_cannot_smuggle_in_another_type(project):
    twice = "\nfunction Twice\n    takes n as Int\n    gives Int\n    do\n        give n * 2\n"
    project.strategy('bind n as Text = "ab"\nTwice', before=twice)
    assert project.run().reason == "RuntimeFailure"


def test_running_off_the_end_is_checked_against_gives(project):
    project.strategy("bind n as Int = 1", header="gives Text")
    assert project.run().reason == "RuntimeFailure"


def test_each_call_has_its_own_position_and_it_is_the_same_in_every_run(project):
    loops = (
        "for a in [1, 2]\n    for b in [1, 2]\n        Fetch\n            with key as text(a * b)"
    )
    project.strategy(loops, header=BARE)
    project.bind("Fetch", "read")
    first, second = ([it["call_id"] for it in events(project.run(), "call_started")] for _ in "12")
    assert first == second
    assert len(set(first)) == 4
