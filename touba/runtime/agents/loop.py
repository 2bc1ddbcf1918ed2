"""The loop in which a model decides for an agent. Every choice is checked like a written call."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

from attrs import evolve

from touba.air.capabilities import Catalogue
from touba.air.definitions import Agent
from touba.air.refs import name_of
from touba.air.statements import ApprovalPolicy
from touba.diagnostics.faults import Failure, Fault
from touba.dispatch.effects import Action, ModelOutcome, ModelRequest, Observation, Turn
from touba.dispatch.faults import Stopped
from touba.runtime.agents import setbacks
from touba.runtime.agents.choices import agent_result, call_chosen, checked_choice, trace_refusal
from touba.runtime.interpreter import human_input
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.sources import Sources, TrackedValue, labels_in
from touba.runtime.interpreter.typed import within_limits

_OUT_OF_STEPS = "AgentStepLimitExceeded"
_TOO_MUCH_SEEN = "AgentProviderObservationsBudgetExceeded"
_NO_ACTION = Action("malformed")
_MALFORMED = Failure(
    "AgentDecisionProviderSchemaViolation", "the reply must call a capability or give an answer"
)
_ANSWERED_TOO_SOON = Failure(
    _MALFORMED.code, "the answer was not taken, since a call in the same reply was refused"
)


class AgentLoop:
    def __init__(self, frame: Frame, agent: Agent, capabilities: Catalogue) -> None:
        self._frame = frame
        self._agent = agent
        self._journal = frame.branch.journal
        self._capabilities = capabilities
        self._most_steps = frame.run.budget.cap(_OUT_OF_STEPS)
        self._steps = 0
        self._model_calls = count()
        self._turns: list[Turn] = []
        self._observed_bytes = 0
        self._seen: Sources = frame.sources_of(frame.values)
        """What the next model call depends on: the one before it, and the results since."""

    async def run(self) -> TrackedValue:
        self._require_descriptions()
        within_limits(self._frame.values, None)
        while True:
            final = self._steps >= self._most_steps
            reply = await self._ask(final)
            decided = self._seen
            observations: list[Observation] = []
            any_refused = False
            for action in _calls_first(reply.actions):
                if action.kind == "answer" and any_refused:
                    # It may claim that the refused call was made.
                    action = evolve(action, kind="malformed", problem=_ANSWERED_TOO_SOON)
                taken = await self._take(action, decided, final)
                if isinstance(taken, TrackedValue):
                    return taken
                observations.append(taken)
                any_refused = any_refused or taken.refusal is not None
            if final:
                raise self._out_of_steps()
            self._turns.append(Turn(tuple(observations), reply.provider_state))

    def _out_of_steps(self) -> Fault:
        fault = self._frame.run.budget.exceeded(_OUT_OF_STEPS)
        refusals = (it.refusal for turn in self._turns for it in turn.observations if it.refusal)
        if causes := Counter(it.code for it in refusals if it.code != _OUT_OF_STEPS):
            listed = ", ".join(f"{code} ({times})" for code, times in causes.items())
            fault.message += f", after these refused decisions: {listed}"
        return fault

    def _require_descriptions(self) -> None:
        for target in self._capabilities.values():
            if target.description is None:
                name, agent = name_of(target.ref), name_of(self._agent.ref)
                message = f"the model of agent {agent} cannot be told what {name} is for"
                help = f'Add `description "..."` to {name}.'
                code = "AgentCapabilityDescriptionRequired"
                raise Fault(code, message, span=target.span, help=help)

    async def _ask(self, final: bool) -> ModelOutcome:
        attempt, wait = 1, 0.0
        while True:
            position = f"{self._frame.prefix}m{next(self._model_calls)}"
            request = self._charged_request(position, final, attempt, wait)
            is_new = not self._journal.has("model", position)
            outcome = await self._journal.call_model(request)
            self._record(position, outcome, is_new)
            if outcome.failure is None:
                return outcome
            if outcome.retry_in_seconds is not None:
                attempt, wait = attempt + 1, outcome.retry_in_seconds
            elif self._journal.fact("retried", position):
                attempt, wait = 1, 0.0
            else:
                raise Fault.of(outcome.failure, f"model {position}")

    def _charged_request(
        self, position: str, final: bool, attempt: int, wait: float
    ) -> ModelRequest:
        frame, run = self._frame, self._frame.run
        frame.branch.before_effect("model", position)
        run.budget.charge(frame.branch.journal, "model", position)
        return ModelRequest(
            run.request.run_id,
            position,
            self._agent.ref,
            frame.position,
            frame.values,
            self._turns,
            self._steps,
            final,
            attempt,
            wait,
            self._cursor(position),
        )

    def _record(self, position: str, outcome: ModelOutcome, is_new: bool) -> None:
        frame, run = self._frame, self._frame.run
        if is_new:
            run.budget.spent["token"] += outcome.input_tokens + outcome.output_tokens
        frame.branch.reach(outcome.ended_at)
        details = {
            "agent_ref": self._agent.ref,
            "provider": outcome.provider,
            "duration_ms": outcome.duration_ms,
            "input_tokens": outcome.input_tokens,
            "output_tokens": outcome.output_tokens,
        }
        if outcome.model is not None:
            details["model"] = outcome.model
        if outcome.failure:
            details["runtime_error_code"] = outcome.failure.code
        frame.emit("agent_model_called", details, frame.opening(position, [self._seen]))
        labels = labels_in(self._seen) if run.has_labels else ()
        self._seen = frozenset((position, *labels))
        if run.code.has_gate(self._agent.ref):
            frame.pass_gate(self._seen)

    def _cursor(self, position: str) -> int:
        """Branches that share an agent reach it in an order that depends on timing."""
        run, ref = self._frame.run, self._agent.ref
        recorded = self._journal.fact("cursor", position)
        if recorded is None:
            recorded = (ref, run.cursors[ref])
            run.cursors[ref] += 1
            self._journal.note("cursor", position, recorded)
        return int(recorded[1])

    async def _take(
        self, action: Action, decided: Sources, final: bool
    ) -> Observation | TrackedValue:
        """Act on one choice. A bad one is refused and told to the model; it costs a step."""
        frame = self._frame
        has_room = self._steps < self._most_steps
        position = f"{frame.prefix}{self._steps}"
        self._steps += 1
        try:
            if action.kind == "answer":
                return TrackedValue(agent_result(frame, action.value), decided)
            if not has_room:
                raise frame.run.budget.exceeded(_OUT_OF_STEPS)
            if action.kind not in ("call", "review"):
                raise Fault.of(action.problem or _MALFORMED)
            choice = action.kind == "call" and checked_choice(
                frame, self._capabilities, action.target_ref, action.value, decided
            )
        except Fault as refusal:
            trace_refusal(frame, action.target_ref, position, refusal)
            if final and action.kind == "answer":
                raise
            return Observation(action, refusal=Failure(refusal.code, refusal.message))
        control, handlers = frame.control, frame.handlers
        causes: set[str] = set()
        frame.control |= decided
        if frame.run.has_labels and self._agent.continues_after:
            frame.handlers += (causes,)
        try:
            given = await (
                call_chosen(frame, position, *choice)
                if choice
                else self._review(action, position, decided)
            )
        except (Fault, Stopped) as ending:
            heard = self._continue_after(ending, position)
            return self._observed(
                Observation(action, refusal=heard), frozenset((position, *causes))
            )
        finally:
            frame.control, frame.handlers = control, handlers
        return self._observed(Observation(action, given.value), given.sources)

    async def _review(self, action: Action, position: str, decided: Sources) -> TrackedValue:
        context, policy = TrackedValue(action.value, decided), ApprovalPolicy()
        (approval, sources), decision = await human_input.approve(
            self._frame, position, "agent_review", context, policy, self._agent.span
        )
        if decision.decision != "approved":
            raise Stopped.by(decision)
        told = {"approval_ref": approval["request_id"], "decision": "approved"}
        return TrackedValue(told, sources)

    def _continue_after(self, ending: Fault | Stopped, position: str) -> Failure:
        """What the model hears, if the agent has the clause. Otherwise it raises `ending`."""
        clauses = setbacks.setbacks_of(ending)
        if not any(it in self._agent.continues_after for it in clauses):
            if clauses and isinstance(ending, Fault):
                setbacks.advise(ending, self._agent)
            raise ending
        heard = setbacks.as_heard(ending)
        details = {"agent_ref": self._agent.ref, "runtime_error_code": heard.code}
        self._frame.emit("agent_continued", details, {"call_id": position})
        return heard

    def _observed(self, observation: Observation, sources: Sources) -> Observation:
        budget, refusal = self._frame.run.budget, observation.refusal
        shown = [observation.action.value, refusal.message if refusal else observation.value]
        self._observed_bytes += within_limits(shown, None)
        if self._observed_bytes > budget.cap(_TOO_MUCH_SEEN):
            raise budget.exceeded(_TOO_MUCH_SEEN)
        self._seen = self._frame.joined(self._seen | sources)
        if self._frame.handlers:  # An enclosing agent may hear how this one failed.
            self._frame.may_fail_by(labels_in(sources))
        return observation


def _calls_first(actions: Sequence[Action]) -> Sequence[Action]:
    """So that an answer in the same reply drops none of them."""
    if len(actions) > 1:
        return sorted(actions, key=lambda it: it.kind == "answer")
    return actions or (_NO_ACTION,)
