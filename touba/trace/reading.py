"""Reading `touba-trace-v1` files, which anyone may have written."""

import errno
import json
import os
import re
import stat
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from attrs import frozen

from touba.diagnostics import ToubaError
from touba.documents.files import MIB, read_text
from touba.trace.events import TRACE_VERSION

MAX_TRACE_BYTES = 1024 * MIB
SEAL_LOG_NAME = "seals.log"
VERSION_KEY = "trace_protocol_version"

# Lineage follows these keys, so passing over a mistyped one would lose a link unnoticed.
_LINKING_TEXTS = ("call_id", "parent_call_id", "memory_ref", "partition", "operation", "digest")
_REFUSED_EVENT = ("trigger_event_received", "admission_refused")
_TEXT_OR_NULL = (str, type(None))
_LARGEST_NUMBER = 2**53
_START_OF_A_TRACE = re.compile(rb'\W*"%b"' % VERSION_KEY.encode())


class RecordedEvent(NamedTuple):
    kind: str
    at: float | None
    """Seconds since the epoch."""
    payload: dict[str, Any]

    def text(self, key: str) -> str:
        """A text of the payload, or "" if it is absent or something else."""
        value = self.payload.get(key)
        return value if type(value) is str else ""

    def texts(self, key: str) -> list[str]:
        return _texts(self.payload.get(key))

    def lists(self, key: str) -> dict[str, list[str]]:
        """An object of lists of texts, such as each argument's untrusted sources."""
        if type(found := self.payload.get(key)) is not dict:
            return {}
        return {name: _texts(values) for name, values in found.items()}

    def number(self, key: str) -> float:
        value = self.payload.get(key, 0)
        return value if type(value) in (int, float) and 0 <= value <= _LARGEST_NUMBER else 0


def _texts(values: Any) -> list[str]:
    return [it for it in values if type(it) is str] if type(values) is list else []


@frozen
class RecordedTrace:
    name: str
    run: dict[str, str]
    events: list[RecordedEvent]
    notes: list[str]
    """Signs that the trace is not the whole run."""

    @property
    def run_id(self) -> str:
        return self.run["run_id"]

    @property
    def start(self) -> RecordedEvent:
        """The `run_started` event, or an empty one if that is lost."""
        first = self.events[0]
        return first if first.kind == "run_started" else RecordedEvent("run_started", None, {})

    @property
    def principal(self) -> dict[str, str]:
        found = self.start.payload.get("principal")
        return {k: it for k, it in found.items() if type(it) is str} if type(found) is dict else {}

    @property
    def is_session(self) -> bool:
        return bool(self.start.payload.get("session"))


def open_regular(path: Path, flags: int = os.O_RDONLY) -> BinaryIO:
    """Open a file, and refuse a pipe or a device, which might never end."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "it is not a regular file")
    return open(descriptor, "r+b", 0) if flags & os.O_RDWR else open(descriptor, "rb")


def read_json(path: Path) -> Any:
    """The value of a JSON file that may be a very long trace. A fault quotes none of the file."""
    if os.path.isfile(path) and os.path.getsize(path) > MAX_TRACE_BYTES:
        message = f"{path} is over the limit of {MAX_TRACE_BYTES // MIB} MiB"
        help = (
            "Touba writes one event a line, so `grep` can still search it for a digest or a kind. "
            "For traces that fit, split the work into runs of under 400,000 tool calls."
        )
        raise ToubaError("AuditFileUnreadable", message, help=help)
    text = read_text(path, code="AuditFileUnreadable", max_bytes=MAX_TRACE_BYTES)
    try:
        return json.loads(text, object_hook=_shrink)
    except json.JSONDecodeError as error:
        fault = f"{path}, line {error.lineno}, column {error.colno}: not JSON: {error.msg.lower()}"
    except (RecursionError, ValueError):
        fault = f"{path}: the JSON is nested too deeply, or holds too long a number"
    help = "If the file was cut short or edited, get a fresh copy."
    raise ToubaError("AuditFileUnreadable", fault, help=help)


def _shrink(mapping: dict[str, Any]) -> dict[str, Any]:
    """Share an event's texts with the others as it is parsed, so that a long trace fits."""
    if "sequence_index" in mapping and type(payload := mapping.get("payload")) is dict:
        for key, value in payload.items():
            if type(value) is str:
                payload[key] = sys.intern(value)
        mapping["event_id"] = mapping["run_id"] = None
    return mapping


def trace_within(value: Any) -> Any | None:
    """The trace that a JSON value is, or that a `touba exec --output json` envelope holds."""
    for candidate in (value, value.get("trace")) if isinstance(value, dict) else ():
        # A trace that lost its version key is a damaged trace, and not some other file.
        if isinstance(candidate, dict) and (
            VERSION_KEY in candidate
            or ({"run", "events"} <= candidate.keys() and "schema_version" not in candidate)
        ):
            return candidate
    return None


def holds_trace(path: Path) -> bool:
    """Whether a file is a trace under any name, or a `.json` file too damaged to tell."""
    is_draft = path.name.startswith(".") and path.suffix == ".tmp"
    if is_draft or not os.path.isfile(path):
        return False
    is_json = path.suffix.lower() == ".json"
    try:
        with path.open("rb") as file:
            if _START_OF_A_TRACE.match(file.read(256)):
                return True
        return is_json and trace_within(read_json(path)) is not None
    except (OSError, ToubaError):
        return is_json


def trace_from(value: Any, name: str = "the trace") -> RecordedTrace:
    """Check the shape of a parsed trace."""
    trace = trace_within(value)
    if trace is None or trace.get(VERSION_KEY) != TRACE_VERSION:
        raise _invalid(name, f"$.{VERSION_KEY}", f'"{TRACE_VERSION}"')
    run, written = trace.get("run"), trace.get("events")
    if not isinstance(run, dict) or not isinstance(run.get("run_id"), str):
        raise _invalid(name, "$.run.run_id", "a string")
    if not isinstance(written, list) or not written:
        raise _invalid(name, "$.events", "a list of at least one event")
    events = [_event(it, name, index) for index, it in enumerate(written)]
    texts = {key: it for key, it in run.items() if isinstance(it, str)}
    return RecordedTrace(name, texts, events, _signs_of_loss(written))


def _event(written: Any, name: str, index: int) -> RecordedEvent:
    if type(written) is not dict or type(written.get("kind")) is not str:
        raise _invalid(name, f"$.events[{index}]", 'an object with a "kind"')
    payload = written.get("payload")
    if payload is None:
        payload = {}
    elif type(payload) is not dict:
        raise _invalid(name, f"$.events[{index}].payload", "an object")
    for key in _LINKING_TEXTS:
        if key in payload and type(payload[key]) not in _TEXT_OR_NULL:
            raise _invalid(name, f"$.events[{index}].payload.{key}", "a string")
    feeders = payload.get("fed_by")
    if feeders is not None and (
        type(feeders) is not list or any(type(it) is not str for it in feeders)
    ):
        raise _invalid(name, f"$.events[{index}].payload.fed_by", "a list of strings")
    try:
        at = _seconds(written.get("observed_at"))
    except (TypeError, ValueError, OverflowError):
        raise _invalid(name, f"$.events[{index}].observed_at", "an ISO 8601 time") from None
    return RecordedEvent(sys.intern(written["kind"]), at, payload)


def _seconds(written: Any) -> float | None:
    if written is None:
        return None
    moment = datetime.fromisoformat(written)
    if not 1970 <= moment.year < 9999:
        raise ValueError("a time that not every platform can print")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _signs_of_loss(written: list[dict[str, Any]]) -> list[str]:
    notes = []
    first = written[0].get("sequence_index")
    for index, event in enumerate(written):
        if not isinstance(first, int | float) or event.get("sequence_index") != first + index:
            notes.append(f"sequence_index breaks at $.events[{index}]: events are missing or moved")
            break
    # A trigger's refusal of an event comes before any run.
    is_refused_event = (written[0]["kind"], written[-1]["kind"]) == _REFUSED_EVENT
    if written[0]["kind"] not in ("run_started", "admission_refused") and not is_refused_event:
        notes.append("the start of the run is missing")
    if written[-1]["kind"] not in ("run_completed", "admission_refused"):
        notes.append("the end of the run is missing")
    return notes


def _invalid(name: str, place: str, expected: str) -> ToubaError:
    help = "Use the file as `touba exec --trace-out` wrote it."
    return ToubaError("TraceInvalid", f"{name}: {place}: expected {expected}", help=help)
