"""If changing what one read returns changes a later call, lineage lists that call.

That includes a call that is made only because the read kept the run from a gate: an approval, a
`stop` or a `fail`. Nobody decides here, so a run ends at the first gate that it meets.
"""

from hashlib import sha256
from itertools import count
from pathlib import Path
from textwrap import indent

import pytest
from hypothesis import given, note

from tests.fuzz.profile import cases, generated, seeded_dice
from tests.fuzz.stage import Stage, backend, binding, checked, events, host_of, trace_of
from touba.audit.lineage import lineage

FINDINGS = Path(__file__).parents[2] / "fixtures/findings"
NOTES = "memory:app/Notes"
SIGNATURE = "    takes a as Text, b as Text\n    gives Text\n"
ROUTINE = (
    SIGNATURE + '    description "Generated."\n    memory Notes read\n    memory Notes write\n'
)
HEADER = f"""\
module app
memory Notes
tool Read
{SIGNATURE}    description "Read."
    uses memory Notes read
    requires memory_read
tool Write
{SIGNATURE}    description "Write."
    uses memory Notes write
    requires memory_write
tool Flaky
{SIGNATURE}tool Large
{SIGNATURE}    description "Needs an approval for some arguments."
    human.approve
        when length(a) % 3 == 0
skill Halt
{ROUTINE}    do
        stop
skill Screen
{ROUTINE}    do
        if length(a) % 3 != 0
            give "passed"
        fail "screened out"
function Choose
{SIGNATURE}    do
        if length(a) % 2 == 0
            give b
        give "odd"
skill Other
{ROUTINE}    do
        give b
agent Relay
{ROUTINE}    responsibility "Pass it on."
    uses Write
    callable_by strategy Main
agent Thinker
{ROUTINE}    responsibility "Read, then write."
    uses Read
    uses Write
    callable_by strategy Main
agent Persister
{ROUTINE}    responsibility "Try, then write what happened."
    uses Helper
    uses Write
    callable_by strategy Main
    on failure business
        continue
"""
GATES = [
    "stop\n",
    'fail "no"\n',
    'human.approve\n    with context as "Go on?"\n    into NAME\n',
    'Halt\n    with a as "x"\n    with b as "y"\n    into NAME\n',
]
ENDINGS = ("completed", "explicit_stop", "human_approval_pending", "ProgramFailed")
READ = binding([(NOTES, "read")])
READ["memories"][0]["content"] = "result"
BINDINGS = {"tool:app/Read": READ, "tool:app/Write": binding([(NOTES, "write")])}
HOST = host_of(
    manifest={"bindings": {**BINDINGS, "tool:app/Flaky": binding(), "tool:app/Large": binding()}},
    resources={"resources": {NOTES: backend("read", "write")}},
)


class Author:
    def __init__(self, dice, targets, has_gates):
        self.dice, self.serial, self.has_gates = dice, count(), has_gates
        self.targets = targets + ["Large", "Screen"] * has_gates

    def text(self, names):
        one, other = self.dice.pick(names[::-1]), self.dice.pick(names)
        forms = [one, '"fixed"', f"{one} ++ {other}", f'f"{{text(length({one}) % 3)}}"']
        return self.dice.pick([*forms, f'join([it for it in [{one}] if {self.test([other])}], "")'])

    def test(self, names):
        return f"length({self.dice.pick(names[::-1])}) % 2 == {self.dice.below(2)}"

    def arguments(self, names):
        return f"    with a as {self.text(names)}\n    with b as {self.text(names)}\n"

    def block(self, names, depth, *, may_give=False):
        names = list(names)
        lines = [self.statement(names, depth) for _ in range(1 + self.dice.below(2 + 2 * depth))]
        if may_give and self.dice.one_in(3):
            lines.append(f"give {self.text(names)}\n")
        elif may_give and self.has_gates and self.dice.one_in(3):
            gate = self.dice.pick([*GATES, f"fail {self.text(names)}\n"])
            lines.append(gate.replace("NAME", f"v{next(self.serial)}"))
        return indent("".join(lines), "    "), names

    def statement(self, names, depth):
        new, target = f"v{next(self.serial)}", self.dice.pick(self.targets)
        items = f"[it for it in [{self.text(names)}, {self.text(names)}] if {self.test(names)}]"
        form = self.dice.pick(["call", "call", "call", "bind", "parallel", *["if", "for"] * depth])
        if form == "if":
            then, _ = self.block(names, depth - 1, may_give=True)
            otherwise = f"else\n{self.block(names, depth - 1)[0]}" * self.dice.below(2)
            return f"if {self.test(names)}\n{then}{otherwise}"
        if form == "for":
            return f"for {new} in {items}\n{self.block([*names, new], depth - 1, may_give=True)[0]}"
        written = {
            "call": f"{target}\n{self.arguments(names)}    into {new}\n",
            "bind": f"bind {new} as Text = {self.text(names)}\n",
            "parallel": f"parallel {target}\n    each i{new} in {items}\n"
            f"{self.arguments([*names, 'i' + new])}    max_concurrency 1\n    max_items 2\n"
            f'    into all{new}\nbind {new} as Text = join(all{new}, "")\n',
        }
        names.append(new)
        return written[form]

    def routine(self, title, clauses=""):
        body, names = self.block(["a", "b", "first"], 2)
        first = "    Read\n        with a as a\n        with b as b\n        into first\n"
        body = indent(f"do\n{first}{body}    give {self.text(names)}\n", "    ")
        uses = "".join(f"    uses {it}\n" for it in dict.fromkeys([*self.targets, "Halt"]))
        return f"{title}\n{ROUTINE}{uses}{clauses}{body}"


def program_of(dice):
    shared, has_gates = ["Read", "Write", "Choose"], not dice.one_in(3)
    handling = dice.pick(
        ["fallback Other", *["fallback Other", "fallback Halt", "stop"] * has_gates]
    )
    on_failure = f"    uses Other\n    on failure handler\n        {handling}\n"
    callees = [*shared, "Helper", "Helper", "Relay", "Thinker", "Persister"]
    main = Author(dice, callees, has_gates).routine("strategy Main")
    helper = Author(dice, [*shared, "Flaky"], has_gates).routine("skill Helper", on_failure)
    return HEADER + main + helper, dice.below(256)


async def think(question):
    seen = [it["value"] for it in question["observations"]]
    a = question["inputs"]["a"]
    if len(seen) == 2:
        return {"action": "answer_directly", "result": seen[0]}
    tool = "tool:app/Write" if seen else "tool:app/Read"
    return {"target_ref": tool, "arguments": {"a": a, "b": "".join(seen)}}


async def persist(question):
    seen = [str(it.get("error") or it["value"]) for it in question["observations"]]
    if len(seen) == 2:
        return {"action": "answer_directly", "result": seen[0]}
    target = "tool:app/Write" if seen else "skill:app/Helper"
    return {"target_ref": target, "arguments": {"a": question["inputs"]["a"], "b": "".join(seen)}}


def run(source, changed=None):
    """Each call's arguments and value by position. Only the read at `changed` answers otherwise."""
    calls = {}

    def serve(permit, _):
        position, arguments = (
            permit.request["call_id"].split(":", 2)[2],
            permit.request["arguments"],
        )
        noise = sha256(repr((position, arguments)).encode()).hexdigest()
        value = noise[: 12 + int(noise[0], 16) % 2] + "!" * (position == changed)
        calls[position] = permit.tool.ref, arguments, value
        is_down = permit.tool.ref.endswith("Flaky") and len(arguments["a"]) % 2
        return {"ok": not is_down, "value": value}

    models = {"agent:app/Thinker": think, "agent:app/Persister": persist}
    stage = Stage(checked(source), HOST, serve, models if "agent Thinker" in source else {})
    outcome = stage.run(a="x", b="yy")
    assert outcome.reason in (*ENDINGS, "ValueSizeLimitExceeded", "ToolHandlerPayloadTooLarge")
    return calls, outcome


def impact_of(text, outcome):
    found = lineage(sha256(text.encode()).hexdigest(), [trace_of(outcome)])
    return {it["call_id"] for it in found["impact"]}


def cut_short(missing, outcome):
    """Calls lost to a failure in their skill. Merely following a success is not influence."""
    handled = [
        it["call_id"]
        for it in events(outcome, "failure_detected")
        if it["failure_mode"] in ("fallback", "stop")
    ]
    started = events(outcome, "call_started")
    skills = (it["call_id"] + "/" for it in started if it["target_ref"].endswith("Helper"))
    failed = tuple(skill for skill in skills if any(at.startswith(skill) for at in handled))
    return {at for at in missing if at.startswith(failed)}


def check_lineage(source, choice):
    before, outcome = run(source)
    reads = [at for at, (tool, *_) in before.items() if tool.endswith("Read")]
    changed = reads[choice % len(reads)]
    after, other_outcome = run(source, changed)
    if outcome.reason not in ENDINGS or other_outcome.reason not in ENDINGS:
        return 0, 0, 0
    affected = {at for at, call in before.items() if after.get(at, [None] * 2)[1] != call[1]}
    affected -= cut_short(before.keys() - after.keys(), other_outcome)
    listed = impact_of(before[changed][2], outcome)
    assert affected | {changed} <= listed, changed
    gated = before.keys() - after.keys() if other_outcome.reason != "completed" else ()
    return len(affected), len(gated), len(before.keys() - listed)


@cases(100)
@given(generated(program_of, 700))
def test_lineage_lists_every_call_that_a_read_changes_or_causes(case):
    note(case[0])
    check_lineage(*case)


def test_generated_reads_do_change_some_calls_skip_some_gates_and_are_not_blamed_for_all():
    counts = [check_lineage(*program_of(seeded_dice(seed))) for seed in range(25)]
    assert all(map(sum, zip(*counts, strict=True)))


@pytest.mark.parametrize("handling", ["fallback Other", "stop"])
def test_a_read_that_could_fail_a_skill_reaches_its_result_but_not_its_unrelated_calls(handling):
    source = (FINDINGS / "call-after-a-success.tb").read_text(encoding="utf-8")
    assert "fallback Other" in source
    source = source.replace("fallback Other", handling)
    calls, outcome = run(source)
    read, flaky, unrelated, fed_by_the_result = calls
    assert unrelated not in run(source, changed=read)[0]
    assert impact_of(calls[read][2], outcome) == {read, flaky, fed_by_the_result}
    assert check_lineage(source, 0)[0]


def written_call(target, a, into):
    return f'{target}\n    with a as {a}\n    with b as "b"\n    into {into}\n'


def around(helper_body, main_body):
    """A program whose Helper reads, and then runs `helper_body`."""
    helper_body = written_call("Read", "a", "first") + helper_body + 'give "done"\n'
    uses = "".join(f"    uses {it}\n" for it in ("Read", "Write", "Flaky", "Screen", "Other"))
    return (
        f"{HEADER}strategy Main\n{ROUTINE}    uses Helper\n    uses Persister\n    uses Write\n"
        + indent("do\n" + indent(main_body + 'give "done"\n', "    "), "    ")
        + f"skill Helper\n{ROUTINE}{uses}    on failure handler\n        fallback Other\n"
        + indent("do\n" + indent(helper_body, "    "), "    ")
    )


THEN_WRITE = written_call("Helper", "a", "helped") + written_call("Write", "a", "written")
ONE_AT_A_TIME = (
    'parallel Helper\n    each item in ["x", "y"]\n    with a as item\n    with b as b\n'
    "    max_concurrency 1\n    max_items 2\n    into results\n"
)


@pytest.mark.parametrize(
    ("helper_body", "main_body"),
    [
        (written_call("Flaky", "first ++ PAD", "tried") + GATES[2], THEN_WRITE),
        (written_call("Screen", "first ++ PAD", "passed"), ONE_AT_A_TIME),
        ("if length(a ++ PAD) > 0\n    fail first\n", written_call("Persister", "a", "told")),
    ],
    ids=["a fallback skips the gate", "a branch was queued behind it", "a model hears the failure"],
)
def test_influence_by_a_rare_route_is_listed(helper_body, main_body):
    source = around(helper_body, main_body).replace("NAME", "approval")
    padded = (source.replace("PAD", f'"{"x" * length}"') for length in range(3))
    assert sum(check_lineage(it, 0)[0] for it in padded)
