import json
import re
import textwrap
from random import Random
from typing import get_args

import pytest
from attrs import evolve
from hypothesis import example, given

from tests.air.programs import RANDOMS, ROOT, compiled
from tests.fuzz.profile import cases
from touba.air.codec import encode
from touba.air.refs import name_of
from touba.compiler.access import compare, formats, report
from touba.compiler.access.changes import Kind
from touba.compiler.access.sections import change_sections, report_sections

TOOLS = """
memory Notes
enum Side
    left
    right
tool Save
    description "Save."
    gives Int
    uses memory Notes write
    requires memory_write
tool Erase
    description "Erase."
    gives Int
    uses memory Notes write
    requires memory_write
    human.approve
"""
SCOPE = "memory Notes write"


def approve(name="ok"):
    return f"human.approve\n    with context as 1\n    into {name}\n"


def block(header, body):
    return f"{header}\n{textwrap.indent(body.strip(), '    ')}\n"


def routine(header, body, *clauses):
    called = re.findall(
        r"^ *(?:parallel |fallback )?([A-Z]\w*)$", "\n".join([body, *clauses]), re.M
    )
    uses = [f"uses {name}" for name in dict.fromkeys(called)]
    return block(header, "\n".join(["gives Int", *uses, *clauses, block("do", f"{body}\ngive 1")]))


def agent(name, *clauses):
    return block(f"agent {name}", "\n".join(['responsibility "Help."', *clauses]))


def main(body, *clauses):
    return routine("strategy Main", body, SCOPE, *clauses)


def reported(*sources):
    return report(compiled(TOOLS + "".join(sources)))


def table(found):
    return formats.as_text(report_sections(found))


def rows(found):
    return {
        (name_of(it.who), it.delegated, it.approved): [name_of(ref) for ref in it.path.refs]
        for it in found.reaches
    }


def either(one, other):
    return block("if 1 > 0", one) + block("else", other)


@pytest.mark.parametrize(
    "body, approved",
    [
        ("Save", False),
        ("Erase", True),
        ("Erase\nSave", False),
        (approve() + "Save", True),
        (approve().replace("approve", "review") + "Save", True),
        ("Save\n" + approve() + "Save", False),
        (approve() + block("for n in [1]", "Save"), True),
        (block("for n in [1]", approve()) + "Save", False),
        (block("while 1 > 2", approve() + "stop") + "Save", False),
        (block("for n in [1]", "Save\n" + approve()), False),
        (block("if 1 > 0", approve()) + "Save", False),
        (either(approve(), "Save"), False),
        (either(approve(), approve()) + "Save", True),
        (either(approve(), "give 0") + "Save", True),
        (block("if 1 > 0", "give 0") + "Save", False),
        (approve() + "    on rejected\n        Save\n        stop", False),
        (approve() + "    on expired\n        Save\n        stop", False),
        (approve() + approve("again") + "    on rejected\n        Save\n        stop", True),
        (
            block(
                "match Side.left",
                block("case Side.left", approve()) + block("case Side.right", "Erase"),
            )
            + "Save",
            False,
        ),
        ("parallel Save\n each n in [1]\n max_concurrency 1\n max_items 1\n into saved", False),
    ],
)
def test_an_approval_counts_only_where_every_path_passes_it(body, approved):
    assert list(rows(reported(main(body)))) == [("Main", False, approved)]


def test_a_fallback_is_not_covered_by_the_skills_own_approval():
    handler = "on failure handler\n    fallback Save"
    skill = routine("skill Try", approve() + "Erase", SCOPE, handler)
    assert rows(reported(skill, main(approve() + "Try"))) == {
        ("Try", False, False): ["Try", "Save"],
        ("Main", False, True): ["Main", "Try", "Save"],
    }


def test_routes_through_a_delegate_are_told_apart():
    found = reported(
        agent("Front", "uses Back", "uses Erase", SCOPE, "callable_by strategy Main"),
        agent("Back", "uses Save", SCOPE, "memory Notes read", "callable_by agent Front"),
        main("Front"),
    )
    assert rows(found) == {
        ("Back", False, False): ["Back", "Save"],
        ("Front", False, True): ["Front", "Erase"],
        ("Front", True, False): ["Front", "Back", "Save"],
        ("Main", True, False): ["Main", "Front", "Back", "Save"],
    }
    unused = [(name_of(it.owner), it.access) for it in found.unused_scopes]
    assert unused == [("Back", "read"), ("Main", "write")]


@cases(40)
@given(RANDOMS)
@example(Random(1799))  # One route of A1 through a delegate takes more than seven calls.
def test_generated_call_graphs_agree_with_walking_every_path(random):
    names = [f"A{n}" for n in range(2)] + [f"S{n}" for n in range(3)]
    graph = {
        name: [random.sample([*names, "Save", "Erase"], random.randint(0, 2)) for _ in "ab"]
        for name in names
    }
    callers = [f"callable_by {'agent' if it[0] == 'A' else 'strategy'} {it}" for it in names]
    sources = [
        agent(name, SCOPE, *callers, *(f"uses {it}" for it in before + after))
        if name[0] == "A"
        else routine(f"strategy {name}", "\n".join([*before, approve(), *after]), SCOPE)
        for name, (before, after) in graph.items()
    ]
    expected, seen = {}, set()
    pending = [(name, name, False, False, False) for name in names]
    while pending:
        state = who, at, delegated, approved, was_called = pending.pop()
        if at not in graph:
            approved = approved or at == "Erase"
            expected[who, delegated] = expected.get((who, delegated), True) and approved
        elif state not in seen:
            seen.add(state)
            delegated = delegated or (was_called and at[0] == "A")
            for late, callees in enumerate(graph[at]):
                passed = approved or (bool(late) and at[0] == "S")
                pending += [(who, it, delegated, passed, True) for it in callees]
    assert set(rows(reported(*sources))) == {(*key, it) for key, it in expected.items()}


def test_a_long_cycle_has_short_paths():
    skills = [routine(f"skill S{n}", f"S{n + 1}") for n in range(1500)]
    found = reported(*skills, routine("skill S1500", "Save\nS0", SCOPE))
    first = found.reaches[0]
    assert (len(found.reaches), first.who) == (1501, "skill:app/S0")
    assert len(first.path.refs) + first.path.omitted == 1502
    assert "S0 > S1 > S2 > S3 > S4 > S5 > (1490 more) > S1496" in table(found)


HELPER = agent("Helper", "uses Save", SCOPE, "callable_by strategy Main")
INNER = routine("skill Inner", "Save", SCOPE)


@pytest.mark.parametrize(
    "old, new, kinds",
    [
        (main("Save"), main("Save\nSave"), []),
        (main("Save"), main("Save\nErase"), ["access_gained"]),
        (main(""), main("Erase"), ["access_gained"]),
        (main("Erase"), main("Erase\nSave"), ["approval_lost"]),
        (main(approve() + "Save"), main("Save"), ["approval_lost"]),
        (
            INNER + main("Inner\n" + approve() + "Save"),
            INNER + main("Inner\nSave"),
            ["approval_lost"],
        ),
        (HELPER + main("Helper\nErase"), HELPER + main("Helper\nSave"), ["approval_lost"]),
        (HELPER + main("Helper"), HELPER + main("Helper\nSave"), ["direct_access_gained"]),
        (INNER + routine("strategy Main", "Inner"), INNER + main("Save"), ["scope_gained"]),
        (main("Save"), main(approve() + "Save"), ["approval_added"]),
        (main("Save"), main(""), ["access_lost"]),
        (HELPER + main("Save"), HELPER + main("Helper"), ["route_changed"]),
        (main("Save"), main("Save", "memory Notes read"), ["unused_scope_added"]),
        (main("Save", "memory Notes read"), main("Save"), ["scope_removed"]),
    ],
    ids=lambda it: "".join(it) if isinstance(it, list) else "",
)
def test_changes(old, new, kinds):
    changes = compare(reported(old), reported(new))
    assert [it.kind for it in changes] == kinds
    widening = [it for it in kinds if it.endswith("gained") or it == "approval_lost"]
    assert [it.kind for it in changes if it.widens] == widening
    assert ("Access widened" in formats.as_text(change_sections(reported(new), changes))) == bool(
        widening
    )


def test_a_tool_losing_its_approval_is_seen_beside_an_open_one():
    source = TOOLS + agent("Clerk", "uses Save", "uses Erase", SCOPE)
    old, new = (report(compiled(it)) for it in (source, source.replace("    human.approve\n", "")))
    assert [(it.kind, it.who, it.callee) for it in compare(old, new)] == [
        ("approval_lost", "agent:app/Clerk", "tool:app/Erase"),
        ("approval_lost", "tool:app/Erase", None),
    ]


def options(rules):
    return "".join(f'    with {option} as "{value}"\n' for option, value in rules.items())


@pytest.mark.parametrize(
    "old, new, weakened",
    [
        ({"role": "lead"}, {}, True),
        ({"role": "lead"}, {"role": "anyone"}, True),
        ({"role": "lead"}, {"exclude_signers": "lead"}, True),
        ({"distinct_from": "initiator_and_previous"}, {"distinct_from": "previous"}, True),
        ({"distinct_from": "previous"}, {"distinct_from": "initiator_and_previous"}, False),
        ({}, {"role": "lead"}, False),
    ],
)
def test_an_approval_that_loses_a_rule_widens_access(old, new, weakened):
    def on_tool(rules):
        tools = TOOLS + textwrap.indent(options(rules), "    ")
        return report(compiled(tools + main("Erase")))

    def in_body(rules):
        return reported(main(approve() + options(rules) + "Save"))

    for version, callee in ((on_tool, "tool:app/Erase"), (in_body, "tool:app/Save")):
        found = [(it.kind, it.callee, it.widens) for it in compare(version(old), version(new))]
        assert found[:1] == [("approval_weakened", callee, True)] * weakened


def test_a_rule_counts_only_where_every_branch_has_it():
    strict = approve() + options({"role": "lead"})
    old, new = (
        reported(main(block("if true", strict) + block("else", other) + "Save"))
        for other in (strict, approve())
    )
    assert [it.kind for it in compare(old, new)] == ["approval_weakened"]


def test_namesakes_in_two_modules_stay_apart():
    source = "import skill Inner from lib\nmemory Notes\n" + main("Inner")
    text = table(report(compiled(source, lib="module lib" + TOOLS + INNER)))
    assert "memory Notes\n  Nothing reaches it.\n\nmemory lib.Notes\n" in text
    assert "Main > lib.Inner > lib.Save" in text


def test_mermaid_labels_stay_text():
    found = evolve(reported(main(approve() + "Save")), memories=('memory:app/__End__"]<b>',))
    graph = formats.as_mermaid(found)
    assert 'n0 -.->|"approval"| n1' in graph
    assert '[("memory #95;#95;End#95;#95;#34;#93;#60;b#62;")]' in graph


@pytest.mark.parametrize("style", ["table", "json", "mermaid", "markdown"])
def test_the_command_fails_when_access_widens(access, tmp_path, style):
    (tmp_path / "old.json").write_bytes(encode(compiled(TOOLS + main(approve() + "Save"))))
    (tmp_path / "new.tb").write_text("module app" + TOOLS + main("Save"))
    assert access("new.tb", "--against", "old.json", "--format", style).exit_code == 1
    assert access("old.json", "--against", "new.tb", "--format", style).exit_code == 0


def test_a_source_with_errors_has_no_report(access, tmp_path):
    (tmp_path / "bad.tb").write_text("module app" + TOOLS + routine("skill S", "Save"))
    done = access("bad.tb")
    assert (done.exit_code, done.stdout) == (1, "")
    assert "OwnerMemoryScopeMissing" in done.stderr


def test_the_command_still_prints_all_of_the_stored_sample(access):
    folder = ROOT / "fixtures/formats"
    done = access(folder / "touba-air-tree-v1.json", "--format", "json")
    stored = json.loads((folder / "touba-access-v1.json").read_text())
    assert json.loads(done.stdout).items() >= stored.items()


def compared_sample(access, folder):
    """The report of a program that uses every list, against a stricter version and host."""
    source = (ROOT / "fixtures/formats/touba-air-tree-v1-optional.tb").read_text()
    source += "memory Tips\ntool Tip\n    takes tip as Text\n    gives Text\n"
    source += "    uses memory Tips append\n    requires memory_append\n"
    source += "strategy Share\n    uses ReadMail\n    uses Tip\n    memory Inbox read\n"
    source += "    memory Tips append\n    do\n        ReadMail\n        Tip\n"
    source += '            with tip as "Be brief."\n'
    for name, limit in (("old", 10), ("new", 100)):
        (folder / name).mkdir()
        (folder / name / "shop.tb").write_text(source.replace("100.00", f"{limit}.00"))
        manifest = {"manifest_version": "touba-manifest-v1", "run_limits": {"max_steps": limit}}
        (folder / name / "touba.manifest.json").write_text(json.dumps(manifest))
    options = "--against old/shop.tb --host new --against-host old --format json"
    return access("new/shop.tb", *options.split()).stdout


def test_a_comparison_still_prints_all_of_its_stored_sample(access, tmp_path):
    stored = json.loads((ROOT / "fixtures/formats/touba-access-v1-compared.json").read_text())
    assert json.loads(compared_sample(access, tmp_path)).items() >= stored.items()
    assert all(stored[key] for key in stored.keys() - {"unused_scopes"})


def test_the_manual_explains_every_kind_of_change():
    page = (ROOT / "docs/access.md").read_text()
    assert [kind for kind in get_args(Kind) if f"`{kind}`" not in page] == []
