"""What a run is asked to do, checked before it starts."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, Literal

from attrs import Factory, frozen

from touba.air.definitions import Agent, Callee, Function, Program, Skill, Strategy
from touba.air.optionals import object_from_model
from touba.air.principals import Principal, declared_keys, needed_keys
from touba.air.refs import Ref, kind_of, module_of, name_of, type_name
from touba.air.values import Mismatch, TooLarge, Validators, weigh
from touba.diagnostics import ToubaError, did_you_mean
from touba.dispatch.limits import Limits

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")
_KEY = re.compile(r"[a-z_][A-Za-z0-9_]{0,31}")
_PRINCIPAL_VALUE = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,256}")
_NO_LIMITS = Limits()


@frozen
class GivenDecision:
    target_ref: Ref
    arguments: Any = None


@frozen
class Triggered:
    """The event that started a run."""

    ref: Ref
    event_id: str
    source_kind: Literal["schedule", "request"]
    payload_sha256: str
    max_runs_per_day: int
    timeout_ms: int


@frozen
class RunRequest:
    """Stored with a durable run, so a field is never renamed and a new one has a default."""

    run_id: str
    entry_ref: Ref
    inputs: dict[str, Any]
    limits: Limits = Factory(Limits)
    initiator: str | None = None
    decisions: dict[Ref, GivenDecision] = Factory(dict)
    principal: Principal = Factory(dict)
    trigger: Triggered | None = None


def new_run_id() -> str:
    return f"run-{os.urandom(8).hex()}"


class Requests:
    """Checks what a caller asks of one program. A fault is a ToubaError."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._validators = Validators(program)
        self._keys = declared_keys(program)
        self._entries: dict[str | None, Callee] = {}
        self._needed_keys: dict[Ref, dict[str, Ref]] = {}

    def run(
        self,
        *,
        entry: str | None = None,
        inputs: Any = None,
        limits: Limits | None = None,
        run_id: str | None = None,
        initiator: str | None = None,
        decisions: Any = None,
        principal: Any = None,
    ) -> RunRequest:
        program = self._program
        if entry not in self._entries:
            found = _default_entry(program) if entry is None else _named_entry(program, entry)
            self._entries[entry] = found
        callee = self._entries[entry]
        check = self._validators.for_callee(callee)
        # The guard refuses an agent as an entry, and says why.
        values = {} if isinstance(callee, Agent) else self._inputs(callee, check, inputs)
        return RunRequest(
            _run_id(run_id),
            callee.ref,
            values,
            limits or _NO_LIMITS,
            _initiator(initiator),
            _given_decisions(program, decisions) if decisions is not None else {},
            self._principal(callee, principal),
        )

    def session(
        self,
        agent: str,
        *,
        inputs: Any = None,
        limits: Limits | None = None,
        run_id: str | None = None,
        initiator: str | None = None,
        principal: Any = None,
    ) -> RunRequest:
        """Any of the agent's inputs may be left out. They have a model's form."""
        callee = _named(self._program, agent, (Agent,), "agent")
        takes = [it for it in callee.takes if not isinstance(inputs, Mapping) or it.name in inputs]
        if isinstance(inputs, Mapping):
            with suppress(TooLarge):  # The check below says so.
                weigh(inputs := dict(inputs))
                inputs = object_from_model(
                    self._program, inputs, {it.name: it.type for it in takes}
                )
        check = self._validators.for_parameters(takes)
        values = {} if inputs is None else self._inputs(callee, check, inputs)
        return RunRequest(
            _run_id(run_id),
            callee.ref,
            values,
            limits or _NO_LIMITS,
            _initiator(initiator),
            principal=self._principal(callee, principal),
        )

    def _inputs(
        self, entry: Callee, check: Callable[[Any], dict[str, Any]], inputs: Any
    ) -> dict[str, Any]:
        inputs = dict(inputs) if isinstance(inputs, Mapping) else {} if inputs is None else inputs
        try:
            weigh(inputs)
            return check(inputs)
        except (Mismatch, TooLarge) as problem:
            listed = ", ".join(f"{it.name} as {type_name(it.type)}" for it in entry.takes)
            how = "" if inputs else ", with `--inputs-json` or `inputs=`"
            raise ToubaError(
                "EntryInputSchemaInvalid",
                f"the inputs do not fit {name_of(entry.ref)}: {problem}",
                help=f"Pass a JSON object of what it takes{how}: {listed or 'nothing'}.",
            ) from None

    def _principal(self, entry: Callee, principal: Any) -> Principal:
        given = {} if principal is None else checked_principal(principal, self._keys)
        if self._keys and entry.ref not in self._needed_keys:
            self._needed_keys[entry.ref] = needed_keys(entry, self._program)
        for key, tool_ref in self._needed_keys.get(entry.ref, {}).items():
            if key not in given:
                message = (
                    f"{name_of(entry.ref)} can reach tool {name_of(tool_ref)}, "
                    f"which needs to know which {key} the run is for"
                )
                help = f'Pass `--for {key}=ID`, or `principal={{"{key}": ID}}` in Python.'
                raise ToubaError("PrincipalMissing", message, help=help)
        return given


def run_request(program: Program, **asked: Any) -> RunRequest:
    """For a single run. Whoever starts many keeps a `Requests`."""
    return Requests(program).run(**asked)


def checked_principal(principal: Any, keys: Collection[str]) -> Principal:
    """`keys` are those that the program declares."""
    if not isinstance(principal, Mapping):
        help = 'Pass a mapping, such as {"customer": "c-1"}.'
        raise ToubaError("PrincipalInvalid", "the principal is not a mapping", help=help)
    for key, value in principal.items():
        if key not in keys:
            listed = (
                f"It has: {', '.join(sorted(keys)) or 'none, since it has no `per` or `pins`'}."
            )
            named = f" `{key}`" if isinstance(key, str) and _KEY.fullmatch(key) else " like that"
            help = did_you_mean(str(key), keys) or listed
            raise ToubaError("PrincipalInvalid", f"the program has no key{named}", help=help)
        if not (isinstance(value, str) and _PRINCIPAL_VALUE.fullmatch(value) and value.strip()):
            help = "Use 1 to 256 characters, with no control character and not only spaces."
            raise ToubaError("PrincipalInvalid", f"the principal's {key} is not valid", help=help)
    return {key: str.__str__(principal[key]) for key in sorted(principal)}


def _run_id(run_id: str | None) -> str:
    if run_id is not None and not _RUN_ID.fullmatch(run_id):
        help = "Use up to 128 letters, digits and `._:-`, starting with a letter or digit."
        raise ToubaError("ArgumentsInvalid", "the run id is not valid", help=help)
    return run_id or new_run_id()


def _initiator(name: str | None) -> str | None:
    if name is not None and not (name.strip() and name.isprintable()):
        raise ToubaError("ArgumentsInvalid", "the initiator's name must be printable text")
    return name and name.strip()


def _default_entry(program: Program) -> Callee:
    module = module_of(program.module)
    own = [it for it in program.definitions.values() if module_of(it.ref) == module]
    for kind in (Strategy, Skill, Function):
        if found := [it for it in own if isinstance(it, kind)]:
            return min(found, key=lambda it: it.span.line)
    message = f"module {module} has no strategy, skill or function to run"
    raise ToubaError("MissingEntry", message, help="Add a strategy.")


def _named_entry(program: Program, entry: str) -> Callee:
    # An agent is found too, so that the guard can refuse it and say why.
    return _named(program, entry, (Strategy, Skill, Function, Agent), "strategy, skill or function")


def _named(program: Program, name: str, kinds: tuple[type[Callee], ...], what: str) -> Callee:
    found = {ref: it for ref, it in program.definitions.items() if isinstance(it, kinds)}
    named = [ref for ref in found if name in (ref, name_of(ref))]
    named = [ref for ref in named if module_of(ref) == module_of(program.module)] or named
    if len(named) == 1:
        return found[named[0]]
    if named:
        help = f"Pass one of: {', '.join(named)}."
        raise ToubaError("MissingEntry", f"several modules declare `{name}`", help=help)
    names = [ref if ":" in name else name_of(ref) for ref in found if kind_of(ref) in what]
    help = did_you_mean(name, names) or f"It has: {', '.join(names[:20]) or 'none'}."
    raise ToubaError("MissingEntry", f"the program has no {what} `{name}`", help=help)


def _given_decisions(program: Program, decisions: Any) -> dict[Ref, GivenDecision]:
    shape = 'Map each agent\'s ref to a ref, or to {"target_ref": ..., "arguments": {...}}.'
    malformed = ToubaError("ArgumentsInvalid", "the agent decisions are malformed", help=shape)
    if not isinstance(decisions, Mapping):
        raise malformed
    agents = [ref for ref in program.definitions if kind_of(ref) == "agent"] if decisions else []
    found = {}
    for ref, given in decisions.items():
        if ref not in agents:
            message = f"a decision is given for `{ref}`, which is no agent of the program"
            help = did_you_mean(str(ref), agents) or shape
            raise ToubaError("UnknownAgentDecisionReference", message, help=help)
        full = {"target_ref": given} if isinstance(given, str) else given
        known = isinstance(full, Mapping) and full.keys() <= {"target_ref", "arguments", "reason"}
        if not known or not isinstance(full.get("target_ref"), str):
            raise malformed
        found[ref] = GivenDecision(full["target_ref"], full.get("arguments"))
    return found
