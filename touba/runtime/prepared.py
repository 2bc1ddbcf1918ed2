"""A program made ready to run. Runs share it and do not change it."""

from collections import Counter
from collections.abc import Awaitable
from functools import cached_property

from touba.air import codec
from touba.air.capabilities import Catalogue, catalogue
from touba.air.check import Checked
from touba.air.definitions import Agent, Callee, Routine, Tool
from touba.air.endings import may_end_a_run
from touba.air.evaluate import Evaluator
from touba.air.labels import has_labels
from touba.air.refs import Ref
from touba.air.values import Validators
from touba.dispatch.budget import Budget, GiveWay
from touba.dispatch.dispatcher import Dispatcher
from touba.dispatch.journal import Journal
from touba.dispatch.limits import lowest
from touba.dispatch.questions import Questions
from touba.runtime.agents.invocation import run_agent
from touba.runtime.interpreter.frames import Body, Frame, Run
from touba.runtime.interpreter.known import KnownValues, leaves
from touba.runtime.interpreter.sites import Site
from touba.runtime.interpreter.sources import TrackedValue
from touba.runtime.interpreter.statements import prepare_body
from touba.runtime.requests import RunRequest


class PreparedProgram:
    def __init__(self, checked: Checked) -> None:
        self.checked = checked
        self.program = checked.program
        self.air_digest = codec.digest(checked.program)
        self.validators = Validators(checked.program)
        self.has_labels = has_labels(checked.program)
        self._bodies: dict[tuple[Ref, int | None], Body] = {}
        self._sites: dict[tuple[Ref, Ref], Site] = {}
        self._catalogues: dict[Ref, Catalogue] = {}

    def body(self, routine: Routine, max_loop_iterations: int | None) -> Body:
        key = (routine.ref, max_loop_iterations)
        if key not in self._bodies:
            evaluator = Evaluator(self.checked, max_loop_iterations)
            self._bodies[key] = prepare_body(routine, self, evaluator, max_loop_iterations)
        return self._bodies[key]

    def site(self, caller: Callee, target: Callee) -> Site:
        """For a call that no statement makes: an agent's choice."""
        key = (caller.ref, target.ref)
        if key not in self._sites:
            self._sites[key] = Site(self.program, caller, target, caller.span)
        return self._sites[key]

    def catalogue(self, agent: Agent) -> Catalogue:
        if agent.ref not in self._catalogues:
            self._catalogues[agent.ref] = catalogue(self.program, agent)
        return self._catalogues[agent.ref]

    def has_gate(self, ref: Ref) -> bool:
        return ref in self._gated

    def run_agent(self, frame: Frame, caller: Frame) -> Awaitable[TrackedValue]:
        return run_agent(frame, caller)

    def begin(
        self, request: RunRequest, journal: Journal, elapsed_ms: float, give_way: GiveWay | None
    ) -> Run:
        """The state of one start of a run, with all that earlier starts spent."""
        budget = Budget(lowest(request.limits, self.program.limits), journal, elapsed_ms, give_way)
        questions = Questions(self.air_digest, request.run_id, request.initiator)
        dispatcher = Dispatcher(budget, questions, journal.stored("rejected"))
        cursors = Counter([agent_ref for agent_ref, _ in journal.stored("cursor")])
        return Run(self, request, dispatcher, budget, cursors, self.has_labels)

    def known_at_start(self, request: RunRequest, entry: Callee) -> KnownValues | None:
        if not self._has_known:
            return None
        known = KnownValues()
        known.add(request.principal.values())
        for it in entry.takes:
            if not it.untrusted and it.name in request.inputs:
                known.add(leaves(self.program, request.inputs[it.name], it.type))
        return known

    def trace_header(self, request: RunRequest) -> dict[str, str]:
        return {
            "run_id": request.run_id,
            "air_schema_version": codec.SCHEMA_VERSION,
            "air_digest": self.air_digest,
            "module_ref": self.program.module,
            "entry_ref": request.trigger.ref if request.trigger else request.entry_ref,
        }

    @cached_property
    def _gated(self) -> set[Ref]:
        return may_end_a_run(self.program)

    @cached_property
    def _has_known(self) -> bool:
        tools = (it for it in self.program.definitions.values() if isinstance(it, Tool))
        return self.has_labels and any(it.known for tool in tools for it in tool.protects)
