"""The graph searches under scope inference, and what a missing scope tells the author."""

from itertools import pairwise

import pytest
from hypothesis import given

from tests.fuzz.profile import cases, generated
from tests.fuzz.stage import compile_files
from touba.compiler import scopes
from touba.compiler.graphs import components, shortest_path

TOOL = """\
memory Notes
tool Store
    description "Write."
    gives Text
    uses memory Notes write
    requires memory_write
"""
AGENT = 'agent Clerk\n    responsibility "Work."\n'


def graph_of(dice):
    return {node: dice.some("abcdefg", 3) for node in "abcdef"}


def distances(graph, start):
    found = {start: 0}
    for distance in range(1, 8):
        for node in list(found):
            found = dict.fromkeys(graph.get(node, ()), distance) | found
    return found


@cases(100)
@given(generated(graph_of, 30))
def test_components_and_paths_are_those_of_a_naive_search(graph):
    finished = []
    for component in components(graph):
        reached = distances(graph, component[0])
        assert sorted(component) == sorted(
            it for it in reached if component[0] in distances(graph, it)
        )
        finished += component
        assert reached.keys() <= set(finished)
    assert sorted(finished) == sorted({*graph, *(it for ends in graph.values() for it in ends)})
    for goal, distance in distances(graph, "a").items():
        path, followed = shortest_path(graph, "a", goal.__eq__)
        assert (path[0], path[-1], len(path)) == ("a", goal, distance + 1)
        assert all(after in graph[before] for before, after in pairwise(path))
        assert followed >= distance and (followed == 0) == (goal == "a")


def chain(length):
    """Skills from Step1 down to the tool."""
    names = [*(f"Step{it + 1}" for it in range(length)), "Store"]
    return "".join(
        f'skill {name}\n    description "Step."\n    gives Text\n    uses {callee}\n'
        f'    memory Notes write\n    do\n        {callee}\n        give "done"\n'
        for name, callee in pairwise(names)
    )


def diagnosed(app, lib=""):
    compilation = compile_files({"app.tb": f"module app\n{app}", "lib.tb": f"module lib\n{lib}"})
    return compilation.diagnostics, compilation.fixes


def test_a_missing_scope_shows_the_path_up_to_a_length():
    for length, quoted in [(0, 0), (1, 1), (6, 6), (7, 0)]:
        first = "Step1" if length else "Store"
        [found], [_] = diagnosed(f"{TOOL}{chain(length)}{AGENT}    uses {first}\n")
        *steps, last = (it.message for it in found.related)
        assert (len(steps), last) == (quoted, "tool `Store` needs this access")
        assert ("cannot borrow" in found.help) == bool(length)
        assert "import" not in found.help and "No mode" not in found.help


def test_the_path_leads_to_the_tool_that_has_the_need():
    other = 'tool Ping\n    description "Ping."\n    gives Text\n'
    skill = chain(1).replace("do\n", "uses Ping\n    do\n        Ping\n")
    [found], _ = diagnosed(f"{TOOL}{other}{skill}{AGENT}    uses Step1\n")
    assert found.primary.message.endswith("Store") and "Step1" in found.primary.message


def test_an_agent_needs_all_that_a_skill_reaches_and_is_told_of_borrowing_only_where_it_might():
    erase = TOOL.replace("Notes", "Log").replace("Store", "Erase")
    skill = chain(1).replace("do\n", "uses Erase\n    do\n        Erase\n")
    found, _ = diagnosed(f"{TOOL}{erase}{skill}{AGENT}    uses Step1\n")
    assert sorted((it.message, "cannot borrow" in it.help) for it in found) == [
        ("agent `Clerk` lacks the scope `memory Log write`", False),
        ("agent `Clerk` lacks the scope `memory Notes write`", True),
        ("skill `Step1` lacks the scope `memory Log write`", False),
    ]


def test_past_so_many_faults_each_owner_gets_one(monkeypatch):
    monkeypatch.setattr(scopes, "_MOST_FAULTS", 4)
    tool = TOOL + "    uses memory Log write\nmemory Log\n"
    found, _ = diagnosed(
        tool + "".join(f"{AGENT.replace('Clerk', it)}    uses Store\n" for it in "ABC")
    )
    assert "".join(it.message.split("`")[1] for it in found) == "AABBC"


@pytest.mark.parametrize(("edges", "is_cut"), [(2, True), (3, False)])
def test_paths_are_cut_short_once_the_search_has_cost_too_much(monkeypatch, edges, is_cut):
    monkeypatch.setattr(scopes, "_SEARCHED_EDGES", edges)
    agents = "".join(f"{AGENT.replace('Clerk', it)}    uses Step1\n" for it in "AB")
    found, _ = diagnosed(TOOL + chain(2) + agents)
    assert [it.primary.message.endswith(" ...") for it in found] == [False, is_cut]


def test_advice_on_modes_and_on_memories_of_other_modules():
    scoped = "    uses Store\n    memory Other read\n    memory Notes read\n"
    [found], _ = diagnosed(f"{TOOL}memory Other\n{AGENT}{scoped}")
    assert "No mode implies another" in found.help
    [found], _ = diagnosed(f"{TOOL}memory Other\n{AGENT}    uses Store\n    memory Other write\n")
    assert "No mode" not in found.help
    for own in ("", "memory Notes\n"):
        [found], fixes = diagnosed(
            f"import tool Store from lib\n{own}{AGENT}    uses Store\n", TOOL
        )
        assert "`import memory Notes from lib`" in found.help
        assert len(fixes) == (0 if own else 2)
        assert ("another thing" in found.help) == bool(own)


def test_a_misspelt_scope_is_not_also_reported_as_missing():
    found, _ = diagnosed(f"{TOOL}{AGENT}    uses Store\n    memory Ntoes write\n")
    assert [it.code for it in found] == ["UnknownMemoryReference"]


def test_an_agent_that_is_never_linked_is_only_warned_of_what_it_reaches_through_skills():
    for first, severity in [("Step1", "warning"), ("Store", "error")]:
        lib = f"{TOOL}{chain(1)}{AGENT}    uses {first}\n"
        [found], _ = diagnosed("import memory Notes from lib\n", lib)
        assert (found.code, found.severity) == ("OwnerMemoryScopeMissing", severity)


def test_at_most_a_hundred_scopes_are_demanded_of_one_owner():
    memories = "".join(f"memory M{it}\n" for it in range(120))
    needs = "".join(f"    uses memory M{it} write\n" for it in range(120))
    found, _ = diagnosed(f"{memories}{TOOL}{needs}{AGENT}    uses Store\n")
    assert len(found) == 100
