"""Whole projects that are valid, and the ways to break one.

Every callable takes `fuel` and calls others only while it has some, so cycles end.
"""

from copy import deepcopy

from tests.fuzz import oracle
from tests.fuzz.oracle import kind
from tests.fuzz.stage import backend, binding

MODULES = ("app", "lib", "base")
"""Each may import those after it."""
MAIN = "strategy:app/Main"
MODES = ("read", "write", "append")
HANDLES = ("FUZZ_ALPHA", "FUZZ_BETA", "FUZZ_GAMMA")
FORMS = ("plain", "parallel", "for", "else")


def module_of(ref):
    return ref.split(":")[1].split("/")[0]


def name_of(ref):
    return ref.split("/")[1]


def valid_world(dice):
    def refs(of, least, spare):
        count = least + dice.below(spare + 1)
        return [f"{of}:{dice.pick(MODULES)}/{of.title()}{index}" for index in range(count)]

    memories = ["memory:base/Shared", *refs("memory", 0, 2)]
    tools = ["tool:base/Common", *refs("tool", 1, 2)]
    owners = [MAIN, *refs("skill", 0, 3), *refs("agent", 1, 2), *refs("strategy", 0, 2)]
    world = {"memories": memories, "tools": {it: _tool(dice, it, memories) for it in tools}}
    world["owners"] = {it: _owner(dice, it, tools, owners) for it in owners}
    world["per"] = dice.some(memories, 2)
    _grant_in_source(dice, world)
    _grant_in_host(dice, world)
    return world


def _visible(ref, others):
    return [it for it in others if MODULES.index(module_of(it)) >= MODULES.index(module_of(ref))]


def _accesses(ref, memories):
    return [[memory, mode] for memory in _visible(ref, memories) for mode in MODES]


def _tool(dice, ref, memories):
    needs = [] if dice.one_in(5) else dice.some(_accesses(ref, memories), 2)
    needs = needs or [["memory:base/Shared", dice.pick(MODES)]] * (not dice.one_in(3))
    secrets = dice.some(HANDLES, 2) * dice.below(2)
    requires = sorted({f"memory_{mode}" for _, mode in needs}) + ["secret_read"] * bool(secrets)
    requires += ["network"] * dice.one_in(3)
    tool = {"needs": needs, "secrets": secrets, "requires": requires, "untrusted": False}
    return tool | {"is_down": dice.one_in(12)}


def _owner(dice, ref, tools, owners):
    options = _visible(ref, tools + owners)
    options = [it for it in options if (kind(ref), kind(it)) != ("skill", "agent")]
    targets = dice.some(options, 3) or [dice.pick(options)]
    owner = {"uses": targets, "calls": [], "fallback": None, "scopes": [], "callable_by": []}
    if ref == MAIN:
        agents = [it for it in owners if kind(it) == "agent"]
        targets[:] = dict.fromkeys([*dice.some(agents, 2), *targets, *dice.some(owners, 2)])
    if kind(ref) != "agent":
        owner["calls"] = [[dice.pick(FORMS), it] for it in targets]
        # What is listed and never called demands nothing.
        owner["uses"] = [*targets, *dice.some(options, 1)]
    if kind(ref) == "skill" and dice.below(2):
        # A fallback keeps its fuel, so it must not lead back here.
        later = [it for it in options if kind(it) != "skill" or name_of(it) > name_of(ref)]
        owner["fallback"], owner["family"] = dice.pick(later), dice.pick(["authority", "handler"])
        owner["uses"].append(owner["fallback"])
    owner["uses"] = list(dict.fromkeys(owner["uses"]))
    return owner


def _grant_in_source(dice, world):
    owners = world["owners"]
    for ref, owner in owners.items():
        owner["scopes"] = dice.some(_accesses(ref, world["memories"]), 1)
    for code, ref, *rest in sorted(oracle.compile_errors(world)):
        if code == "OwnerMemoryScopeMissing":
            owners[ref]["scopes"].append(rest)
        else:
            owners[rest[0]]["callable_by"].append(ref)


def _grant_in_host(dice, world):
    world["secrets"] = dict.fromkeys(HANDLES, "set")
    world["agent_secrets"] = {it: list(HANDLES) for it in world["owners"] if kind(it) == "agent"}
    world["resources"], world["bindings"] = {}, {}
    for ref in world["memories"]:
        secrets = dice.some(HANDLES, 2)
        world["resources"][ref] = backend(
            *MODES,
            active=True,
            secrets=secrets,
            required_secrets=dice.some(secrets, 1),
            config={"table": name_of(ref)},
        )
    for ref, tool in world["tools"].items():
        spare = dice.some(_accesses(MAIN, world["memories"]), 1)
        world["bindings"][ref] = binding(
            tool["needs"] + [it for it in spare if it not in tool["needs"]],
            grants=sorted({*tool["requires"], "secret_read", f"memory_{dice.pick(MODES)}"}),
            secrets=sorted({*tool["secrets"], *dice.some(HANDLES, 2)}),
            sandbox={"required": dice.one_in(4)},
        )


def _remove_one(section, key=None):
    def remove(dice, world):
        holders = [it[key] if key else it for it in (world[section] or {}).values()]
        if places := [(items, at) for items in holders for at in range(len(items))]:
            items, at = dice.pick(places)
            del items[at]

    return remove


def _unbind(section):
    def unbind(dice, world):
        if world[section]:
            del world[section][dice.pick(world[section])]

    return unbind


def _overwrite(section, **changes):
    def overwrite(dice, world):
        if world[section]:
            dice.pick(world[section].values()).update(changes)

    return overwrite


def _spoil_secret(state):
    return lambda dice, world: world["secrets"].update({dice.pick(HANDLES): state})


def _change_mode(dice, world):
    """No mode implies another."""
    scopes = dice.pick(world["owners"].values())["scopes"]
    if scopes and (other := [scopes[-1][0], dice.pick(MODES)]) not in scopes:
        scopes[-1] = other


def _remove_uses(dice, world):
    routines = [it for it in world["owners"].values() if it["calls"] and it["uses"]]
    if routines:
        uses = dice.pick(routines)["uses"]
        uses.remove(dice.pick(uses))


def _make_a_writer_untrusted(dice, world):
    """It is always refused, so no run meets its label. test_labels.py follows those."""
    tools = world["tools"].values()
    if writers := [it for it in tools if any(mode != "read" for _, mode in it["needs"])]:
        dice.pick(writers)["untrusted"] = True


_PYTHON = {"kind": "python", "function": "never:called"}
_MCP = {"kind": "mcp", "command": "never-started", "tool": "any"}
BREAKAGES = {
    "scope": _remove_one("owners", "scopes"),
    "mode": _change_mode,
    "caller": _remove_one("owners", "callable_by"),
    "uses": _remove_uses,
    "manifest": lambda dice, world: world.update(bindings=None),
    "binding": _unbind("bindings"),
    "grant": _remove_one("bindings", "grants"),
    "memory grant": _remove_one("bindings", "memories"),
    "secret grant": _remove_one("bindings", "secrets"),
    "draft": _overwrite("bindings", effect_contract=None),
    "sandbox": _overwrite("bindings", sandbox={"required": True}, handler=_PYTHON),
    "mcp": _overwrite("bindings", handler=_MCP),
    "untrusted": _make_a_writer_untrusted,
    "signer rule": _overwrite("bindings", approval_policy={"exclude_signers": "authors"}),
    "agent secret": _remove_one("agent_secrets"),
    "resource": _unbind("resources"),
    "inactive": _overwrite("resources", active=False),
    "resource grant": _remove_one("resources", "grants"),
    **{state: _spoil_secret(state) for state in oracle.SECRET_CODES},
}
_WEIGHTED = [*BREAKAGES, *["scope", "scope", "grant", "grant", "caller", "agent secret"]]


def broken(dice, world, times=1, *, removals_only=False):
    world = deepcopy(world)
    names = [it for it in _WEIGHTED if it not in ("mode", "mcp") or not removals_only]
    for _ in range(times):
        BREAKAGES[dice.pick(names)](dice, world)
    return world


def valid_and_broken(dice):
    """Mostly one thing is broken. Several show the order of the rules."""
    world = valid_world(dice)
    return world, broken(dice, world, dice.pick([1, 1, 1, 2, 4, 0]))
