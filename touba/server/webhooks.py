"""The routes of `on request` triggers. The checks come in the reference implementation's order."""

import hmac
import os
import re
import time
from collections.abc import Callable, Iterable
from hashlib import sha256
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from touba.air import definitions
from touba.diagnostics import ToubaError
from touba.host.triggers import MAX_PAYLOAD_BYTES, TriggerPayload
from touba.runs.records import FINISHED, Submitted
from touba.runtime.requests import RunRequest
from touba.server.bodies import bearer_token, media_type, parse_json, read_body
from touba.server.events import PAYLOAD_INVALID, Events, event_digest
from touba.server.refusals import json_response
from touba.server.runner import Runner
from touba.server.settings import TriggerSecrets

MAX_SKEW_SECONDS = 300
_EVENT_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_TIMESTAMP = re.compile(r"[0-9]{10,12}")
_QUEUE_STATUS = {
    "queued": "queued",
    "interrupted": "queued",
    "running": "running",
    "waiting": "awaiting_human",
}
_AS_TRIGGER_REFUSAL = {
    "RunConflict": ("TriggerEventPayloadConflict", "an event with this id had another body"),
    "RunErased": ("TriggerReplayRejected", "the run of this event has ended"),
    "SecretValueInState": (PAYLOAD_INVALID, "a field holds one of the host's secrets"),
    "ServerBusy": ("TriggerQueueCapacityExceeded", "the queue is full"),
}

Routes = dict[tuple[str, str], Events]
"""By method and path."""


def routes_of(triggers: Iterable[Events]) -> Routes:
    routes: Routes = {}
    for events in triggers:
        event = events.bound.trigger.event
        if isinstance(event, definitions.Request):
            first = routes.setdefault((event.method, unquote(event.path)), events)
            if first is not events:
                both = f"{first.bound.ref} and {events.bound.ref}"
                message = f"{both} are both on {event.method} {event.path}"
                raise ToubaError("TriggerRouteConflict", message, help="Disable or move one.")
    return routes


def route_not_found() -> ToubaError:
    return ToubaError(
        "TriggerRouteNotFound", "no route or enabled trigger has this method and path"
    )


def require_token(request: Request, token: bytes | None) -> None:
    if token is None:
        return
    sent = (bearer_token(request), request.headers.get("x-touba-trigger-token"))
    # Digests are of one length, so the comparison's time shows not even the token's length.
    digests = (sha256(it.encode("latin-1")).digest() for it in sent if it)
    if not any(hmac.compare_digest(it, sha256(token).digest()) for it in digests):
        raise ToubaError("TriggerUnauthorized", "the token is missing or wrong")


class Webhooks:
    """Takes the requests that a trigger's route matches, and passes the others to `app`."""

    def __init__(
        self,
        app: ASGIApp,
        routes: Routes,
        runner: Runner,
        secrets: TriggerSecrets,
        on_accepted: Callable[[], None],
    ) -> None:
        self._app = app
        self._routes = routes
        self._runner = runner
        self._secrets = secrets
        self._on_accepted = on_accepted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        events = self._routes.get((scope["method"], scope["path"]))
        answer = await self._receive(Request(scope, receive), events) if events else self._app
        await answer(scope, receive, send)

    async def _receive(self, request: Request, events: Events) -> Response:
        bound, payload = events.bound, events.bound.payload
        if not events.is_enabled():
            raise route_not_found()
        require_token(request, self._secrets.token)
        max_bytes = payload.max_bytes if payload else MAX_PAYLOAD_BYTES
        body = await read_body(request, max_bytes, "TriggerPayloadTooLarge")
        event_id = _event_id(request, is_required=self._secrets.signing_key is not None)
        if self._secrets.signing_key is not None:
            _require_signature(request, event_id, body, self._secrets.signing_key)
        run = events.request(event_id, body, payload and _parsed(request, body, payload))
        submitted = await self._submit(run)
        receipt = {
            "status": "queued",
            "queue_id": f"queue:sha256:{event_digest(bound.ref, event_id)}",
            "trigger_ref": bound.ref,
            "event_id": event_id,
            "run_id": run.run_id,
        }
        if submitted.is_new:
            self._on_accepted()
            return json_response(receipt, 202)
        if submitted.state in FINISHED:
            raise ToubaError("TriggerReplayRejected", "the run of this event has ended")
        if submitted.state not in _QUEUE_STATUS:
            raise ToubaError("TriggerEventTerminal", "the run of this event needs an operator")
        repeat = {"deduplicated": True, "queue_status": _QUEUE_STATUS[submitted.state]}
        return json_response(receipt | repeat, 202)

    async def _submit(self, run: RunRequest) -> Submitted:
        try:
            return await self._runner.accept(run)
        except ToubaError as error:
            if error.code in _AS_TRIGGER_REFUSAL:
                raise ToubaError(*_AS_TRIGGER_REFUSAL[error.code]) from None
            raise


def _event_id(request: Request, *, is_required: bool) -> str:
    sent = request.headers.getlist("x-touba-event-id")
    if not (sent or is_required):
        return f"request:{os.urandom(16).hex()}"
    if len(sent) != 1 or not _EVENT_ID.fullmatch(sent[0]):
        message = "x-touba-event-id must be 1 to 128 letters, digits and `._:-`"
        raise ToubaError("TriggerEventIdInvalid", message)
    return sent[0]


def _require_signature(request: Request, event_id: str, body: bytes, key: bytes) -> None:
    timestamp = request.headers.get("x-touba-timestamp", "")
    if (
        not _TIMESTAMP.fullmatch(timestamp)
        or abs(int(time.time()) - int(timestamp)) > MAX_SKEW_SECONDS
    ):
        message = f"x-touba-timestamp must be Unix seconds, within {MAX_SKEW_SECONDS} of now"
        raise ToubaError("TriggerSignatureInvalid", message)
    query = request.scope["query_string"]
    target = request.scope["raw_path"] + (b"?" + query if query else b"")
    lines = f"touba-webhook-v1\n{timestamp}\n{event_id}\n{request.method}\n".encode()
    expected = hmac.digest(key, lines + target + b"\n" + body, "sha256").hex()
    version, _, sent = request.headers.get("x-touba-signature", "").partition("=")
    if version != "v1" or not (sent.isascii() and hmac.compare_digest(sent.lower(), expected)):
        raise ToubaError("TriggerSignatureInvalid", "x-touba-signature does not match")


def _parsed(request: Request, body: bytes, payload: TriggerPayload) -> object:
    allowed = [media_type(it) for it in payload.content_types]
    if media_type(request.headers.get("content-type", "")) not in allowed:
        message = f"the content type must be {' or '.join(allowed)}"
        raise ToubaError("TriggerPayloadContentTypeUnsupported", message)
    return parse_json(body, PAYLOAD_INVALID)
