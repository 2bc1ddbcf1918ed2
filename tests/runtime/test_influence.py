from tests.project import events

HEADER = "uses Fetch\nuses Save\nmemory Ledger read\nmemory Ledger write"
TWO_READS = 'Fetch\n    with key as "a"\n    into a\nFetch\n    with key as "b"\n    into b\n'


def fed(project, rest, before=""):
    """Which of the reads `a` and `b` fed the last call."""
    project.strategy(TWO_READS + rest, header=HEADER, before=before)
    project.bind("Fetch", "read")
    project.bind("Save", "write")
    a, b, *_, last = events(project.run("Main"), "call_started")
    names = {a["call_id"]: "a", b["call_id"]: "b"}
    return "".join(names[it] for it in last.get("fed_by", []))


def test_through_arguments_and_locals(project):
    assert fed(project, "bind c as Text = b\nSave\n    with entry as c") == "b"


def test_through_a_function_only_by_what_it_gives(project):
    first = (
        "\nfunction First\n    takes x as Text, y as Text\n    gives Text\n    do\n        give x\n"
    )
    rest = "First\n    with x as a\n    with y as b\n    into c\nSave\n    with entry as c"
    assert fed(project, rest, first) == "a"


def test_through_a_condition_only_while_it_matters(project):
    save = 'Save\n    with entry as "x"'
    assert fed(project, 'if a == "a"\n    Save\n        with entry as "x"') == "a"
    assert fed(project, f'if a == "a"\n    bind c as Int = 1\n{save}') == ""
    assert fed(project, f'if a == "z"\n    give\n{save}') == "a"
    assert fed(project, f'if b == "z"\n    stop\n{save}') == "b"


def test_many_sources_are_joined_so_that_the_trace_stays_linear(project):
    body = """
        parallel Fetch
            each key in keys
            with key as key
            max_concurrency 8
            max_items 300
            into found
        for entry in found
            Save
    """
    project.strategy(body, header=f"takes keys as List of Text\n{HEADER}")
    project.bind("Fetch", "read")
    project.bind("Save", "write")
    result = project.run(inputs={"keys": list(map(str, range(300)))})
    [join] = events(result, "influence_joined")
    assert len(join["fed_by"]) == 300
    assert {tuple(it["fed_by"]) for it in events(result, "call_started")[300:]} == {
        (join["call_id"],)
    }
