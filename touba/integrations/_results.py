"""What the adapters share."""

from typing import Any

import orjson

from touba.api.arguments import require
from touba.api.result import Result
from touba.api.session import Session
from touba.diagnostics import ToubaError


def offered(session: Session) -> list[dict[str, Any]]:
    require("session", session, Session, "what `Runtime.session` gives")
    return session.tools


def succeeded(result: Result) -> bool:
    return result.status == "success"


def model_text(result: Result) -> str:
    """A call's value, or else its reason and the message that was written for a model."""
    if succeeded(result):
        value = result.value
        return value if isinstance(value, str) else orjson.dumps(value).decode()
    if result.pending:
        requests = ", ".join(it["request_id"] for it in result.pending)
        return (
            f"{result.reason}: a person must first decide request {requests} of run "
            f"{result.run_id}. After that, make the same call again."
        )
    return f"{result.reason}: {result.error.message}" if result.error else result.reason


def pause_details(result: Result) -> dict[str, object]:
    """What an application needs in order to have the pending requests decided."""
    return {"run_id": result.run_id, "pending": result.pending}


def missing_extra(extra: str) -> ToubaError:
    return ToubaError(
        "IntegrationExtraMissing",
        f"this integration needs Touba's `{extra}` extra",
        help=f'Run `pip install "touba[{extra}]"`.',
    )
