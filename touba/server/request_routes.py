"""`/v1/requests`: what waits for a person, and their decisions."""

import time
from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from touba.air.check import Checked
from touba.air.definitions import Tool
from touba.diagnostics import ToubaError
from touba.dispatch.effects import Decision, PersonRequest
from touba.guard.decisions import objection
from touba.runs import decisions
from touba.runs.records import FINISHED, Page, RunQuestion
from touba.runtime.requests import RunOutcome, pending_json
from touba.server import schemas
from touba.server.access import Access
from touba.server.bodies import INVALID, read_model
from touba.server.people import Person
from touba.server.reasons import Reasons
from touba.server.refusals import json_response
from touba.server.run_routes import MAX_PAGE, After, Limit, page_response
from touba.server.runner import Runner
from touba.server.schemas import documented
from touba.trace.events import iso_time, payload

_MOST_DECIDED = 50
_CALL_ENDINGS = {"call_completed": "completed", "failure_detected": "failed"}


def request_routes(checked: Checked, runner: Runner, access: Access) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["requests"])
    listing = _Listing(checked, runner)

    @router.get("/requests", **documented("`decide`", schemas.Requests))
    async def list_requests(
        request: Request,
        status: Literal["open", "decided"] = "open",
        limit: Limit = MAX_PAGE,
        after: After = None,
    ) -> Response:
        person = await access.sender(request, "decide")
        if status == "open":
            page = await runner.service.open_requests(limit, after)
        else:
            page = Page(await runner.service.decided_requests(min(limit, _MOST_DECIDED)))
        return page_response(
            "requests", [await listing.item(it, person) for it in page.items], page
        )

    @router.post(
        "/runs/{run_id}/requests/{request_id}",
        **documented("`decide`", schemas.Decided, schemas.NewDecision),
    )
    async def decide(request: Request, run_id: str, request_id: str) -> Response:
        person = await access.sender(request, "decide")
        decision = _decision(await read_model(request, schemas.NewDecision), person)
        question = await runner.service.decide(run_id, request_id, decision)
        runner.wake(run_id)
        return json_response(_decided(question.decision or decision))

    return router


def _decision(sent: schemas.NewDecision, person: Person) -> Decision:
    if sent.text is not None and sent.decision is None and sent.comment is None:
        return decisions.answered(sent.text, person.name, time.time())
    if sent.text is None and sent.decision:
        approved = sent.decision == "approve"
        return decisions.signed(approved, person.name, person.roles, sent.comment, time.time())
    raise ToubaError(INVALID, "send `decision`, perhaps with `comment`, or else `text` alone")


def _decided(decision: Decision) -> dict[str, Any]:
    at = iso_time(decision.at)
    return payload(decision=decision.decision, decided_at=at, decided_by=decision.subject_ref)


class _Listing:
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
            decided=decision and _decided(decision),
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
            if len(self._calls) >= 10 * _MOST_DECIDED:
                del self._calls[next(iter(self._calls))]
            self._calls[request.request_id] = ending
        return ending


def _ending_of_call(outcome: RunOutcome, request: PersonRequest) -> str | None:
    call_id = request.position.rpartition("?")[0]
    for _, kind, shared, own in reversed(outcome.trace.events):
        if kind in _CALL_ENDINGS and call_id in (own.get("call_id"), shared.get("call_id")):
            return _CALL_ENDINGS[kind]
    return None
