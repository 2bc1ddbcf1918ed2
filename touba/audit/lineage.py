"""Where a fact came from, and what it may have influenced."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from typing import Any

from attrs import Factory, define, frozen

from touba.audit.blind_spots import blind_spots, unlisted_runs, untraced_writers
from touba.audit.influence import STEP_KINDS, Influence, Run, Step, Stored
from touba.audit.lines import iso_time
from touba.audit.seals import SealReport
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
    principal: dict[str, str]
    seals: SealReport | None

    @property
    def memories(self) -> list[str]:
        return sorted({memory for memories in self.revoke.values() for memory in memories})

    def to_json(self) -> dict[str, Any]:
        def items(findings: list[Finding], *, tools: bool) -> list[dict[str, Any]]:
            return [finding_json(it) for it in findings if (it.step.kind == "tool") == tools]

        return {
            "schema_version": LINEAGE_VERSION,
            "seals": self.seals and self.seals.to_json(),
            "digest": self.digest,
            "principal": self.principal or None,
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


def follow(
    digest: str,
    influence: Influence,
    notes: Iterable[str] = (),
    principal: Mapping[str, str] | None = None,
    seals: SealReport | None = None,
) -> Lineage:
    """With a principal, the search goes through every run but lists only that one's steps."""
    digest, principal = bare_digest(digest), dict(principal or {})
    runs = {run for run in influence.runs if principal.items() <= run.principal.items()}
    steps = sorted(influence.steps(), key=lambda it: (it.at or 0, it.run.run_id))
    # Going back, a read reaches the writes up to its time. Going forward, time is negated so that
    # the same rule takes a write to the reads from its time on.
    back = _Search(
        _Waiting((stored, at, step) for step in steps for stored, at in step.writes.items()),
        lambda step: step.reads.items(),
        lambda step: step.fed_by,
        runs,
    )
    forward = _Search(
        _Waiting((stored, -at, step) for step in steps for stored, at in step.reads.items()),
        lambda step: ((stored, -at) for stored, at in step.writes.items()),
        lambda step: step.feeds,
        runs,
    )
    origins, impact = back.start_from(digest), forward.start_from(digest)
    revoke = _to_revoke(digest, origins, impact)
    refused = [
        Finding(step, None, stored)
        for step in steps
        if step.run in runs
        if (stored := next((it for it in step.refused if it.digest in revoke), None))
    ]
    for side, findings in (("origin", origins), ("impact", impact), ("refused", refused)):
        for number, finding in enumerate(findings, 1):
            finding.id = f"{side}-{number}"
    reached = [it for it in back.seen | forward.seen if it.run in runs]
    notes = [
        *(seals.warnings if seals else ()),
        *notes,
        *unlisted_runs(principal, runs, back.sharing | forward.sharing),
        *untraced_writers(digest, influence, back.seen, reached),
        *blind_spots(influence, runs, back.seen, forward.seen),
    ]
    return Lineage(
        digest, origins, impact, refused, revoke, reached, len(runs), notes, principal, seals
    )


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


@define
class _Search:
    """Goes breadth first, within runs by `neighbours` and between them by `crossings`."""

    waiting: _Waiting
    crossings: Callable[[Step], Iterable[tuple[Stored, float]]]
    neighbours: Callable[[Step], list[Step]]
    listed_runs: set[Run]
    seen: dict[Step, None] = Factory(dict)
    sharing: set[Run] = Factory(set)
    """The runs that are not listed, but that the search met through a shared memory."""
    _findings: list[Finding] = Factory(list)
    _pending: deque[tuple[Step, Finding | None]] = Factory(deque)

    def start_from(self, digest: str) -> list[Finding]:
        for stored in sorted(it for it in self.waiting.queues if it.digest == digest):
            self._reach(self.waiting.take(stored, math.inf), None, stored)
        while self._pending:
            step, finding = self._pending.popleft()
            self._reach(self.neighbours(step), finding, None)
            for stored, at in self.crossings(step):
                taken = self.waiting.take(stored, at)
                self._reach(taken, finding, stored)
                if step.run not in self.listed_runs and self.listed_runs & {it.run for it in taken}:
                    self.sharing.add(step.run)
        return self._findings

    def _reach(self, steps: list[Step], via: Finding | None, through: Stored | None) -> None:
        for step in steps:
            if step in self.seen:
                continue
            self.seen[step] = None
            is_listed = step.run in self.listed_runs
            if not is_listed and through and (via or not through.partition):
                self.sharing.add(step.run)
            if step.kind not in STEP_KINDS or not is_listed:
                self._pending.appendleft((step, via))
                continue
            self._findings.append(finding := Finding(step, via, through))
            self._pending.append((step, finding))
            if via:
                via.onward.append(finding)


def _to_revoke(digest: str, origins: list[Finding], impact: list[Finding]) -> dict[str, list[str]]:
    held = [it for found in origins for it in found.step.writes if it.digest == digest]
    for found in impact:
        held += [it for it in found.step.reads if it.digest == digest]
        held += found.step.writes
    memories: dict[str, set[str]] = {digest: set()}
    for stored in held:
        memories.setdefault(stored.digest, set()).add(stored.memory_ref)
    return {digest: sorted(refs) for digest, refs in memories.items()}


def finding_json(finding: Finding) -> dict[str, Any]:
    step = finding.step
    return {
        "id": finding.id,
        "via": finding.via and finding.via.id,
        "through": finding.through and finding.through.to_json(),
        "kind": step.kind,
        "run_id": step.run.run_id,
        "run_started_at": iso_time(step.run.started_at),
        "principal": step.run.principal or None,
        "tool_ref": (step.ref or None) if step.kind in ("tool", "approval") else None,
        "model": step.ref if step.kind == "model" else None,
        "call_id": step.call_id,
        "entry_ref": step.run.entry_ref or None,
        "agent_ref": step.agent_ref or None,
        "source": step.source or None,
        "trace": step.trace,
        "started_at": iso_time(step.at),
        "status": step.status,
        "code": step.code or None,
        "approvers": step.approvers,
        "answered_by": step.people[0] if step.kind == "question" and step.people else None,
        "reported_sources": list(step.reported_sources),
        "reads": [it.to_json() for it in step.reads],
        "writes": [it.to_json() for it in step.writes],
        "write_uncertain": step.uncertain and bool(step.writes),
        "untrusted": step.untrusted or {},
        "confined": step.is_confined,
    }
