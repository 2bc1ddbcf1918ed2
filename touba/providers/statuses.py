"""A server's error as a failure. Its text may echo a key or a prompt, so none of it is kept."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from touba.diagnostics.faults import Failure
from touba.providers.provider import UNAVAILABLE, Reply

_PASSING = (408, 409, 429)
_HELP_BY_STATUS = {
    400: 'If the model cannot call tools, set "output": "json_schema" in its binding\'s "config".',
    401: 'Check the API key. A server at a base URL gets only the one in the binding\'s "secrets".',
    403: "Check that the API key may use this model.",
    404: "Check the model's name, and the base URL: it ends in /v1 for openai, not for anthropic.",
    413: "Pass less to the agent, or lower --max-observation-bytes.",
    429: "Run fewer branches at once, or raise the account's rate limit.",
}
# Known words that say more than the status does, and that no retry will change.
_HELP_BY_WORD = {
    "insufficient_quota": "Check the account's plan and billing.",
    "billing_error": "Check the account's plan and billing.",
    "context_length_exceeded": _HELP_BY_STATUS[413],
    "exceed_context_size_error": "Give the server a larger context, or pass less to the agent.",
    "model_not_found": "Check the model's name.",
}


def refusal(who: str, status: int, headers: Mapping[str, str], body: object) -> Reply:
    message = f"{who} answered with HTTP status {status}"
    error = body.get("error", body) if isinstance(body, dict) else None
    words = (error.get("code"), error.get("type")) if isinstance(error, dict) else ()
    for word, help in _HELP_BY_WORD.items():
        if word in words:
            return Reply(failure=Failure(UNAVAILABLE, f"{message} ({word})", help))
    if 300 <= status < 400:
        help = "Redirects are not followed. Give the final address as the base URL."
    else:
        help = _HELP_BY_STATUS.get(status, "Look in the server's log.")
    may_pass = (status in _PASSING or status >= 500) and headers.get("x-should-retry") != "false"
    wait = _retry_after(headers) if may_pass else None
    return Reply(failure=Failure(UNAVAILABLE, message, help), retry_after=wait)


def _retry_after(headers: Mapping[str, str]) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if not math.isnan(wait := float(headers.get(name, ""))):
                return max(0, wait / per_second)
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0, moment.timestamp() - time.time())
    return 0
