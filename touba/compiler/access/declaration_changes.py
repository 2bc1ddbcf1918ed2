"""What the declarations of a new version promise less firmly than those of the old."""

import math
from collections.abc import Iterable, Iterator

import attrs

from touba.air.definitions import (
    Agent,
    Callee,
    Constraints,
    Definition,
    Enum,
    Memory,
    Program,
    Record,
    Routine,
    Tool,
    Trigger,
)
from touba.air.labels import has_labels, protected, result_label
from touba.air.refs import DeclaredType, Ref, TypeRef, innermost, name_of, type_name
from touba.air.statements import Ask
from touba.air.walk import walk
from touba.compiler.access.call_changes import lasts_no_longer
from touba.compiler.access.calls import gate_of
from touba.compiler.access.changes import Change, Kind
from touba.compiler.access.notation import condition_text
from touba.compiler.access.symbols import Symbol
from touba.compiler.access.versions import WalkedProgram
from touba.compiler.graphs import closure
from touba.compiler.labels import routes

Losses = Iterator[tuple[Kind, str]]


def declaration_changes(old: WalkedProgram, new: WalkedProgram) -> Iterator[Change]:
    comparison = _Comparison(old, new)
    for ref in new.program.definitions:
        yield from (Change(kind, ref, detail=detail) for kind, detail in comparison.losses(ref))
    for name, limit in attrs.asdict(old.program.limits).items():
        if not lasts_no_longer(getattr(new.program.limits, name), limit):
            yield Change("limit_loosened", new.program.module, detail=f"{name} was {limit}")


class _Comparison:
    def __init__(self, old: WalkedProgram, new: WalkedProgram) -> None:
        self._old, self._new = old, new
        self._had_labels = has_labels(old.program)
        self._lost_labels = self._had_labels and not has_labels(new.program)
        self._sinks = {it.sink for it in routes(new.program)} if self._had_labels else set()
        self._interfaces = new.interfaces()
        declarations = (new.program.definitions[ref] for ref in self._interfaces)
        callees = (it for it in declarations if isinstance(it, Callee))
        self._sent = _types_in(new.program, (p.type for it in new.tools.values() for p in it.takes))
        self._crossing = _types_in(
            new.program, (t for it in callees for t in (it.gives, *(p.type for p in it.takes)))
        )
        """The types whose values may come from a caller, a model or a handler."""

    def losses(self, ref: Ref) -> Losses:
        was, now = self._old.program.definitions.get(ref), self._new.program.definitions[ref]
        if ref in self._new.endorsers:
            if ref not in self._old.endorsers:
                yield "endorsement_changed", "endorses is new"
            elif self._old.behaviours[ref] != self._new.behaviours[ref]:
                yield "endorsement_changed", "it checks or gives something else"
        if self._lost_labels and _asks(was) and _asks(now):
            yield "untrusted_lost", "nothing is declared untrusted now, so nor is its ask"
        if isinstance(was, Callee) and isinstance(now, Callee):
            yield from self._parameters(was, now)
        match was, now:
            case Tool(), Tool():
                yield from self._approval(was, now)
                yield from self._protection(was, now)
                yield from self._tool(was, now)
            case Memory(), Memory():
                if was.per and was.per != now.per:
                    yield "partition_lost", f"it was per {was.per}"
                if was.untrusted and not now.untrusted:
                    yield "untrusted_lost", "what is read from it now counts as clean"
            case Agent(), Agent():
                for setback in sorted({*now.continues_after} - {*was.continues_after}):
                    yield "continue_added", f"it goes on after {setback}"
            case Record(), Record():
                yield from _record(was, now)
                yield from self._fields(was, now)
            case Enum(), Enum() if ref in self._crossing:
                before = {*zip(was.members, was.values, strict=True)}
                for member, spelling in zip(now.members, now.values, strict=True):
                    if (member, spelling) not in before:
                        yield "limit_loosened", f"{member} is new, or is spelt in another way"
            case Trigger(), Trigger():
                yield from _trigger(was, now)

    def _parameters(self, was: Callee, now: Callee) -> Losses:
        earlier_name = self._new.symbols.parameter_names(now)
        before = {it.name: it for it in was.takes}
        kept = {*earlier_name.values()}
        lost_a_source = any(it.untrusted and it.name not in kept for it in was.takes)
        for parameter in now.takes:
            old = before.get(earlier_name[parameter.name])
            if not parameter.untrusted and (old.untrusted if old else lost_a_source):
                yield "untrusted_lost", f"{parameter.name} now counts as clean"
            if old and old.type != parameter.type and now.ref in self._new.leads_on:
                yield "limit_loosened", f"{parameter.name} was {type_name(old.type)}"
            if not old and isinstance(now, Tool) and parameter.name not in _pinned(now):
                yield "capability_gained", f"it takes {parameter.name}"
        if was.gives and was.gives != now.gives and now.ref in self._interfaces:
            yield "limit_loosened", f"it gave {type_name(was.gives)}"

    def _fields(self, was: Record, now: Record) -> Losses:
        before = {it.name: it.default and self._old.symbols.of(it.default, {}) for it in was.fields}
        for field in now.fields:
            default = field.default and self._new.symbols.of(field.default, {})
            is_changed = default and default != before.get(field.name, default)
            if field.name not in before and now.ref in self._sent:
                yield "capability_gained", f"a tool is now sent {field.name}"
            elif is_changed and now.ref in self._crossing:
                yield "limit_loosened", f"{field.name} has another default"

    def _approval(self, was: Tool, now: Tool) -> Losses:
        if was.approval and not now.approval:
            yield "approval_lost", "its own human.approve"
        elif was.approval and now.approval:
            for rule in sorted(gate_of(was.approval) - gate_of(now.approval)):
                option, _, value = rule.partition(" ")
                yield "approval_weakened", f'it had {option} "{value}"'
            if not lasts_no_longer(now.approval.timeout_ms, was.approval.timeout_ms):
                yield "approval_weakened", f"it expired after {was.approval.timeout_ms} ms"
        elif now.approval and now.ref in self._sinks:
            yield "protection_lost", "a person can now let through untrusted data that was refused"
        if now.approval_when and _when(now, self._new) != _when(was, self._old):
            before = condition_text(was, self._old.program) or (
                "always" if was.approval else "never"
            )
            yield (
                "condition_changed",
                f"it asks {condition_text(now, self._new.program)}, not {before}",
            )

    def _protection(self, was: Tool, now: Tool) -> Losses:
        if not (was.protects or self._had_labels):
            return  # A clean memory's own protection means nothing in a program with no labels.
        before, after = protected(was, self._old.program), protected(now, self._new.program)
        earlier_name, pinned = self._new.symbols.parameter_names(now), _pinned(now)
        old_names = {it.name for it in was.takes}
        for name, old in earlier_name.items():
            was_covered = old in before.parameters or (before.parameters and old not in old_names)
            if name in after.known and old not in before.known:
                yield "protection_lost", f"{name} now takes a known value"
            elif was_covered and name not in after.parameters and name not in pinned:
                yield "protection_lost", f"{name} may now be untrusted"
        if before.decision and not after.decision:
            yield "protection_lost", "untrusted data may now decide to call it"

    def _tool(self, was: Tool, now: Tool) -> Losses:
        if result_label(was, self._old.program) and not result_label(now, self._new.program):
            yield "untrusted_lost", "its result now counts as clean"
        earlier_name = self._new.symbols.parameter_names(now)
        pins = {(earlier_name.get(it.parameter), it.key) for it in now.pins}
        for pin in was.pins:
            if (pin.parameter, pin.key) not in pins:
                yield "pin_lost", f"{pin.parameter} was pinned to {pin.key}"
        for name in sorted({*now.requires, *now.secrets} - {*was.requires, *was.secrets}):
            yield "capability_gained", f"it requires {name}"
        for need in now.memory_accesses:
            if need not in was.memory_accesses:
                yield "capability_gained", f"it uses memory {name_of(need.ref)} {need.access}"


def _asks(definition: Definition | None) -> bool:
    return isinstance(definition, Routine) and Ask in map(type, walk(definition.body))


def _pinned(tool: Tool) -> set[str]:
    return {it.parameter for it in tool.pins}


def _types_in(program: Program, types: Iterable[TypeRef | None]) -> set[Ref]:
    """The records and enums that their values may hold, at any depth."""

    def declared(types: Iterable[TypeRef | None]) -> list[Ref]:
        return [it.ref for t in types if t and isinstance(it := innermost(t), DeclaredType)]

    records = (it for it in program.definitions.values() if isinstance(it, Record))
    return closure(declared(types), {it.ref: declared(f.type for f in it.fields) for it in records})


def _when(tool: Tool, version: WalkedProgram) -> Symbol | None:
    symbols, when = version.symbols, tool.approval_when
    return symbols.of(when, symbols.parameters(tool)) if when else None


def _record(was: Record, now: Record) -> Losses:
    """A value past a constraint fails the run, so a constraint is a threshold like any other."""
    before = {it.name: it for it in was.fields}
    for field in now.fields:
        if (old := before.get(field.name)) is None:
            continue
        a, b = old.constraints or Constraints(), field.constraints or Constraints()
        lower = ((a.min, b.min), (a.min_length, b.min_length))
        upper = ((a.max, b.max), (a.max_length, b.max_length))
        if (
            old.type != field.type
            or (a.digits and not b.digits)
            or any(x is not None and (-math.inf if y is None else y) < x for x, y in lower)
            or any(x is not None and (math.inf if y is None else y) > x for x, y in upper)
        ):
            yield "limit_loosened", f"{field.name} may hold values that it could not"


def _trigger(was: Trigger, now: Trigger) -> Losses:
    if was.event != now.event:
        yield "trigger_changed", "another event starts it"
    if {*was.principal} != {*now.principal}:
        yield "trigger_changed", "it names its principal in another way"
    for name in ("max_runs_per_day", "timeout_ms"):
        if getattr(now, name) > getattr(was, name):
            yield "limit_loosened", f"{name} was {getattr(was, name)}"
