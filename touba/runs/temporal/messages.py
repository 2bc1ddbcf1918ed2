"""What clients, the workflow and its activities send each other.

Histories store these as JSON, so a field is never renamed or removed, and a new one has a default.
"""

from typing import Any, TypeVar

import orjson
from attrs import astuple, frozen
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from touba.air.refs import Ref
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure, Written
from touba.dispatch.effects import (
    Decision,
    Intent,
    ModelRequest,
    Resolution,
    ToolOutcome,
    from_json,
    to_json,
)
from touba.dispatch.limits import Limits
from touba.documents.files import MIB
from touba.runs.service import RunSummary, run_conflict
from touba.runtime.requests import RunRequest

T = TypeVar("T")

WORKFLOW = "touba-run-v1"
MEMO = "touba"
CALL_LOST = "TemporalCallLost"
"""Of all the errors that an activity raises, only this one may come after a dispatch."""
# Temporal refuses a payload over 2 MiB.
MAX_MESSAGE_BYTES = MIB
MAX_AIR_BYTES = 3 * MIB // 2
_DIFFERENCES = ("another program", "another entry", "other inputs", "other agent decisions")


@frozen
class Identity:
    """What makes a second start with the same id the same run."""

    air_digest: str
    entry_ref: Ref
    inputs_digest: str
    decisions_digest: str | None = None

    def require_same(self, asked: "Identity", run_id: str) -> None:
        for new, old, what in zip(astuple(asked), astuple(self), _DIFFERENCES, strict=True):
            if new not in (None, old):
                raise run_conflict(run_id, what)


@frozen
class Status:
    """The workflow's memo, which a client can read without a worker."""

    summary: RunSummary
    identity: Identity
    starts_ended: int
    refusal: Failure | None = None
    """Why the latest start never reached the interpreter."""
    warnings: tuple[str, ...] = ()


@frozen
class Begin:
    request: RunRequest
    identity: Identity


@frozen
class Resume:
    start: int
    """Which start of the interpreter this asks for, from 1, so that racing clients share one."""
    limits: Limits


@frozen
class Cancel:
    start: int
    reason: str


@frozen
class Decide:
    request_id: str
    decision: Decision


@frozen
class Resolve:
    call_id: str
    resolution: Resolution


@frozen
class Page:
    """A piece of a compressed answer that may be too large for one payload."""

    edition: str
    count: int
    base64: str


@frozen
class FirstPages:
    """The workflow's result. Reading a finished run needs no worker if these are all of it."""

    outcome: Page
    details: Page


@frozen
class AdmissionTask:
    program: str
    """The key of the workflow's AIR in a worker's cache."""
    limits: Limits


@frozen
class Admission:
    """What only a worker's host files can say about a run."""

    limits: Limits
    agents_with_models: tuple[Ref, ...]
    warnings: tuple[str, ...] = ()


@frozen
class ToolTask:
    program: str
    call: dict[str, Any]
    earlier: Intent | None = None
    announced: Intent | None = None
    """The one write that this activity may dispatch."""


@frozen
class Announcement:
    """A write that the guard permits, and that has not been dispatched."""

    intent: Intent
    events_if_lost: Any


@frozen
class ToolReport:
    """With neither an outcome nor an announcement, the activity was cancelled."""

    events: Any = ()
    outcome: ToolOutcome | None = None
    announcement: Announcement | None = None
    dispatched_write: bool = False


@frozen
class ModelTask:
    program: str
    request: ModelRequest


def raw(json: bytes) -> RawValue:
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=json))


def pack(message: Any) -> RawValue:
    return raw(to_json(message))


def unpack(shape: type[T], value: RawValue) -> T:
    return from_json(shape, orjson.loads(value.payload.data))


def size_of(value: RawValue) -> int:
    return len(value.payload.data)


def too_large(what: str, most: int = MAX_MESSAGE_BYTES) -> ToubaError:
    message = f"{what} is over the {most / MIB:g} MiB that a run on Temporal can carry"
    help = "Make it smaller, as by keeping content in a memory, or run without --temporal."
    return ToubaError("TemporalPayloadTooLarge", message, help=help)


def still_running(run_id: str) -> ToubaError:
    help = f"Wait for it, or join it with `touba resume {run_id}` and press Ctrl-C."
    return ToubaError("RunBusy", f"run `{run_id}` is running", help=help)


def finished(run_id: str) -> ToubaError:
    message = f"run `{run_id}` has ended, so it needs no decision"
    return ToubaError("RunFinished", message, help="`touba runs show` says how.")


def failure_of(error: ToubaError, written: Written = "nothing") -> Failure:
    return Failure(error.code, error.message, error.help, written)


def as_application_error(error: ToubaError) -> ApplicationError:
    # Diagnostics point into the worker's files, which the client cannot quote.
    help = "\n".join(filter(None, [*map(str, error.diagnostics), error.help]))
    return ApplicationError(error.message, help, type=error.code, non_retryable=True)


def as_touba_error(error: BaseException | None) -> ToubaError | None:
    if isinstance(error, ApplicationError) and error.type and len(error.details) == 1:
        return ToubaError(error.type, error.message, help=error.details[0] or None)
    return None
