"""Where a fact came from, and what it may have influenced."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Any

from attrs import Factory, define, frozen

from touba.audit.influence import STEP_KINDS, Influence, Step, Stored
from touba.audit.lines import iso_time
from touba.host.resources import bare_digest
from touba.trace.reading import trace_from

LINEAGE_VERSION = "touba-lineage-v1"


@define(eq=False)
class Finding:
    """A step that the search reached, with the first way that it did."""

    step: Step
    via: "Finding | None"
    """The finding one nearer to the fact; None for a read or write of the fact itself."""
    through: Stored | None
    """The stored text that links the two; None where one fed the other within a run."""
    id: str = ""
    onward: list["Finding"] = Factory(list)


@frozen
class Lineage:
    digest: str
    origins: list[Finding]
    impact: list[Finding]
    refused: list[Finding]
    """Calls in which an integrity policy refused the fact, or a text derived from it."""
    revoke: dict[str, list[str]]
    """The fact and each text derived from it, with the memories that it was seen in."""
    reached: list[Step]
    """Every step on either side, joins included."""
    runs_searched: int
    notes: list[str]
    """Why the answer may be incomplete."""

    @property
    def memories(self) -> list[str]:
        return sorted({memory for memories in self.revoke.values() for memory in memories})

    def to_json(self) -> dict[str, Any]:
        def items(findings: list[Finding], *, tools: bool) -> list[dict[str, Any]]:
            return [finding_json(it) for it in findings if (it.step.kind == "tool") == tools]

        return {
            "schema_version": LINEAGE_VERSION,
            "digest": self.digest,
            "origins": items(self.origins, tools=True),
            "impact": items(self.impact, tools=True),
            "models_and_people": items(self.origins + self.impact, tools=False),
            "refused": items(self.refused, tools=True),
            "revoked_digests": list(self.revoke),
            "memories": self.memories,
            "runs_searched": self.runs_searched,
            "notes": self.notes,
        }


def digest_of(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogateescape")).hexdigest()


def lineage(digest: str, traces: Iterable[Any]) -> dict[str, Any]:
    """What `touba lineage --format json` prints, for traces that are already parsed."""
    influence = Influence()
    for trace in traces:
        influence.add(trace_from(trace))
    return follow(digest, influence).to_json()


def follow(digest: str, influence: Influence, notes: Iterable[str] = ()) -> Lineage:
    digest = bare_digest(digest)
    steps = sorted(influence.steps(), key=lambda it: (it.at or 0, it.run_id))
    # Going back, a read reaches the writes up to its time. Going forward, time is negated so that
    # the same rule takes a write to the reads from its time on.
    origins, behind = _search(
        digest,
        _Waiting((stored, at, step) for step in steps for stored, at in step.writes.items()),
        lambda step: step.reads.items(),
        lambda step: step.fed_by,
    )
    impact, ahead = _search(
        digest,
        _Waiting((stored, -at, step) for step in steps for stored, at in step.reads.items()),
        lambda step: ((stored, -at) for stored, at in step.writes.items()),
        lambda step: step.feeds,
    )
    revoke = _to_revoke(digest, origins, impact)
    refused = [
        Finding(step, None, stored)
        for step in steps
        if (stored := next((it for it in step.refused if it.digest in revoke), None))
    ]
    for side, findings in (("origin", origins), ("impact", impact), ("refused", refused)):
        for number, finding in enumerate(findings, 1):
            finding.id = f"{side}-{number}"
    reached, notes = list(behind | ahead), [*notes, *_blind_spots(influence, ahead)]
    return Lineage(digest, origins, impact, refused, revoke, reached, len(influence.runs), notes)


class _Waiting:
    """Accesses that a search has yet to reach. Each is handed out once, which keeps it linear."""

    def __init__(self, accesses: Iterable[tuple[Stored, float, Step]]) -> None:
        self.queues: dict[Stored, deque[tuple[float, Step]]] = defaultdict(deque)
        for stored, at, step in sorted(accesses, key=lambda access: access[1]):
            self.queues[stored].append((at, step))

    def take(self, stored: Stored, until: float) -> list[Step]:
        queue, taken = self.queues.get(stored), []
        while queue and queue[0][0] <= until:
            taken.append(queue.popleft()[1])
        return sorted(taken, key=lambda step: step.at or 0)


def _search(
    digest: str,
    waiting: _Waiting,
    crossings: Callable[[Step], Iterable[tuple[Stored, float]]],
    neighbours: Callable[[Step], list[Step]],
) -> tuple[list[Finding], dict[Step, None]]:
    """Go breadth first, within runs by `neighbours` and between them by `crossings`."""
    findings: list[Finding] = []
    seen: dict[Step, None] = {}
    pending: deque[tuple[Step, Finding | None]] = deque()

    def reach(steps: list[Step], via: Finding | None, through: Stored | None) -> None:
        for step in steps:
            if step in seen:
                continue
            seen[step] = None
            if step.kind not in STEP_KINDS:
                pending.appendleft((step, via))
                continue
            findings.append(finding := Finding(step, via, through))
            pending.append((step, finding))
            if via:
                via.onward.append(finding)

    for stored in sorted(it for it in waiting.queues if it.digest == digest):
        reach(waiting.take(stored, math.inf), None, stored)
    while pending:
        step, finding = pending.popleft()
        reach(neighbours(step), finding, None)
        for stored, at in crossings(step):
            reach(waiting.take(stored, at), finding, stored)
    return findings, seen


def _to_revoke(digest: str, origins: list[Finding], impact: list[Finding]) -> dict[str, list[str]]:
    held = [it for found in origins for it in found.step.writes if it.digest == digest]
    for found in impact:
        held += [it for it in found.step.reads if it.digest == digest]
        held += found.step.writes
    memories: dict[str, set[str]] = {digest: set()}
    for stored in held:
        memories.setdefault(stored.digest, set()).add(stored.memory_ref)
    return {digest: sorted(refs) for digest, refs in memories.items()}


def _blind_spots(influence: Influence, influenced: Iterable[Step]) -> Iterator[str]:
    if count := len(influence.runs_without_links):
        yield (
            f"the traces of {count:,} of the runs do not say what fed each call, "
            "so only their own reads and writes were followed"
        )
    for ref in sorted({step.ref for step in influenced if step.writes_unseen}):
        yield (
            f"{ref} wrote to a memory without a digest, so that text was not followed: "
            'give its manifest entry a "content" path'
        )


def finding_json(finding: Finding) -> dict[str, Any]:
    step = finding.step
    return {
        "id": finding.id,
        "via": finding.via and finding.via.id,
        "through": finding.through and finding.through._asdict(),
        "kind": step.kind,
        "run_id": step.run_id,
        "tool_ref": (step.ref or None) if step.kind in ("tool", "approval") else None,
        "model": step.ref if step.kind == "model" else None,
        "call_id": step.call_id,
        "entry_ref": step.entry_ref or None,
        "agent_ref": step.agent_ref or None,
        "source": step.source or None,
        "trace": step.trace,
        "started_at": iso_time(step.at),
        "status": step.status,
        "code": step.code or None,
        "approvers": step.approvers,
        "answered_by": step.people[0] if step.kind == "question" and step.people else None,
        "reported_sources": list(step.reported_sources),
        "reads": [it._asdict() for it in step.reads],
        "writes": [it._asdict() for it in step.writes],
        "write_uncertain": step.uncertain and bool(step.writes),
    }
