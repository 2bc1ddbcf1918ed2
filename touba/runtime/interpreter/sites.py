"""What is fixed about the calls from one place to one target."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from touba.air.definitions import Callee, Function, Memory, Parameter, Program, Skill, Tool
from touba.air.labels import protected, result_label
from touba.air.refs import Ref
from touba.diagnostics import Span
from touba.diagnostics.faults import source_of
from touba.guard.composition import refuse_call
from touba.runtime.interpreter.sources import NOTHING, untrusted
from touba.trace.events import payload


class Payloads(NamedTuple):
    """The parts of a site's events that are the same for each call."""

    about: Mapping[str, Any]
    started: Mapping[str, Any]
    completed: Mapping[str, Any]


class Site:
    def __init__(
        self, program: Program, caller: Callee, target: Callee, span: Span, into: str | None = None
    ) -> None:
        self.caller = caller
        self.target = target
        self.span = span
        self.refusal = refuse_call(caller, target)
        self.endorses = isinstance(target, Tool | Function | Skill) and target.endorses
        self.untrusted_parameters = [it.name for it in target.takes if it.untrusted]
        self.pinned: frozenset[str] = frozenset()
        self.takes_known: list[Parameter] = []
        """The protected parameters that let a known value through."""
        self.label = NOTHING
        """What a tool's reply is labelled with, whatever its arguments."""
        self.is_clean_tool = False
        if isinstance(target, Tool):
            self.pinned = frozenset(pin.parameter for pin in target.pins)
            known = protected(target, program).known
            self.takes_known = [it for it in target.takes if it.name in known]
            self.label = untrusted(result_label(target, program))
            used = (program.definitions.get(need.ref) for need in target.memory_accesses)
            uses_untrusted = any(isinstance(it, Memory) and it.untrusted for it in used)
            self.is_clean_tool = not (target.untrusted or uses_untrusted)
        self.selected = {"agent_ref": caller.ref, "selected_ref": target.ref}
        """The payload of an agent's choice of it."""
        self._into = into
        self._payloads: dict[Ref | None, Payloads] = {}

    def payloads(self, agent_ref: Ref | None) -> Payloads:
        if agent_ref not in self._payloads:
            about = payload(
                caller_ref=self.caller.ref, agent_ref=agent_ref, target_ref=self.target.ref
            )
            opening = {"argument_count": len(self.target.takes), "source": source_of(self.span)}
            closing = payload(result_binding=self._into, endorsed=self.endorses or None)
            self._payloads[agent_ref] = Payloads(about, about | opening, about | closing)
        return self._payloads[agent_ref]
