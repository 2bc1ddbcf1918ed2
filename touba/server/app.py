"""The routes of `touba serve`, and the fewer of `touba trigger serve`, apart from the webhooks."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from touba.air.check import Checked
from touba.air.refs import module_of, name_of
from touba.diagnostics import ToubaError
from touba.runtime.outcome import pending_json
from touba.server.access import Access
from touba.server.bodies import INVALID
from touba.server.inbox import inbox_routes
from touba.server.refusals import json_response, refusal
from touba.server.request_routes import request_routes
from touba.server.run_routes import MAX_PAGE, run_routes
from touba.server.runner import Runner
from touba.server.schemas import AcceptedEvent
from touba.server.settings import TriggerSecrets
from touba.server.streams import Streams
from touba.server.webhooks import Routes, require_token, route_not_found

_SECURITY = {"token": {"type": "http", "scheme": "bearer"}}
_WEBHOOK_HEADERS = ("x-touba-event-id", "x-touba-timestamp", "x-touba-signature")


def full_app(
    checked: Checked, runner: Runner, access: Access, streams: Streams, routes: Routes
) -> FastAPI:
    title = f"Touba: {module_of(checked.program.module)}"
    app = _app(title=title, version=version("touba"))
    app.add_api_route("/healthz", health, tags=["health"])
    app.add_api_route("/healthz", health, methods=["HEAD"], include_in_schema=False)
    app.include_router(run_routes(checked, runner, access, streams))
    app.include_router(request_routes(checked, runner, access))
    app.include_router(inbox_routes(access))

    @app.get("/openapi.json", include_in_schema=False)
    async def describe() -> Response:
        description = app.openapi()
        description["components"]["securitySchemes"] = _SECURITY
        for (method, path), events in routes.items():
            description["paths"].setdefault(path, {})[method.lower()] = _webhook(events.bound.ref)
        return json_response(description)

    _require_free(routes, app)
    return app


def trigger_app(runner: Runner, secrets: TriggerSecrets, routes: Routes) -> FastAPI:
    router = APIRouter()
    router.add_api_route("/health", health)

    @router.get("/status")
    async def status(request: Request) -> Response:
        require_token(request, secrets.token)
        queued = await runner.service.backlog()
        return json_response({"status": "ok", "queued": queued, "routes": listed(routes)})

    @router.get("/_touba/approvals")
    async def approvals(request: Request) -> Response:
        if secrets.management_token is None:
            raise ToubaError("TriggerUnauthorized", "the server has no --management-token-env")
        require_token(request, secrets.management_token)
        found = (await runner.service.open_requests(MAX_PAGE)).items
        waiting = [{"run_id": run.run_id, **pending_json(it.request)} for run, it in found]
        return json_response({"approvals": waiting})

    app = _app()
    app.include_router(router)
    _require_free(routes, app)
    return app


async def health() -> Response:
    return json_response({"status": "ok"})


def listed(routes: Routes) -> list[dict[str, str]]:
    return [
        {"method": method, "path": path, "trigger_ref": events.bound.ref}
        for (method, path), events in routes.items()
    ]


def _app(**options: Any) -> FastAPI:
    handlers: Any = dict.fromkeys((ToubaError, HTTPException, RequestValidationError), _refuse)
    return FastAPI(exception_handlers=handlers, redirect_slashes=False, openapi_url=None, **options)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return refusal(ToubaError(INVALID, f"`{first['loc'][-1]}`: {first['msg']}"))
    if isinstance(error, ToubaError):
        return refusal(error)
    return refusal(route_not_found())


def _require_free(routes: Routes, app: FastAPI) -> None:
    for (method, path), events in routes.items():
        scope = {"type": "http", "method": method, "path": path, "headers": []}
        if any(it.matches(scope)[0] == Match.FULL for it in app.routes):
            message = f"{events.bound.ref} is on {method} {path}, a route of the server's own"
            raise ToubaError("TriggerRouteConflict", message, help="Give it another path.")


def _webhook(trigger_ref: str) -> dict[str, Any]:
    def body(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    refused = body({"$ref": "#/components/schemas/Refusal"})
    return {
        "tags": ["triggers"],
        "summary": name_of(trigger_ref),
        "operationId": trigger_ref,
        "parameters": [
            {"name": it, "in": "header", "schema": {"type": "string"}} for it in _WEBHOOK_HEADERS
        ],
        "requestBody": body({}),
        "responses": {
            "202": {
                "description": "The event is stored.",
                **body(AcceptedEvent.model_json_schema()),
            },
            "default": {"description": "A refusal.", **refused},
        },
    }
