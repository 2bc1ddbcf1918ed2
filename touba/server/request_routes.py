"""`/v1/requests`: what waits for a person, and their decisions."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response

from touba.air.check import Checked
from touba.diagnostics import ToubaError
from touba.guard.decisions import Decision
from touba.runs import decisions
from touba.runs.records import Page
from touba.server import schemas
from touba.server.access import Access
from touba.server.bodies import INVALID, read_model
from touba.server.people import Person
from touba.server.refusals import json_response
from touba.server.request_listing import MOST_DECIDED, RequestListing, decided_json
from touba.server.run_routes import MAX_PAGE, After, Limit, page_response
from touba.server.runner import Runner
from touba.server.schemas import documented


def request_routes(checked: Checked, runner: Runner, access: Access) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["requests"])
    listing = RequestListing(checked, runner)

    @router.get("/requests", **documented("`decide`", schemas.Requests))
    async def list_requests(
        person: Annotated[Person, access.needing("decide")],
        status: Literal["open", "decided"] = "open",
        limit: Limit = MAX_PAGE,
        after: After = None,
    ) -> Response:
        if status == "open":
            page = await runner.service.open_requests(limit, after)
        else:
            page = Page(await runner.service.decided_requests(min(limit, MOST_DECIDED)))
        return page_response("requests", await listing.items(page.items, person), page)

    @router.post(
        "/runs/{run_id}/requests/{request_id}",
        **documented("`decide`", schemas.Decided, schemas.NewDecision),
    )
    async def decide(request: Request, run_id: str, request_id: str) -> Response:
        person = await access.sender(request, "decide")
        decision = _decision(await read_model(request, schemas.NewDecision), person)
        question = await runner.service.decide(run_id, request_id, decision)
        runner.wake(run_id)
        return json_response(decided_json(question.decision or decision))

    return router


def _decision(sent: schemas.NewDecision, person: Person) -> Decision:
    if sent.text is not None and sent.decision is None and sent.comment is None:
        return decisions.answered(sent.text, person.name, time.time())
    if sent.text is None and sent.decision:
        approved = sent.decision == "approve"
        return decisions.signed(approved, person.name, person.roles, sent.comment, time.time())
    raise ToubaError(INVALID, "send `decision`, perhaps with `comment`, or else `text` alone")
