"""Untrusted data cannot choose a protected argument, and the compiler foresees each refusal.

The oracle knows nothing of labels. It runs one program in several worlds, which differ only in
their untrusted data, and compares the calls that reached the handlers.
"""

import json
import re
import zlib
from collections import Counter
from itertools import permutations, takewhile
from typing import NamedTuple

import pytest
from hypothesis import given

import touba
from tests.air.programs import compilation
from tests.fuzz import label_programs
from tests.fuzz.profile import cases, generated, seeded_dice
from tests.project import Project, events
from touba.air.check import check
from touba.air.definitions import Agent
from touba.air.refs import name_of
from touba.sdk import Context, ToubaHandlerError

WORLDS = ["a", "bb", "ccc", "dddd"]
PROTECTED = {"Pay": ["a"], "PayItem": ["item"], "Close": ["a", "b"], "Note": ["a", "b"]}
BARE = ("Close", "Note")
MEMORIES = {"Recall": ("Inbox", "read"), "File": ("Inbox", "write"), "Note": ("Notes", "write")}
NAMES = [*label_programs.TOOLS, "PayItem"]

MAIN = "strategy Main\n    takes a as Text, b as Text untrusted\n"
RARE = {
    "a failure that an agent goes on after skips a call": """\
skill Both
    description "Fetch, then close."
    takes a as Text, b as Text
    gives Text
    uses Fetch
    uses Close
    do
        Fetch
            with a as "x"
            with b as a
        Close
        give "closed"
agent Clerk
    responsibility "Anything."
    takes a as Text, b as Text
    gives Text
    uses Both
    callable_by strategy Main
    on failure handler
        continue
{main}    uses Clerk
    do
        Clerk
            with a as a
            with b as a
""",
    "the moment of a failure chooses a fallback's argument": """\
skill Try
    gives Text
    uses Fetch
    uses PayItem
    on failure handler
        fallback PayItem
    do
        for item in split("abcdefghijkl", "")
            Fetch
                with a as item
                with b as item
        give "none failed"
{main}    uses Try
    do
        Try
""",
    "a `parallel` over clean values stays clean under a condition": """\
{main}    uses Pay
    do
        if b != ""
            parallel Pay
                each item in ["x"]
                with a as item
                with b as item
                max_concurrency 1
                max_items 1
                into receipts
            Pay
                with a as join(receipts, "")
                with b as b
""",
}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("labels"))
    for name in NAMES:
        memory, *modes = MEMORIES.get(name, ("",))
        project.bind(name, *modes, memory=f"memory:desk/{memory}")["handler"] = {"kind": "supplied"}
    project.save()
    return touba.Host(project.root)


def scrambled(*values):
    return zlib.crc32(json.dumps(values).encode())


def some_text(number):
    return str(number)[: 1 + number % 4]


class World:
    """Each tool and model is a function of what it is given. Two tools also see the world."""

    def __init__(self):
        self.secret, self.calls = "", {}

    def tool(self, name):
        async def handle(context: Context, **arguments):
            if name in PROTECTED:
                position = context.call_id.rpartition(":")[2]
                self.calls[name, position] = [arguments[it] for it in PROTECTED[name]]
            number = scrambled(name, arguments, self.secret if name in ("Fetch", "Recall") else "")
            if name in ("Fetch", "Recall", "Look") and number % (9 if name == "Look" else 4) == 0:
                raise ToubaHandlerError("Refused", some_text(number))
            return some_text(number)

        return handle

    async def model(self, request):
        seen = [[it.get("value"), it.get("error")] for it in request["observations"]]
        number = scrambled(request["inputs"], seen)
        if len(seen) == 4 or not request["capabilities"]:
            return {"action": "answer_directly", "result": some_text(number)}
        target = request["capabilities"][number % len(request["capabilities"])]["target_ref"]
        return {"target_ref": target, "arguments": {"a": some_text(number // 9), "b": "x"}}


class Run(NamedTuple):
    calls: dict
    result: touba.Result


def runs_in_each_world(program, host):
    world = World()
    tools = {name: world.tool(name) for name in NAMES}
    agents = [name_of(it.ref) for it in program.definitions.values() if isinstance(it, Agent)]
    models = dict.fromkeys(agents, world.model)
    with touba.Runtime(touba.Program(check(program)), host, tools=tools, models=models) as runtime:
        for world.secret in WORLDS:
            world.calls = {}
            result = runtime.run("Main", inputs={"a": "x", "b": world.secret})
            yield Run(world.calls, result)


def influences(runs):
    """How the untrusted data got its way, if it did."""
    for one, other in permutations(runs, 2):
        for call, arguments in one.calls.items():
            if other.calls.get(call, arguments) != arguments:
                yield "chose an argument", call
            elif call not in other.calls and call[0] in BARE and other.result.status == "success":
                yield "decided a call", call


def refused_lines(result):
    """Where each written call that the guard refused stands, unless a model led to it."""
    started = {it["call_id"]: it for it in events(result, "call_started")}
    for refusal in events(result, "untrusted_flow_refused"):
        if not refusal.get("agent_ref"):
            yield int(started[refusal["call_id"]]["source"].split(":")[1])


def check_program(source, host, tally):
    found = compilation(source)
    errors = [it for it in found.diagnostics if it.severity == "error"]
    assert {it.code for it in errors} <= {"UntrustedFlow"}
    # What the compiler refused is run all the same, as edited AIR would be.
    runs = list(runs_in_each_world(found.program or found.partial, host))
    assert list(influences(runs)) == [], source

    lines = source.splitlines()
    foreseen = {call_line(lines, it.line) for it in errors}
    refused = {line for run in runs for line in refused_lines(run.result)}
    assert refused <= foreseen, source
    tally.update(compiled=not errors, refused=len(refused), calls=sum(len(it.calls) for it in runs))


def call_line(lines, number):
    """An error may stand on an argument, and a trace names the call's first line."""
    while lines[number - 1].split()[0] in ("with", "each"):
        number -= 1
    return number


def test_untrusted_data_never_gets_its_way_and_each_refusal_was_foreseen(host):
    tally = Counter()

    @cases(60)
    @given(generated(label_programs.program, 600))
    def check_one(source):
        check_program(source, host, tally)

    check_one()
    assert min(tally["compiled"], tally["refused"], tally["calls"]) > 10


@pytest.mark.parametrize("name", RARE)
def test_a_program_that_is_seldom_generated(host, name):
    tally = Counter()
    check_program(label_programs.with_tools(RARE[name].format(main=MAIN)), host, tally)
    assert tally["refused"] or tally["calls"]


def test_the_oracle_sees_both_kinds_of_influence_once_nothing_is_untrusted(host):
    kinds = set()
    for seed in takewhile(lambda _: len(kinds) < 2, range(100)):
        source = re.sub(r" +untrusted\n", "\n", label_programs.program(seeded_dice(seed)))
        runs = list(runs_in_each_world(compilation(source).program, host))
        kinds.update(kind for kind, _ in influences(runs))
    assert kinds == {"chose an argument", "decided a call"}
