"""A ToubaError as an HTTP response."""

import logging
import time
from typing import Any

import orjson
from starlette.responses import Response

from touba.diagnostics import ToubaError
from touba.trace.events import iso_time

DAY_SECONDS = 86_400
RETRY_SECONDS = 2

_CODES_OF_STATUS = {
    400: (
        *("ArgumentsInvalid", "DecisionKindMismatch", "EntryInputSchemaInvalid"),
        *("HttpRequestInvalid", "MissingEntry", "PrincipalInvalid", "PrincipalMissing"),
        *("SecretValueInState", "TriggerEventIdInvalid", "TriggerPayloadInvalid"),
    ),
    401: ("TokenRequired", "TriggerSignatureInvalid", "TriggerUnauthorized"),
    403: (
        *("ForeignOrigin", "HumanApprovalRoleRequired", "HumanApprovalSignerConflict"),
        "TokenRightMissing",
    ),
    404: ("RequestNotFound", "RunNotFound", "TriggerRouteNotFound"),
    408: ("HttpBodyTooSlow",),
    409: (
        *("HumanApprovalExpired", "RequestAlreadyDecided", "RunBusy", "RunConflict", "RunErased"),
        *("RunFinished", "TemporalRunClosed", "TriggerEventPayloadConflict"),
        *("TriggerEventTerminal", "TriggerReplayRejected"),
    ),
    413: ("HttpBodyTooLarge", "TemporalPayloadTooLarge", "TriggerPayloadTooLarge"),
    415: ("HttpContentTypeUnsupported", "TriggerPayloadContentTypeUnsupported"),
    429: ("TriggerRateLimited",),
    500: ("ServerFault",),
    503: ("ServerBusy", "TriggerQueueCapacityExceeded"),
}
_STATUS = {code: status for status, codes in _CODES_OF_STATUS.items() for code in codes}

_log = logging.getLogger("touba")


def json_response(content: Any, status: int = 200, **headers: str) -> Response:
    return Response(orjson.dumps(content), status, headers, "application/json")


def refusal(error: ToubaError) -> Response:
    """Any other code is a fault of the host or the state, whose details are for the log alone."""
    status, message = _STATUS.get(error.code), error.message
    if status is None:
        _log.warning("%s", error)
        status, message = 503, "the server cannot do this now; its log says why"
    elif error.code == "RunNotFound":
        message = "there is no such run"  # Its own message names the state file.
    elif error.code == "ArgumentsInvalid" and error.help:
        message = f"{message}. {error.help}"
    body = {"status": "error", "code": error.code, "message": message}
    headers = {}
    if status == 401:
        headers["www-authenticate"] = "Bearer"
    elif status == 408:
        headers["connection"] = "close"
    elif status == 429:
        now = int(time.time())
        midnight = now - now % DAY_SECONDS + DAY_SECONDS
        headers["retry-after"], body["retry_at"] = str(midnight - now), iso_time(midnight)
    elif status == 503:
        headers["retry-after"] = str(RETRY_SECONDS)
    return json_response(body, status, **headers)
