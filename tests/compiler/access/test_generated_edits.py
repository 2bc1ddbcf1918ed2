"""If an edit lets some run make a call after fewer or weaker approvals, the comparison objects.

Programs are nested lists. They are run here by an interpreter of their own, which shares
nothing with the comparison, and are written out as source only for it.
"""

import copy
from collections import Counter
from contextlib import suppress
from random import Random

from hypothesis import given

from tests.air.programs import RANDOMS, compiled
from tests.fuzz.profile import cases
from touba.compiler.access import compare, report

ROUTINES = ["Main", "Outer", "Inner"]
TOOLS = ["Pay", "Ship"]
NUMBERS = [0, 1, 2, 3]
VALUES = ["n", "n", "Limit", "bound", *NUMBERS]
ROLES = [None, "lead", "owner"]


class Ended(Exception):
    pass


class Gave(Exception):
    pass


def statement(random, callees, depth):
    kinds = ["call"] * 3 + ["approve"] * 2 + ["if", "if", "if", "for"] * (depth < 2)
    match random.choice(kinds):
        case "call":
            return ["call", random.choice(callees), random.choice(VALUES)]
        case "approve":
            rejected = [*block(random, callees, 2, most=1), ["give"]]
            return ["approve", random.choice(ROLES), random.choice([[], [], rejected])]
        case "for":
            return ["for", random.choice([1, 2]), block(random, callees, depth + 1)]
    ending = random.choice([[], [], [["stop"]], [["give"]]])
    ways = block(random, callees, depth + 1) + ending, block(random, callees, depth + 1, most=1)
    return ["if", random.choice(VALUES), random.choice(VALUES), *ways]


def block(random, callees, depth, most=2):
    return [statement(random, callees, depth) for _ in range(random.randint(0, most))]


def callees_of(name):
    return TOOLS + ROUTINES[ROUTINES.index(name) + 1 :]


def own_approval(random):
    return random.choice([None, (random.choice(ROLES), random.choice([None, "Limit", 1, 2]))])


def generate(random):
    return {
        "Limit": random.choice(NUMBERS),
        "bound": random.choice(NUMBERS),
        **{name: own_approval(random) for name in TOOLS},
        **{name: [*block(random, callees_of(name), 0), ["call", "Pay", "n"]] for name in ROUTINES},
    }


def blocks_in(body):
    yield body
    for it in body:
        for part in it:
            if isinstance(part, list) and (part or it[0] != "approve"):
                yield from blocks_in(part)


def edit(random, program):
    program = copy.deepcopy(program)
    name = random.choice([*program, *ROUTINES * 3])
    if name not in ROUTINES:
        program[name] = own_approval(random) if name in TOOLS else random.choice(NUMBERS)
        return program
    body, other = (random.choice([*blocks_in(program[name])]) for _ in "ab")
    movable = [index for index, it in enumerate(body) if len(it) > 1]
    if not movable or random.random() < 0.2:
        body.insert(0, statement(random, callees_of(name), 1))
        return program
    chosen = body[at := random.choice(movable)]
    match random.choice(["delete", "move", "copy", "unwrap", "change", "change"]), chosen[0]:
        case "delete", _:
            del body[at]
        case "move", _:
            other.insert(0, body.pop(at)) if other not in blocks_in([chosen]) else None
        case "copy", _:
            other.insert(0, copy.deepcopy(chosen))
        case "unwrap", "if" | "for":
            body[at : at + 1] = [it for it in chosen[-2 + (chosen[0] == "for")] if len(it) > 1]
        case _, "call":
            chosen[1:] = random.choice([chosen[1], *callees_of(name)]), random.choice(VALUES)
        case _, "approve":
            chosen[1:] = random.choice(ROLES), random.choice([chosen[2], [], [["give"]]])
        case _, "if":
            chosen[random.choice([1, 2])] = random.choice(VALUES)
        case _, "for":
            chosen[1] = 3 - chosen[1]
    return program


def run(program, entry, n, approvals_granted):
    """Each call, with its argument and the roles of the approvals that were granted before it."""
    calls, granted = [], []

    def value(it, n):
        return n if it == "n" else program.get(it, it)

    def ask(role):
        is_granted = len(granted) < approvals_granted
        granted.extend([role] * is_granted)
        return is_granted

    def call(name, n):
        if name in ROUTINES:
            with suppress(Gave):
                return execute(program[name], n)
            return None
        role, when = program[name] or (None, 99)
        if (when is None or n > value(when, n)) and not ask(role):
            raise Ended
        return calls.append((name, n, Counter(granted)))

    def execute(body, n):
        for kind, *parts in body:
            if kind == "call":
                call(parts[0], value(parts[1], n))
            elif kind == "approve" and not ask(parts[0]):
                execute(parts[1] or [["stop"]], n)
            elif kind == "if":
                execute(parts[2] if value(parts[0], n) > value(parts[1], n) else parts[3], n)
            elif kind == "for":
                for _ in range(parts[0]):
                    execute(parts[1], n)
            elif kind in ("stop", "give"):
                raise Ended if kind == "stop" else Gave

    with suppress(Ended):
        call(entry, n)
    return calls


def is_as_strong(new, old):
    return new.total() >= old.total() and all(new[role] >= old[role] for role in ROLES[1:])


def is_weakened(old, new):
    for entry in ROUTINES:
        for n in range(5):
            earlier = [it for granted in (0, 1, 2, 99) for it in run(old, entry, n, granted)]
            for granted in (0, 1, 2, 99):
                for tool, argument, roles in run(new, entry, n, granted):
                    before = [it for it in earlier if it[:2] == (tool, argument)]
                    before = before or [it for it in earlier if it[0] == tool]
                    if not any(is_as_strong(roles, it[2]) for it in before):
                        return True
    return False


def source(program, prefix="v"):
    names = (f"{prefix}{number}" for number in range(10_000))

    def written(it):
        return f"{prefix}bound" if it == "bound" else it

    def lines(body):
        for kind, *parts in body:
            if kind == "call":
                yield from (parts[0], f" with n as {written(parts[1])}", f" into {next(names)}")
            elif kind == "approve":
                yield from ("human.approve", ' with context as "Go on?"', f" into {next(names)}")
                yield from [f' with role as "{parts[0]}"'] * bool(parts[0])
                yield from (f" {it}" for it in parts[1] and nested("on rejected", parts[1]))
            elif kind == "if":
                yield from nested(f"if {written(parts[0])} > {written(parts[1])}", parts[2])
                yield from nested("else", parts[3])
            elif kind == "for":
                yield from nested(f"for {next(names)} in {list(range(parts[0]))}", parts[1])
            else:
                yield "stop" if kind == "stop" else "give 0"

    def nested(header, body):
        return [header, *(f" {it}" for it in [*lines(body)] or ["show", ' with message as "."'])]

    text = [f"define Limit as Int = {program['Limit']}"]
    text += ["function Bound", " gives Int", " do", f"  give {program['bound']}"]
    for name in TOOLS:
        role, when = program[name] or (None, None)
        text += [f"tool {name}", " takes n as Int", " gives Int"]
        text += [" human.approve"] * bool(program[name])
        text += [f"  when n > {when}"] * bool(when) + [f'  with role as "{role}"'] * bool(role)
    for name in ROUTINES:
        text += [f"skill {name}", " takes n as Int", " gives Int"]
        text += [f" uses {it}" for it in callees_of(name)]
        text += [" do", "  Bound", f"   into {prefix}bound"]
        text += [f"  {it}" for it in lines([*program[name], ["give"]])]
    return "\n".join(text) + "\n"


def objects(old, new):
    return any(it.widens for it in compare(old, report(compiled(new))))


@cases(25)
@given(RANDOMS)
def test_no_weakening_passes_and_renamed_locals_do(random):
    program = generate(random)
    old = report(compiled(source(program)))
    assert not objects(old, "# Only the names differ.\n" + source(program, prefix="w"))
    for edited in (edit(random, program) for _ in range(5)):
        if is_weakened(program, edited):
            assert objects(old, source(edited)), source(program) + "\nbecame\n" + source(edited)


def test_the_edits_both_weaken_and_do_not():
    programs = [(generate(random := Random(seed)), random) for seed in range(60)]
    weakened = sum(is_weakened(it, edit(random, it)) for it, random in programs)
    assert 10 < weakened < 50
