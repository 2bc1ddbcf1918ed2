"""What clients, the workflow and its activities send each other.

Histories store these as JSON, so a field is never renamed or removed, and a new one has a default.
"""

from hashlib import sha256
from typing import Any, TypeVar

import orjson
from attrs import asdict, frozen
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from touba.air.refs import Ref
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure, Written
from touba.dispatch.effects import Intent, ModelRequest, Resolution, ToolOutcome, from_json, to_json
from touba.dispatch.limits import Limits
from touba.documents.files import MIB
from touba.guard.decisions import Decision
from touba.runs.errors import run_conflict
from touba.runs.records import RunSummary
from touba.runtime.requests import RunRequest

T = TypeVar("T")

WORKFLOW = "touba-run-v1"
SETTLED_WORKFLOW = "touba-settled-v1"
MEMO = "touba"
CALL_LOST = "TemporalCallLost"
"""Of all the errors that an activity raises, only this one may come after a dispatch."""
TOO_LARGE = "TemporalPayloadTooLarge"
# Temporal refuses a payload over 2 MiB.
MAX_MESSAGE_BYTES = MIB
MAX_AIR_BYTES = 3 * MIB // 2
EVENTS_PER_QUERY = 500
_POSITION = "touba-position"


@frozen
class Identity:
    """What makes a second start with the same id the same run."""

    air_digest: str
    entry_ref: Ref
    inputs_digest: str
    decisions_digest: str | None = None
    principal_digest: str | None = None
    event_digest: str | None = None

    @classmethod
    def of(cls, air_digest: str, request: RunRequest) -> "Identity":
        return cls(
            air_digest,
            request.entry_ref,
            _digest(request.inputs),
            _digest(request.decisions) if request.decisions else None,
            _digest(request.principal) if request.principal else None,
            request.trigger.payload_sha256 if request.trigger else None,
        )

    def require_same(self, asked: "Identity", run_id: str, *, any_program: bool = False) -> None:
        if self.event_digest and asked.event_digest:
            matches = {"another event": asked.event_digest == self.event_digest}
        else:
            matches = {
                "another program": any_program or asked.air_digest == self.air_digest,
                "another principal": asked.principal_digest == self.principal_digest,
                "another entry": asked.entry_ref == self.entry_ref,
                "other inputs": asked.inputs_digest == self.inputs_digest,
                "other agent decisions": asked.decisions_digest in (None, self.decisions_digest),
            }
        for difference, is_same in matches.items():
            if not is_same:
                raise run_conflict(run_id, difference)


@frozen
class Status:
    """The workflow's memo, which a client can read without a worker."""

    summary: RunSummary
    identity: Identity
    starts_ended: int
    refusal: Failure | None = None
    """Why the latest start never reached the interpreter."""
    warnings: tuple[str, ...] = ()
    can_retry: bool = False
    """The run has failed, and its workflow stays open for a while in case of a retry."""


@frozen
class Begin:
    request: RunRequest
    identity: Identity
    is_submitted: bool = False
    """No client follows the run, so it goes on by itself after a decision or a deadline."""
    announce_to: str | None = None
    """A task queue, on which a SETTLED_WORKFLOW is started after each start of the run."""


@frozen
class Resume:
    start: int
    """Which start of the interpreter this asks for, from 1, so that racing clients share one."""
    limits: Limits
    retry: bool = False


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
    is_resumed: bool = False


@frozen
class Admission:
    """What only a worker's host files can say about a run."""

    limits: Limits
    agents_with_models: tuple[Ref, ...]
    warnings: tuple[str, ...] = ()
    memories_with_policies: tuple[Ref, ...] = ()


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


def reply_to(position: str, message: Any) -> RawValue:
    """For a reply that does not otherwise say which effect it belongs to."""
    reply = pack(message)
    reply.payload.metadata[_POSITION] = position.encode()
    return reply


def position_of(reply: RawValue) -> str | None:
    """None in a history that an earlier version wrote."""
    return reply.payload.metadata.get(_POSITION, b"").decode() or None


def unpack(shape: type[T], value: RawValue) -> T:
    return from_json(shape, orjson.loads(value.payload.data))


def size_of(value: RawValue) -> int:
    return len(value.payload.data)


def too_large(what: str, most: int = MAX_MESSAGE_BYTES) -> ToubaError:
    message = f"{what} is over the {most / MIB:g} MiB that a run on Temporal can carry"
    help = "Make it smaller, as by keeping content in a memory, or run without --temporal."
    return ToubaError(TOO_LARGE, message, help=help)


def still_running(run_id: str) -> ToubaError:
    help = f"Wait for it, or join it with `touba resume {run_id}` and press Ctrl-C."
    return ToubaError("RunBusy", f"run `{run_id}` is running", help=help)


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


def _digest(value: Any) -> str:
    return sha256(orjson.dumps(value, asdict, orjson.OPT_SORT_KEYS)).hexdigest()
