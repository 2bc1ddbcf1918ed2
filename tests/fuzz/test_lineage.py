"""If changing what one read returns changes a later call, lineage lists that call."""

from hashlib import sha256
from itertools import count
from pathlib import Path
from textwrap import indent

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
{SIGNATURE}function Choose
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
"""
READ = binding([(NOTES, "read")])
READ["memories"][0]["content"] = "result"
BINDINGS = {"tool:app/Read": READ, "tool:app/Write": binding([(NOTES, "write")])}
HOST = host_of(
    manifest={"bindings": {**BINDINGS, "tool:app/Flaky": binding()}},
    resources={"resources": {NOTES: backend("read", "write")}},
)


class Author:
    def __init__(self, dice, targets):
        self.dice, self.targets, self.serial = dice, targets, count()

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
        lines += [f"give {self.text(names)}\n"] * (may_give and self.dice.one_in(3))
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
        uses = "".join(f"    uses {it}\n" for it in dict.fromkeys(self.targets))
        return f"{title}\n{ROUTINE}{uses}{clauses}{body}"


def program_of(dice):
    shared = ["Read", "Write", "Choose"]
    fallback = "    uses Other\n    on failure handler\n        fallback Other\n"
    main = Author(dice, [*shared, "Helper", "Helper", "Relay", "Thinker"]).routine("strategy Main")
    helper = Author(dice, [*shared, "Flaky"]).routine("skill Helper", fallback)
    return HEADER + main + helper, dice.below(256)


async def think(question):
    seen = [it["value"] for it in question["observations"]]
    a = question["inputs"]["a"]
    if len(seen) == 2:
        return {"action": "answer_directly", "result": seen[0]}
    tool = "tool:app/Write" if seen else "tool:app/Read"
    return {"target_ref": tool, "arguments": {"a": a, "b": "".join(seen)}}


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

    models = {"agent:app/Thinker": think} if "agent Thinker" in source else {}
    stage = Stage(checked(source), HOST, serve, models)
    outcome = stage.run(a="x", b="yy")
    assert outcome.reason in ("completed", "ValueSizeLimitExceeded", "ToolHandlerPayloadTooLarge")
    return calls, outcome


def impact_of(text, outcome):
    found = lineage(sha256(text.encode()).hexdigest(), [trace_of(outcome)])
    return {it["call_id"] for it in found["impact"]}


def cut_short(missing, outcome):
    """Calls lost to a failure in their skill. Merely following a success is not influence."""
    failed = tuple(it["call_id"] + "/" for it in events(outcome, "fallback_selected"))
    return {at for at in missing if at.startswith(failed)}


def check_lineage(source, choice):
    before, outcome = run(source)
    reads = [at for at, (tool, *_) in before.items() if tool.endswith("Read")]
    changed = reads[choice % len(reads)]
    after, other_outcome = run(source, changed)
    if outcome.failure or other_outcome.failure:
        return 0, 0
    affected = {at for at, call in before.items() if after.get(at, [None] * 2)[1] != call[1]}
    affected -= cut_short(before.keys() - after.keys(), other_outcome)
    listed = impact_of(before[changed][2], outcome)
    assert affected | {changed} <= listed, changed
    return len(affected), len(before.keys() - listed)


@cases(100)
@given(generated(program_of, 700))
def test_lineage_lists_every_call_that_a_read_changes_or_causes(case):
    note(case[0])
    check_lineage(*case)


def test_generated_reads_do_change_some_calls_and_are_not_blamed_for_all():
    counts = [check_lineage(*program_of(seeded_dice(seed))) for seed in range(12)]
    assert all(map(sum, zip(*counts, strict=True)))


def test_a_read_that_could_fail_a_skill_reaches_its_result_but_not_its_unrelated_calls():
    source = (FINDINGS / "call-after-a-success.tb").read_text(encoding="utf-8")
    calls, outcome = run(source)
    read, flaky, unrelated, fed_by_the_result = calls
    assert unrelated not in run(source, changed=read)[0]
    assert impact_of(calls[read][2], outcome) == {read, flaky, fed_by_the_result}
