"""One governed call, from its budget to its checked reply. It needs no interpreter."""

from collections.abc import Iterable, Mapping
from typing import Any

from touba.air.refs import Ref
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault
from touba.dispatch.branch import Branch
from touba.dispatch.budget import Budget
from touba.dispatch.effects import ToolOutcome
from touba.dispatch.entries import tool_key
from touba.dispatch.faults import Halted, Stopped
from touba.dispatch.questions import Ask, Questions
from touba.guard.calls import ToolCall
from touba.trace.events import payload


class Dispatcher:
    """Serves one start of a run, or one opening of a session.

    It charges the budget, keeps the journal and asks people. The journal's `Effects` do the rest
    (guard, locks, handler, reply check), in this process or in a Temporal activity.
    """

    def __init__(self, budget: Budget, questions: Questions, rejected: Iterable[Ref] = ()) -> None:
        self.budget = budget
        self.questions = questions
        self.rejected = set(rejected)
        """The tools of which a person has rejected a call."""
        self.in_session = False
        self.writes_in_doubt: set[str] = set()
        """By position. A run ends at the first, so only a session goes on beside one."""

    async def call(
        self, branch: Branch, call: ToolCall, span: Span, opening: Mapping[str, Any]
    ) -> Any:
        """The tool's value. Raises Fault, or Paused or Stopped if it needs an approval."""
        journal, budget, position = branch.journal, self.budget, call.position
        branch.before_effect("tool", position)
        budget.charge(journal, "tool", position)
        if call.tool_ref in self.rejected:
            call = call._replace(was_rejected=True)
        if self.in_session:
            call = call._replace(in_session=True, writes_in_doubt=self.writes_in_doubt)

        def must_not_dispatch() -> bool:
            return branch.is_halted() or budget.is_out_of_time()

        round = 0
        while True:
            try:
                outcome = await journal.call_tool(call, round, must_not_dispatch)
            except Halted:
                if not branch.is_halted():
                    raise budget.exceeded("RunTimeBudgetExceeded") from None
                raise
            branch.reach(outcome.ended_at)
            if outcome.failure and outcome.failure.written == "unknown":
                self.writes_in_doubt.add(position)
            elif self.writes_in_doubt and outcome.approval_subject is None:
                self.writes_in_doubt.discard(position)
            if outcome.failure:
                raise Fault.of(outcome.failure, tool_key(position, round))
            if outcome.approval_subject is None:
                return outcome.value
            # A second round happens only if the policy changed while the run was paused.
            round += 1
            ask = _ask_about(call, round, outcome, span, opening)
            call = await self._approved(
                branch, call._replace(approved=outcome.approval_subject), ask
            )
            if not journal.has("intent", position):
                branch.before_effect("retry", f"{position}!{round}")

    async def _approved(self, branch: Branch, call: ToolCall, ask: Ask) -> ToolCall:
        request, decision = await self.questions.ask(branch, ask)
        if decision.decision == "rejected" and call.tool_ref not in self.rejected:
            self.rejected.add(call.tool_ref)
            branch.journal.note("rejected", call.position, call.tool_ref)
        if decision.decision != "approved":
            raise Stopped.by(decision)
        details = payload(
            tool_ref=call.tool_ref, request_id=request.request_id, subject_ref=decision.subject_ref
        )
        own = {"call_id": call.position, "fed_by": [ask.position]}
        branch.emit("tool_approval_authorized", details, own)
        return call._replace(approval=self.questions.for_guard(request, decision))


def _ask_about(
    call: ToolCall, round: int, needed: ToolOutcome, span: Span, opening: Mapping[str, Any]
) -> Ask:
    return Ask(
        f"{call.position}?{round}",
        "tool_approval",
        call.arguments,
        needed.approval_policies,
        call.caller_ref,
        call.agent_ref,
        span,
        opening,
        call.tool_ref,
        needed.approval_flow,
    )
