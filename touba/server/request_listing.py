"""A request as one person sees it in a list: why it waits, and what became of it."""

import time
from contextlib import suppress
from typing import Any

from touba.air.check import Checked
from touba.air.definitions import Tool
from touba.diagnostics import ToubaError
from touba.dispatch.effects import PersonRequest
from touba.guard.decisions import Decision, objection
from touba.runs.records import FINISHED, RunQuestion
from touba.runtime.outcome import RunOutcome, pending_json
from touba.server.people import Person
from touba.server.reasons import Reasons
from touba.server.runner import Runner
from touba.trace.events import iso_time, payload

MOST_DECIDED = 50
_CALL_ENDINGS = {"call_completed": "completed", "failure_detected": "failed"}


class RequestListing:
    def __init__(self, checked: Checked, runner: Runner) -> None:
        self._program = checked.program
        self._reasons = Reasons(checked)
        self._runner = runner
        self._calls: dict[str, str | None] = {}
        """By request, how the call ended. Each open inbox asks every few seconds."""

    async def item(self, asked: RunQuestion, person: Person) -> dict[str, Any]:
        run, request, decision = asked.run, asked.question.request, asked.question.decision
        tool = self._program.definitions.get(request.tool_ref or "")
        is_tool = isinstance(tool, Tool)
        return pending_json(request) | payload(
            run_id=run.run_id,
            run_status=run.state,
            principal=run.principal,
            initiator=run.initiator,
            created_at=iso_time(request.created_at),
            description=tool.description if isinstance(tool, Tool) else None,
            reasons=self._reasons.of(tool, request.context) if isinstance(tool, Tool) else [],
            objection=None if decision else await self._objection(run.run_id, request, person),
            decided=decision and decided_json(decision),
            comment=decision and decision.text,
            call=await self._call(asked) if is_tool and decision else None,
        )

    async def _objection(self, run_id: str, request: PersonRequest, person: Person) -> str | None:
        approvers = []
        if request.excludes_previous_approvers:
            with suppress(ToubaError):
                made = (it.decision for it in (await self._runner.service.show(run_id)).questions)
                approvers = [it.subject_ref for it in made if it and it.decision == "approved"]
        decision = Decision("approved", time.time(), person.name, person.roles)
        found = objection(request.terms, decision, approvers)
        return found.code if found else None

    async def _call(self, asked: RunQuestion) -> str | None:
        """A run may succeed although the call failed, so the run's own status does not say."""
        request, decision = asked.question.request, asked.question.decision
        if not decision or decision.decision != "approved":
            return None
        if request.request_id in self._calls:
            return self._calls[request.request_id]
        ending = None
        with suppress(ToubaError):
            outcome = await self._runner.outcome(asked.run.run_id)
            ending = _ending_of_call(outcome, request) if outcome else None
        if ending == "completed" or (ending and asked.run.state in FINISHED):
            if len(self._calls) >= 10 * MOST_DECIDED:
                del self._calls[next(iter(self._calls))]
            self._calls[request.request_id] = ending
        return ending


def _ending_of_call(outcome: RunOutcome, request: PersonRequest) -> str | None:
    call_id = request.position.rpartition("?")[0]
    for _, kind, shared, own in reversed(outcome.trace.events):
        if kind in _CALL_ENDINGS and call_id in (own.get("call_id"), shared.get("call_id")):
            return _CALL_ENDINGS[kind]
    return None


def decided_json(decision: Decision) -> dict[str, Any]:
    at = iso_time(decision.at)
    return payload(decision=decision.decision, decided_at=at, decided_by=decision.subject_ref)
