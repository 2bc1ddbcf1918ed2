"""Turning a run's events into `touba-trace-v1`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import orjson
from attrs import frozen

from touba.trace.events import CAPABILITY_PROFILE, TRACE_VERSION, Event

_EVENTS_PER_CHUNK = 200
_SCALARS = frozenset((str, int, float, bool, type(None)))
_LINE = (
    b'{"event_id":"event:RUN:%d","run_id":"RUN","sequence_index":%d,"kind":"%b",'
    b'"observed_at":"%b","payload":{%b%b%b}}'
)


@frozen
class Trace:
    run: Mapping[str, Any]
    events: Sequence[Event]

    def chunks(self) -> Iterator[bytes]:
        """The JSON text in pieces, so that a long trace is never in memory whole."""
        head = {
            "trace_protocol_version": TRACE_VERSION,
            "trace_capability_profile": CAPABILITY_PROFILE,
            "run": self.run,
        }
        yield orjson.dumps(head)[:-1] + b',"events":[\n'
        for start in range(0, len(self.events), _EVENTS_PER_CHUNK):
            yield (b",\n" if start else b"") + b",\n".join(self._lines(start))
        yield b"\n]}\n"

    def _lines(self, start: int) -> list[bytes]:
        """Most of an event's text repeats an earlier one's, so each part is encoded once."""
        run_id = orjson.dumps(self.run["run_id"])[1:-1].replace(b"%", b"%%")
        line = _LINE.replace(b"RUN", run_id)
        shared_texts: dict[int, bytes] = {}
        last_at, last_own, at_text, own_text = None, None, b"", b""
        lines = []
        events = self.events[start : start + _EVENTS_PER_CHUNK]
        for index, (at, kind, shared, own) in enumerate(events, start):
            if at != last_at:
                last_at, at_text = at, _time_text(at)
            if own is not last_own:
                last_own, own_text = own, orjson.dumps(own)[1:-1]
            if (shared_text := shared_texts.get(id(shared))) is None:
                shared_text = shared_texts[id(shared)] = orjson.dumps(shared)[1:-1]
            comma = b"," if own and shared else b""
            lines.append(
                line % (index + 1, index, kind.encode(), at_text, own_text, comma, shared_text)
            )
        return lines


class EventCopier:
    """Gives events as a trace would hold them, sharing nothing that can change with the run.

    It remembers what the events have in common, so use one for a batch and then drop it.
    """

    def __init__(self) -> None:
        self._nested: dict[int, tuple[Mapping[str, Any], bytes]] = {}
        """By `id`: a shared part, which this keeps alive, and the JSON of its containers."""
        self._at, self._at_text = -1.0, ""
        self._own: Mapping[str, Any] | None = None
        self._own_nested = b""

    def copy(self, run_id: str, index: int, event: Event) -> dict[str, Any]:
        at, kind, shared, own = event
        if at != self._at:
            self._at, self._at_text = at, _time_text(at).decode()
        if own is not self._own:
            self._own, self._own_nested = own, _nested_json(own)
        if (known := self._nested.get(id(shared))) is None:
            known = self._nested[id(shared)] = shared, _nested_json(shared)
        payload = {**own, **shared}
        if self._own_nested:
            payload |= orjson.loads(self._own_nested)
        if known[1]:
            payload |= orjson.loads(known[1])
        return {
            "event_id": f"event:{run_id}:{index + 1}",
            "run_id": run_id,
            "sequence_index": index,
            "kind": kind,
            "observed_at": self._at_text,
            "payload": payload,
        }


def event_json(run_id: str, index: int, event: Event) -> dict[str, Any]:
    return EventCopier().copy(run_id, index, event)


def _nested_json(part: Mapping[str, Any]) -> bytes:
    if _SCALARS.issuperset(map(type, part.values())):
        return b""
    return orjson.dumps({key: it for key, it in part.items() if type(it) not in _SCALARS})


def _time_text(at: float) -> bytes:
    seconds, microseconds = divmod(round(at * 1e6), 1_000_000)
    return b"%b.%06dZ" % (_second_text(seconds), microseconds)


@lru_cache(maxsize=1)
def _second_text(seconds: int) -> bytes:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)).encode()


def refused_admission(run_id: str, code: str, stage: str, at: float) -> Trace:
    """The trace of a run that never started."""
    air_fields = dict.fromkeys(("air_schema_version", "air_digest", "module_ref", "entry_ref"))
    run = {"run_id": run_id, **air_fields, "admission": "refused"}
    return Trace(run, [(at, "admission_refused", {"code": code, "stage": stage}, {})])
