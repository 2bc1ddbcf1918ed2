"""Untrusted data cannot choose a protected argument, and the compiler foresees each refusal.

The oracle knows nothing of labels. It runs one program in several worlds, which differ only in
their untrusted data, and compares the calls that reached the handlers.
"""

import json
import re
import zlib
from collections import Counter
from itertools import permutations, takewhile
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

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

STEPS = 4
WORLDS = ["a", "bb", "ccc", "dddd"]
PROTECTED = {"Pay": ["a"], "PayItem": ["item"], "Close": ["a", "b"], "Note": ["a", "b"]}
BARE = ("Close", "Note")
MEMORIES = {"Recall": ("Inbox", "read"), "File": ("Inbox", "write"), "Note": ("Notes", "write")}
NAMES = [*label_programs.TOOLS, "PayItem", "Index"]

_, *_CASES = Path(__file__).with_name("label_cases.txt").read_text().split("\n=== ")
CASES = dict(it.split("\n", 1) for it in _CASES)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("labels"))
    for name in NAMES:
        memory, *modes = MEMORIES.get(name, ("",))
        project.bind(name, *modes, memory=f"memory:desk/{memory}")["handler"] = {"kind": "supplied"}
    project.save()
    return project.root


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
            return {some_text(number): "x"} if name == "Index" else some_text(number)

        return handle

    async def model(self, request):
        seen = [[it.get("value"), it.get("error")] for it in request["observations"]]
        refs = [it["target_ref"] for it in request["capabilities"]]
        target, arguments = choice(refs, request["inputs"], seen)
        if len(seen) == STEPS:
            return {"action": "answer_directly", "result": arguments["a"]}
        return {"target_ref": target, "arguments": arguments}

    def runtime(self, program, host, **options):
        tools = {name: self.tool(name) for name in NAMES}
        models = dict.fromkeys(agents_of(program), self.model)
        loaded = touba.Program(check(program))
        return touba.Runtime(loaded, touba.Host(host), tools=tools, models=models, **options)

    def settled(self, runtime, attempt):
        """A person approves of all, and the answer to an `ask` is untrusted data too."""
        result = attempt(None)
        while result.pending:
            for it in result.pending:
                if it["kind"] == "approval":
                    runtime.approve(result.run_id, it["request_id"], by="ana")
                else:
                    runtime.answer(result.run_id, it["request_id"], text=self.secret)
            result = attempt(result.run_id)
        return result


def choice(options, *seen):
    number = scrambled(*seen)
    return options[number % len(options)], {"a": some_text(number // 9), "b": "x"}


def agents_of(program):
    return [name_of(it.ref) for it in program.definitions.values() if isinstance(it, Agent)]


class Run(NamedTuple):
    calls: dict
    setbacks: set
    """The positions of the calls whose failure a model heard of. An empty one is the run's own."""
    result: object


def runs_in_each_world(program, host, **options):
    world = World()

    def attempt(run_id):
        if run_id:
            return runtime.resume(run_id)
        return runtime.run("Main", inputs={"a": "x", "b": world.secret})

    with world.runtime(program, host, **options) as runtime:
        for world.secret in WORLDS:
            world.calls = {}
            result = world.settled(runtime, attempt)
            setbacks = setbacks_in(result) | (set() if result.status == "success" else {""})
            yield Run(world.calls, setbacks, result)


def setbacks_in(result):
    return {f"{it['call_id']}/" for it in events(result, "agent_continued")}


def sessions_in_each_world(program, host, agent, state):
    """Each call opens the session again, as a server's next request would."""
    world = World()
    with world.runtime(program, host, state=state) as runtime:
        for world.secret in WORLDS:
            world.calls, setbacks, seen = {}, set(), []
            for step in range(STEPS):
                with runtime.session(agent, run_id=f"{agent}-{world.secret}") as session:
                    chosen = choice([it["name"] for it in session.tools], seen)
                    result = world.settled(runtime, lambda _, it=chosen: session.call(*it))
                seen.append([result.value, result.error and result.error.message])
                setbacks |= set() if result.status == "success" else {f"{step}/"}
            yield Run(world.calls, setbacks | setbacks_in(session), session)


def influences(runs):
    """How the untrusted data got its way, if it did.

    It may cause a failure. That ends the run, or at least the protected calls of the model that
    hears of it.
    """
    for one, other in permutations(runs, 2):
        for (tool, position), arguments in one.calls.items():
            is_cut_short = other.setbacks - one.setbacks or f"{position}/".startswith(
                (*other.setbacks,)
            )
            if other.calls.get((tool, position), arguments) != arguments:
                yield "chose an argument", position
            elif (tool, position) not in other.calls and tool in BARE and not is_cut_short:
                yield "decided a call", position


def refused_lines(result):
    """Where each written call that the guard refused stands, unless a model led to it."""
    started = {it["call_id"]: it for it in events(result, "call_started")}
    for refusal in events(result, "untrusted_flow_refused"):
        if not refusal.get("agent_ref"):
            yield int(started[refusal["call_id"]]["source"].split(":")[1])


def check_program(source, host, tally):
    """Gives the lines of the calls that do not compile."""
    found = compilation(source)
    errors = [it for it in found.diagnostics if it.severity == "error"]
    assert {it.code for it in errors} <= {"UntrustedFlow"}
    # What the compiler refused is run all the same, as edited AIR would be.
    program, state = found.program or found.partial, host / f"{uuid4()}.db"
    can_pause = re.search("ask|human", source)
    runs = list(runs_in_each_world(program, host, state=state if can_pause else None))
    assert list(influences(runs)) == [], source
    for agent in agents_of(program)[-1:]:
        sessions = list(sessions_in_each_world(program, host, agent, state))
        assert list(influences(sessions)) == [], source
        tally.update(session_calls=sum(len(it.calls) for it in sessions))
    for file in host.glob(f"{state.name}*"):
        file.unlink()

    lines = source.splitlines()
    foreseen = {call_line(lines, it.line) for it in errors}
    refused = {line for run in runs for line in refused_lines(run.result)}
    assert refused <= foreseen, source
    tally.update(compiled=not errors, calls=sum(len(it.calls) for it in runs))
    tally.update(refused=sum(len(events(it.result, "untrusted_flow_refused")) for it in runs))
    return foreseen


def call_line(lines, number):
    """An error may stand on an argument, and a trace names the call's first line."""
    while lines[number - 1].split()[0] in ("with", "each"):
        number -= 1
    return number


@cases(30)
@given(source=generated(label_programs.program, 600))
def test_untrusted_data_never_gets_its_way_and_each_refusal_was_foreseen(host, source):
    check_program(source, host, Counter())


def test_the_generator_reaches_each_outcome(host):
    """Should it go vacuous, the property would pass and show nothing."""
    tally = Counter()
    for seed in range(15):
        check_program(label_programs.program(seeded_dice(seed)), host, tally)
    assert all(tally[it] > 1 for it in ("compiled", "refused", "calls", "session_calls"))


@pytest.mark.parametrize("name", CASES)
def test_a_program_that_is_seldom_generated(host, name):
    source, tally = label_programs.written_out(CASES[name]), Counter()
    lines = source.splitlines()
    marked = {call_line(lines, at) for at, it in enumerate(lines, 1) if it.endswith("#!")}
    assert check_program(source, host, tally) == marked
    assert tally["refused" if marked else "calls"]


def test_the_oracle_sees_both_kinds_of_influence_once_nothing_is_untrusted(host):
    kinds = set()
    for seed in takewhile(lambda _: len(kinds) < 2, range(100)):
        source = re.sub(r" +untrusted\n", "\n", label_programs.program(seeded_dice(seed)))
        runs = list(runs_in_each_world(compilation(source).program, host, state=host / "plain.db"))
        kinds.update(kind for kind, _ in influences(runs))
    assert kinds == {"chose an argument", "decided a call"}
