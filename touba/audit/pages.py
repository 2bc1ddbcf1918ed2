"""Self-contained pages. A page carries its data as JSON, and its script sets only plain text."""

import json
from base64 import b64encode
from collections.abc import Hashable
from hashlib import sha256
from importlib.resources import files
from typing import Any, Generic, TypeVar

from touba.audit.calls import Call, is_refusal
from touba.audit.facts import DOUBTFUL_EVIDENCE
from touba.audit.lineage import Lineage, finding_json
from touba.audit.lines import iso_time, shown
from touba.audit.summary import Summary
from touba.trace.reading import RecordedEvent

K = TypeVar("K", bound=Hashable)

_SHOWN_ELSEWHERE = {"call_id", "parent_call_id", "fed_by", "source"}


def lineage_page(lineage: Lineage) -> str:
    sides = {"origins": lineage.origins, "impact": lineage.impact, "refused": lineage.refused}
    data = {side: [finding_json(it) for it in findings] for side, findings in sides.items()}
    about = {"digest": lineage.digest, "runs": lineage.runs_searched, "notes": lineage.notes}
    listed = json.dumps(list(lineage.revoke), indent=2)
    revoke = {"revoke": f'"revoked_digests": {listed}', "revoked": len(lineage.revoke)}
    return _page("lineage", _all_shown(data | about | {"memories": lineage.memories}) | revoke)


def trace_page(summary: Summary) -> str:
    about = {
        "run": summary.trace.run,
        "status": summary.status,
        "reason": summary.reason,
        "started": iso_time(summary.calls[0].start),
        "events": len(summary.trace.events),
        "counters": summary.counters,
        "counterLines": summary.counter_lines(),
        "evidence": summary.evidence,
        "doubtful": list(DOUBTFUL_EVIDENCE),
        "notes": summary.trace.notes,
    }
    return _page("trace", _all_shown(about) | _Packer(summary).pack())


class _Table(dict[K, int], Generic[K]):
    """Numbers each distinct value, so that a page holds it once."""

    def __missing__(self, key: K) -> int:
        self[key] = len(self)
        return self[key]


class _Packer:
    """Lays a long run out small. `trace.js` unpacks the same positions."""

    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self.texts: _Table[str] = _Table()
        self.payloads: _Table[tuple[int, ...]] = _Table()
        self.origin = summary.calls[0].start or 0
        joins = [it for it in summary.trace.events if it.kind == "influence_joined"]
        self.joins = [it.texts("fed_by") for it in joins]
        self.places = {it.text("call_id"): ~index for index, it in enumerate(joins)}
        self.places |= {call.call_id: call.index for call in summary.calls if call.call_id}

    def pack(self) -> dict[str, Any]:
        texts = self.texts
        return {
            "calls": [self._call(call) for call in self.summary.calls],
            "joins": [self._places(ids) for ids in self.joins],
            "refusals": [
                [call.index, *(texts[text] for text in refusal)]
                for call, refusal in self.summary.refusals
            ],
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
        ]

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


def _all_shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {shown(key): _all_shown(it) for key, it in value.items()}
    if isinstance(value, list):
        return [_all_shown(it) for it in value]
    return shown(value) if isinstance(value, str) else value


def _page(name: str, data: dict[str, Any]) -> str:
    style = _asset("page.css") + _asset(f"{name}.css")
    script = _asset("page.js") + _asset(f"{name}.js")
    policy = (
        f"default-src 'none'; script-src {_allow(script)}; style-src {_allow(style)}; "
        "base-uri 'none'; form-action 'none'"
    )
    # Without a `<`, no text in the data can end the element that holds it.
    inert = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Touba {name}</title>\n<style>{style}</style>\n</head>\n<body>\n"
        "<noscript>This page needs JavaScript. It loads nothing from the network.</noscript>\n"
        f'<script type="application/json" id="data">{inert}</script>\n'
        f"<script>{script}</script>\n</body>\n</html>\n"
    )


def _asset(name: str) -> str:
    return files("touba.audit").joinpath("assets", name).read_text(encoding="utf-8")


def _allow(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"
