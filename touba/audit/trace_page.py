"""The data of the page of one run."""

from collections.abc import Hashable, Iterable
from typing import Any, Generic, TypeVar

from touba.audit.accesses import Access
from touba.audit.calls import Call, is_refusal
from touba.audit.facts import DOUBTFUL_EVIDENCE, Fact, facts_of
from touba.audit.lines import joined, shown
from touba.audit.overview import accesses_by_call, run_overview
from touba.audit.pages import all_shown, page
from touba.audit.summary import Summary
from touba.host.resources import bare_digest
from touba.trace.reading import RecordedEvent

K = TypeVar("K", bound=Hashable)

_SCRIPTS = ("trace_data", "trace_filters", "trace_views", "trace_details", "trace")
_SHOWN_ELSEWHERE = {"call_id", "parent_call_id", "fed_by", "source"}


def trace_page(summary: Summary) -> str:
    accesses = accesses_by_call(summary)
    about = {
        "run": summary.trace.run,
        "status": summary.status,
        "reason": summary.reason,
        "started": summary.calls[0].start,
        "events": len(summary.trace.events),
        "counterLines": summary.counter_lines(),
        "doubtful": DOUBTFUL_EVIDENCE,
        "warnings": summary.warnings,
        "overview": run_overview(summary, accesses),
    }
    return page("trace", _SCRIPTS, all_shown(about) | _Packer(summary).pack(accesses))


class _Table(dict[K, int], Generic[K]):
    """Numbers each distinct value, so that a page holds it once."""

    def __missing__(self, key: K) -> int:
        self[key] = len(self)
        return self[key]


class _Packer:
    """Lays a long run out small. `trace_data.js` unpacks the same positions."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.texts: _Table[str] = _Table()
        self.payloads: _Table[tuple[int, ...]] = _Table()
        self.facts: _Table[Fact] = _Table()
        self.origin = summary.calls[0].start or 0
        joins = [it for it in summary.trace.events if it.kind == "influence_joined"]
        self.joins = [it.texts("fed_by") for it in joins]
        self.places = {it.text("call_id"): ~index for index, it in enumerate(joins)}
        self.places |= {call.call_id: call.index for call in summary.calls if call.call_id}

    def pack(self, accesses: dict[Call, list[Access]]) -> dict[str, Any]:
        texts = self.texts
        return {
            "calls": [self._call(call) for call in self.summary.calls],
            "joins": [self._places(ids) for ids in self.joins],
            "refusals": [
                [call.index, texts[it.code or it.event], texts[it.explanation]]
                for call, it in self.summary.refusals
            ],
            "accesses": [self._access(call, it) for call in accesses for it in accesses[call]],
            "facts": [[texts[part] for part in fact] for fact in self.facts],
            "payloads": list(self.payloads),
            "texts": [shown(text) for text in texts],
        }

    def _call(self, call: Call) -> list[Any]:
        labels = (call.kind, call.name, call.ref, call.source, call.status, call.code)
        return [
            call.parent.index if call.parent else -1,
            *(self.texts[label] for label in labels),
            self._offset(call.start),
            call.milliseconds,
            self._places([it for event in call.events for it in event.texts("fed_by")]),
            [self._payload(event) for event in call.events],
            [self._offset(event.at) for event in call.events],
            [self.facts[fact] for fact in facts_of(call)],
        ]

    def _access(self, call: Call, access: Access) -> list[Any]:
        labels = (access.memory_ref, access.partition, access.mode, access.outcome)
        events = access.events
        return [
            call.index,
            *(self.texts[label] for label in labels),
            self._distinct(joined(it.text("source_kind"), it.text("source_ref")) for it in events),
            self._distinct(it.text("integrity_evidence") for it in events),
            self._distinct(bare_digest(it.text("digest")) for it in events),
        ]

    def _distinct(self, texts: Iterable[str]) -> list[int]:
        return [self.texts[text] for text in dict.fromkeys(texts) if text]

    def _payload(self, event: RecordedEvent) -> int:
        packed = [is_refusal(event), self.texts[event.kind]]
        for key, value in event.payload.items():
            if key not in _SHOWN_ELSEWHERE and value not in (None, []):
                packed += self.texts[key], self.texts[_as_text(value)]
        return self.payloads[tuple(packed)]

    def _places(self, ids: list[str]) -> list[int]:
        return [self.places[it] for it in ids if it in self.places]

    def _offset(self, at: float | None) -> float | None:
        return None if at is None else round((at - self.origin) * 1000, 2)


def _as_text(value: Any, depth: int = 3) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join([_as_text(it, depth - 1) for it in value]) if depth else "…"
    if isinstance(value, dict):
        pairs = (f"{key}={_as_text(it, depth - 1)}" for key, it in value.items())
        return " ".join(pairs) if depth else "…"
    return str(value).lower()
