"""`/v1/runs`: starting runs, and reading them."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from starlette.responses import StreamingResponse

from touba.air.check import Checked
from touba.air.definitions import Strategy
from touba.air.refs import Ref, module_of, name_of
from touba.diagnostics import ToubaError
from touba.runs.envelope import result_json, summary_json
from touba.runs.records import Page, RunQuery, RunState, RunSummary
from touba.runtime.requests import run_request
from touba.server import schemas
from touba.server.access import Access
from touba.server.bodies import INVALID, read_model
from touba.server.refusals import json_response
from touba.server.runner import Runner
from touba.server.schemas import documented
from touba.server.streams import Streams

MAX_PAGE = 1000
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
After = Annotated[str | None, Query(description="The `next` of the page before.")]
_READERS = "`run` or `audit`"
_RUNNING: dict[str, Any] = {
    "status": "running",
    "reason": None,
    "result": None,
    "messages": [],
    "pending": [],
}


def page_response(name: str, items: list[dict[str, Any]], page: Page[Any]) -> Response:
    return json_response({name: items} | ({"next": page.next} if page.next else {}))


def run_routes(checked: Checked, runner: Runner, access: Access, streams: Streams) -> APIRouter:
    router = APIRouter(prefix="/v1/runs", tags=["runs"])
    entries, readers = _entries(checked), [access.needing("run", "audit")]

    @router.post("", **documented("`run`", schemas.AcceptedRun, schemas.NewRun, 202))
    async def start_run(request: Request) -> Response:
        person = await access.sender(request, "run")
        asked = await read_model(request, schemas.NewRun)
        if asked.entry not in entries:
            names = sorted({name_of(it) for it in entries.values()})
            message = f"`entry` must be a strategy of the entry module: {', '.join(names[:20])}"
            raise ToubaError("MissingEntry", message)
        run = run_request(
            checked.program,
            entry=entries[asked.entry],
            inputs=asked.inputs,
            run_id=asked.run_id,
            initiator=person.name,
            principal=asked.principal,
        )
        await runner.accept(run)
        return json_response({"run_id": run.run_id}, 202, location=f"runs/{run.run_id}")

    @router.get("", dependencies=readers, **documented(_READERS, schemas.Runs))
    async def list_runs(
        status: RunState | None = None,
        principal: Annotated[list[str] | None, Query(alias="for", description="KEY=VALUE")] = None,
        limit: Limit = 50,
        after: After = None,
    ) -> Response:
        query = RunQuery(status, _principal(principal or []), limit, after)
        page = await runner.service.runs(query)
        return page_response("runs", [_listed(it) for it in page.items], page)

    @router.get("/{run_id}", dependencies=readers, **documented(_READERS, schemas.Run))
    async def show_run(run_id: str) -> Response:
        if outcome := await runner.outcome(run_id):
            return json_response(result_json(outcome))
        return json_response({"schema_version": "touba-run-result-v1", "run_id": run_id} | _RUNNING)

    @router.get("/{run_id}/trace", dependencies=readers, **documented(_READERS, None))
    async def show_trace(run_id: str) -> Response:
        if outcome := await runner.outcome(run_id):
            return StreamingResponse(outcome.trace.chunks(), media_type="application/json")
        raise ToubaError("RunBusy", "a run has a trace once it ends or pauses; follow its events")

    @router.get("/{run_id}/events", response_class=_EventStream, **documented(_READERS, None))
    async def follow_events(
        request: Request, run_id: str, last_event_id: Annotated[str | None, Header()] = None
    ) -> Response:
        admit = partial(access.sender, request, "run", "audit")
        return await streams.response(run_id, last_event_id, admit)

    return router


class _EventStream(Response):
    """Tells OpenAPI the media type."""

    media_type = "text/event-stream"


def _listed(run: RunSummary) -> dict[str, Any]:
    listed = summary_json(run)
    listed["status"] = listed.pop("state")
    return listed


def _entries(checked: Checked) -> dict[str | None, Ref]:
    """The entry module's strategies, by name and by ref. The first is also under None."""
    program = checked.program
    strategies = [it for it in program.definitions.values() if isinstance(it, Strategy)]
    own = [it for it in strategies if module_of(it.ref) == module_of(program.module)]
    refs = [it.ref for it in sorted(own, key=lambda it: it.span.line)]
    named: dict[str | None, Ref] = {name: ref for ref in refs for name in (ref, name_of(ref))}
    return named | ({None: refs[0]} if refs else {})


def _principal(pairs: list[str]) -> dict[str, str]:
    parts = [it.partition("=") for it in pairs]
    principal = {key: value for key, _, value in parts if key and value}
    if len(principal) < len(pairs):
        raise ToubaError(INVALID, "each `for` must be KEY=VALUE, with a key of its own")
    return principal
