"""A server's error as a failure. Its text may echo a key or a prompt, so none of it is kept."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from touba.diagnostics.faults import Failure
from touba.providers.provider import REFUSED, UNAVAILABLE, Reply


class _Cause(NamedTuple):
    """Something that says more than a status does, and that no retry will change."""

    name: str
    help: str
    words: tuple[str, ...] = ()
    """Endings of an error's code or type."""
    phrases: tuple[str, ...] = ()
    """Parts of its message, for the errors that have no code of their own."""
    code: str = UNAVAILABLE


_BILLING = "Check the account's plan, billing and spend limit."
_CHECK_THE_KEY = (
    'Check the API key. A server at a base URL gets only the one in the binding\'s "secrets".'
)
_PASS_LESS = "Pass less to the agent, or lower --max-observation-bytes."
_CAUSES = (
    _Cause("the quota is spent", _BILLING, ("insufficient_quota", "billing_error")),
    _Cause(
        "a spend limit was reached",
        _BILLING,
        ("spend_limit_reached",),
        ("usage limit", "credit balance"),
    ),
    _Cause(
        "the prompt is too long for the model's context",
        f"{_PASS_LESS} A local server can be given a larger context.",
        ("context_length_exceeded", "exceed_context_size_error"),
        (
            *("prompt is too long", "input token count"),
            *("context length", "context window", "context limit", "context size"),
        ),
    ),
    _Cause(
        "the vendor's content filter withheld it",
        "Review the agent's responsibility and inputs.",
        ("content_filter", "policy_violation", "bio_policy"),
        code=REFUSED,
    ),
    _Cause("the API key is not valid", _CHECK_THE_KEY, phrases=("api key not valid",)),
    _Cause("it has no such model", "Check the model's name.", ("model_not_found",)),
    _Cause(
        "this model needs the Responses API",
        'Set "api": "responses" in its binding\'s "config".',
        phrases=("/v1/responses", "responses api"),
    ),
    _Cause(
        "the model cannot call tools",
        'Set "output": "json_schema" in its binding\'s "config".',
        phrases=("support tools", "support tool use", "tool choice requires", "tools is not sup"),
    ),
    *(
        _Cause(
            f"it does not take this `{setting}`",
            f'Change or remove "{setting}" in its binding\'s "config".',
            phrases=tuple(phrases),
        )
        for setting, *phrases in (
            ("temperature", "temperature"),
            ("reasoning_effort", "effort"),
            ("max_tokens", "max_tokens", "max_completion_tokens", "max_output_tokens"),
        )
    ),
)
_PASSING = (408, 409, 429)
_HELP_BY_STATUS = {
    401: _CHECK_THE_KEY,
    402: _BILLING,
    403: "Check that the API key may use this model.",
    404: "Check the model's name, and the base URL: it ends in /v1 for openai, not for anthropic.",
    413: _PASS_LESS,
    429: "Run fewer branches at once, or raise the account's rate limit.",
}
_ERROR_STATUS = re.compile(r"[45][0-9][0-9]")
_STATUS_BY_WORD = {"rate_limit": 429, "authentication": 401, "permission": 403, "invalid": 400}


def refusal(who: str, status: int, headers: Mapping[str, str], body: object) -> Reply:
    return _failed(f"{who} answered with HTTP status {status}", status, headers, _error_of(body))


def error_in_reply(who: str, body: Any) -> Reply | None:
    """A server that has already sent status 200 can report an error only in the body."""
    match body:
        case {"error": dict() | str() as found} if found:
            error = _error_of(body)
        case {"object": "error"}:
            error = body
        case {"choices": [{"error": dict() | str() as found} as choice, *_]} if found:
            error = _error_of(choice)
        case _:
            return None
    if _ERROR_STATUS.fullmatch(code := str(error.get("code"))):
        status = int(code)
    else:
        words = " ".join(_words(error))
        status = next((it for word, it in _STATUS_BY_WORD.items() if word in words), 500)
    return _failed(f"{who} replied with an error like HTTP status {status}", status, {}, error)


def wants_new_limit_name(status: int, body: object) -> bool:
    said = _said(_error_of(body))
    return status == 400 and "max_tokens" in said and "max_completion_tokens" in said


def _error_of(body: object) -> dict[str, Any]:
    if isinstance(body, list) and body:  # As Gemini sends it.
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    return error if isinstance(error, dict) else {"message": error}


def _words(error: dict[str, Any]) -> list[str]:
    details = error.get("details")
    detail = details.get("error_code") if isinstance(details, dict) else None
    return [it for it in (error.get("code"), error.get("type"), detail) if type(it) is str]


def _said(error: dict[str, Any]) -> str:
    return " ".join(
        it for it in (error.get("message"), error.get("param")) if type(it) is str
    ).lower()


def _failed(message: str, status: int, headers: Mapping[str, str], error: dict[str, Any]) -> Reply:
    may_pass = (status in _PASSING or status >= 500) and headers.get("x-should-retry") != "false"
    words = _words(error)
    for cause in _CAUSES:
        if known := next((it for it in cause.words if any(w.endswith(it) for w in words)), None):
            return Reply(
                failure=Failure(cause.code, f"{message}: {cause.name} ({known})", cause.help)
            )
    # An error that may pass is not judged by its wording, which for a rate limit is much the same.
    said = "" if status in _PASSING or status >= 500 else _said(error)
    for cause in _CAUSES:
        if any(it in said for it in cause.phrases):
            return Reply(failure=Failure(cause.code, f"{message}: {cause.name}", cause.help))
    if 300 <= status < 400:
        help = "Redirects are not followed. Give the final address as the base URL."
    else:
        help = _HELP_BY_STATUS.get(status, "Look in the server's log.")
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
