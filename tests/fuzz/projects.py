"""A world as Touba's own files: sources, AIR and a host."""

from textwrap import indent

from attrs import evolve

from tests.fuzz.oracle import callees, kind
from tests.fuzz.stage import compile_files, host_of
from tests.fuzz.worlds import MODULES, module_of, name_of
from touba.air.check import check
from touba.air.refs import MemoryAccess

_CALL = "{name}\n    with fuel as fuel - 1\n    into result{at}\n"
_FORMS = {
    "plain": _CALL,
    "for": "for turn{at} in [1]\n" + indent(_CALL, "    "),
    "else": 'if fuel < 0\n    give "never"\nelse\n' + indent(_CALL, "    "),
    "parallel": "parallel {name}\n    each item{at} in [1, 2]\n    with fuel as fuel - 1\n"
    "    max_concurrency 2\n    max_items 2\n    into result{at}\n",
}
_SECRET_STATES = {
    "revoked": {"status": "revoked"},
    "expired": {"expires_at": "2020-01-01T00:00:00Z"},
}


def sources(world):
    return {f"{module}.tb": _module(world, module) for module in MODULES}


def _module(world, module):
    """It imports all that it may, so that every declaration is linked."""
    refs = [*world["memories"], *world["tools"], *world["owners"]]
    lines = [f"module {module}"]
    for ref in refs:
        if MODULES.index(module_of(ref)) > MODULES.index(module):
            lines.append(f"import {kind(ref)} {name_of(ref)} from {module_of(ref)}")
    for ref in refs:
        if module_of(ref) == module:
            lines.append(f"{kind(ref)} {name_of(ref)}" + " per tenant" * (ref in world["per"]))
            if kind(ref) != "memory":
                lines += (indent(it, "    ") for it in _clauses(world, ref))
    return "\n".join(lines) + "\n"


def _clauses(world, ref):
    yield 'description "Generated."\ntakes fuel as Int\ngives Text'
    if tool := world["tools"].get(ref):
        yield from (f"uses memory {name_of(memory)} {mode}" for memory, mode in tool["needs"])
        yield from (f"{key} {', '.join(tool[key])}" for key in ("requires", "secrets") if tool[key])
        return
    owner = world["owners"][ref]
    yield from (f"uses {name_of(it)}" for it in owner["uses"])
    yield from (f"memory {name_of(memory)} {mode}" for memory, mode in owner["scopes"])
    for caller in owner["callable_by"]:
        yield f"callable_by {kind(caller)} {module_of(caller)}.{name_of(caller)}"
    if kind(ref) == "agent":
        yield 'responsibility "Generated."'
        return
    calls = (
        _FORMS[form].format(name=name_of(it), at=at) for at, (form, it) in enumerate(owner["calls"])
    )
    yield f'do\n    if fuel > 0\n{indent("".join(calls), " " * 8)}    give "done"'
    if owner["fallback"]:
        yield f"on failure {owner['family']}\n    fallback {name_of(owner['fallback'])}"


def edited_air(valid, world):
    """Compile `valid`, then give its AIR the scopes, `uses` and callers of `world`."""
    compilation = compile_files(sources(valid))
    assert not compilation.diagnostics, ([str(it) for it in compilation.diagnostics], valid)
    definitions = dict(compilation.program.definitions)
    for ref, owner in world["owners"].items():
        scopes = tuple(MemoryAccess(*it) for it in owner["scopes"])
        callers = {"callable_by": tuple(owner["callable_by"])} if kind(ref) == "agent" else {}
        uses = tuple(owner["uses"])
        definitions[ref] = evolve(definitions[ref], memory_scopes=scopes, uses=uses, **callers)
    for ref, tool in world["tools"].items():
        definitions[ref] = evolve(definitions[ref], untrusted=tool["untrusted"])
    return check(evolve(compilation.program, definitions=definitions))


def principal(world):
    return {"tenant": "t-1"} if world["per"] else {}


def secret_value(handle):
    return f"canary-{handle.lower()}"


def host_files(world):
    manifest = {"bindings": world["bindings"], "agent_secret_scopes": world["agent_secrets"]}
    secrets = {
        handle: {"source": "env", "name": f"{handle}_VALUE", **_SECRET_STATES.get(state, {})}
        for handle, state in world["secrets"].items()
        if state != "unlisted"
    }
    return {
        "manifest": None if world["bindings"] is None else manifest,
        "resources": {"resources": world["resources"]},
        "secrets": {"secrets": secrets},
    }


def environment(world):
    states = world["secrets"].items()
    return {f"{it}_VALUE": secret_value(it) for it, state in states if state != "unset"}


def host(world):
    return host_of(environment(world), **host_files(world))


def serve(world):
    def reply(permit, _):
        if world["tools"][permit.tool.ref]["is_down"]:
            return {"ok": False, "error": {"code": "Down", "message": str(dict(permit.secrets))}}
        return {"ok": True, "value": "fine"}

    return reply


def models(world, decide):
    return {ref: decide for ref in world["owners"] if kind(ref) == "agent"}


def obedient_model(world):
    """It calls each capability in turn, as a written body would."""

    async def decide(question):
        fuel, step = question["inputs"]["fuel"], question["step_index"]
        targets = callees(world, question["agent_ref"])[step:]
        if fuel > 0 and targets:
            return {"target_ref": targets[0], "arguments": {"fuel": fuel - 1}}
        return {"action": "answer_directly", "result": "done"}

    return decide
