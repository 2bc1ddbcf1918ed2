"""How a run ended, or what it waits for."""

from typing import Any, Literal

from attrs import frozen

from touba.diagnostics.faults import Failure
from touba.dispatch.effects import PersonRequest
from touba.trace.events import iso_time, payload
from touba.trace.writing import Trace

Status = Literal["success", "failure", "stopped", "cancelled"]


@frozen
class RunOutcome:
    run_id: str
    status: Status
    reason: str
    trace: Trace
    result: Any = None
    messages: tuple[dict[str, str], ...] = ()
    pending: tuple[PersonRequest, ...] = ()
    failure: Failure | None = None
    elapsed_ms: float = 0
    """Active time over every start of the run."""
    steps: int = 0
    cancel_message: str | None = None
    is_resumable: bool = False
    """It failed only because today's policy refuses a read that it had recorded."""


def pending_json(request: PersonRequest) -> dict[str, Any]:
    """An open question, as the JSON envelope and the Python API show it."""
    expires_at = request.expires_at and iso_time(request.expires_at)
    shown = {"prompt" if request.kind == "input" else "context": request.context}
    return shown | payload(
        request_id=request.request_id,
        kind=request.kind,
        mode=request.mode,
        owner_ref=request.owner_ref,
        tool_ref=request.tool_ref,
        roles=list(request.roles),
        expires_at=expires_at,
        untrusted={name: list(refs) for name, refs in request.untrusted.items()} or None,
        untrusted_decision=list(request.untrusted_decision) or None,
    )
