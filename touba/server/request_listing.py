"""A request as one person sees it in a list: why it waits, and what became of it."""

import time
from contextlib import suppress
from typing import Any

from touba.air.check import Checked
from touba.air.definitions import Tool
from touba.diagnostics import ToubaError
from touba.guard.decisions import Decision, objection
from touba.runs.records import RunQuestion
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
        self._calls: dict[tuple[str, float], str] = {}
        """How approved calls ended for good. Each open inbox asks every few seconds."""

    async def items(self, listed: list[RunQuestion], person: Person) -> list[dict[str, Any]]:
        """Each run is read at most once, however many of its requests are listed."""
        approvers: dict[str, set[str | None]] = {}
        endings: dict[str, dict[str, str]] = {}
        return [
            self._item(it)
            | payload(
                objection=await self._objection(it, person, approvers),
                call=await self._call(it, endings),
            )
            for it in listed
        ]

    def _item(self, asked: RunQuestion) -> dict[str, Any]:
        run, request, decision = asked.run, asked.question.request, asked.question.decision
        tool = self._program.definitions.get(request.tool_ref or "")
        return pending_json(request) | payload(
            run_id=run.run_id,
            run_status=run.state,
            principal=run.principal,
            initiator=run.initiator,
            created_at=iso_time(request.created_at),
            description=tool.description if isinstance(tool, Tool) else None,
            reasons=self._reasons.of(tool, request.context) if isinstance(tool, Tool) else [],
            decided=decision and decided_json(decision),
            comment=decision and decision.text,
        )

    async def _objection(
        self, asked: RunQuestion, person: Person, approvers: dict[str, set[str | None]]
    ) -> str | None:
        run_id, request = asked.run.run_id, asked.question.request
        if asked.question.decision:
            return None
        if request.excludes_previous_approvers and run_id not in approvers:
            with suppress(ToubaError):
                made = (it.decision for it in (await self._runner.service.show(run_id)).questions)
                approved = (it for it in made if it and it.decision == "approved")
                approvers[run_id] = {it.subject_ref for it in approved}
        decision = Decision("approved", time.time(), person.name, person.roles)
        found = objection(request.terms, decision, approvers.get(run_id, ()))
        return found.code if found else None

    async def _call(self, asked: RunQuestion, endings: dict[str, dict[str, str]]) -> str | None:
        """A run may succeed although the call failed, so the run's own status does not say."""
        run, request, decision = asked.run, asked.question.request, asked.question.decision
        if not (request.tool_ref and decision and decision.decision == "approved"):
            return None
        key = request.request_id, decision.at  # A run that is deleted frees its ids.
        if key in self._calls:
            return self._calls[key]
        if run.run_id not in endings:
            endings[run.run_id] = {}
            with suppress(ToubaError):
                if outcome := await self._runner.outcome(run.run_id):
                    endings[run.run_id] = _call_endings(outcome)
        ending = endings[run.run_id].get(request.position.rpartition("?")[0])
        # The failed call of a failed run may yet be retried.
        if ending == "completed" or (ending and run.state in ("success", "stopped")):
            if len(self._calls) >= 10 * MOST_DECIDED:
                del self._calls[next(iter(self._calls))]
            self._calls[key] = ending
        return ending


def _call_endings(outcome: RunOutcome) -> dict[str, str]:
    return {
        own.get("call_id") or shared.get("call_id", ""): _CALL_ENDINGS[kind]
        for _, kind, shared, own in outcome.trace.events
        if kind in _CALL_ENDINGS
    }


def decided_json(decision: Decision) -> dict[str, Any]:
    at = iso_time(decision.at)
    return payload(decision=decision.decision, decided_at=at, decided_by=decision.subject_ref)
