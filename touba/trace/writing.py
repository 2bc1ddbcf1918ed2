"""Turning a run's events into `touba-trace-v1`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import orjson
from attrs import frozen

from touba.trace.events import CAPABILITY_PROFILE, TRACE_VERSION, Event

_EVENTS_PER_CHUNK = 1000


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
        run_id = self.run["run_id"]
        return [
            orjson.dumps(
                {
                    "event_id": f"event:{run_id}:{index + 1}",
                    "run_id": run_id,
                    "sequence_index": index,
                    "kind": kind,
                    "observed_at": datetime.fromtimestamp(at, UTC),
                    "payload": {**own, **shared},
                },
                option=orjson.OPT_UTC_Z,
            )
            for index, (at, kind, shared, own) in enumerate(
                self.events[start : start + _EVENTS_PER_CHUNK], start
            )
        ]


def refused_admission(run_id: str, code: str, stage: str, at: float) -> Trace:
    """The trace of a run that never started."""
    air_fields = dict.fromkeys(("air_schema_version", "air_digest", "module_ref", "entry_ref"))
    run = {"run_id": run_id, **air_fields, "admission": "refused"}
    return Trace(run, [(at, "admission_refused", {"code": code, "stage": stage}, {})])
