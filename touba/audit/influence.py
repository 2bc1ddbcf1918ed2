"""Who fed whom in each run, and which texts each tool call read and wrote."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from attrs import Factory, define

from touba.audit.calls import Call, calls_of
from touba.host.resources import bare_digest
from touba.trace.reading import RecordedEvent, RecordedTrace

STEP_KINDS = ("tool", "model", "approval", "question")
# A handler has not started until the last of these.
_BEFORE_DISPATCH = ("call_started", "memory_lock_waited", "tool_binding_authorized")
_MOST_APPROVERS = 100
_BY_A_PERSON = (
    "human_approval_approved",
    "tool_approval_authorized",
    "user_interaction_answered",
)
_SOURCE_KEYS = ("memory_ref", "operation", "source_kind", "source_ref", "writer_ref", "written_at")


class Stored(NamedTuple):
    """A text in a memory. Runs are joined on this."""

    memory_ref: str
    digest: str


@define(eq=False)
class Step:
    """A tool call, a model call, a person's answer, or a join of several."""

    run_id: str
    call_id: str
    kind: str = "join"
    ref: str = ""
    entry_ref: str = ""
    agent_ref: str = ""
    source: str = ""
    trace: str = ""
    status: str = "unfinished"
    code: str = ""
    at: float | None = None
    people: tuple[str, ...] = ()
    """Who approved or answered. A join has the approvers that it stands for."""
    reported_sources: tuple[dict[str, str], ...] = ()
    uncertain: bool = False
    """Whether its writes only may have happened."""
    writes_unseen: bool = False
    """Whether it wrote to a memory and the trace has no digest of what."""
    reads: dict[Stored, float] = Factory(dict)
    """The latest time at which each text could have been read."""
    writes: dict[Stored, float] = Factory(dict)
    """The earliest time at which each text could have been written."""
    refused: tuple[Stored, ...] = ()
    """What an integrity policy kept from the program or from the memory."""
    fed_by: list["Step"] = Factory(list)
    feeds: list["Step"] = Factory(list)

    @property
    def approvers(self) -> list[str]:
        gates = [self, *(it for it in self.fed_by if it.kind in ("approval", "join"))]
        return [] if self.kind == "question" else sorted({p for it in gates for p in it.people})


class Influence:
    """The steps of many runs. It keeps no trace, so they can be added one at a time."""

    def __init__(self) -> None:
        self.runs: dict[str, dict[str, Step]] = {}
        self.runs_without_links: set[str] = set()

    def steps(self) -> Iterator[Step]:
        for steps in self.runs.values():
            yield from steps.values()

    def add(self, trace: RecordedTrace) -> None:
        """Several traces of one run, such as before and after a resume, merge into one."""
        steps = self.runs.setdefault(trace.run_id, {})

        def step_named(call_id: str) -> Step:
            if call_id not in steps:
                steps[call_id] = Step(trace.run_id, call_id)
            return steps[call_id]

        times = _increasing_times(trace.events)
        for call in calls_of(trace):
            call.children.clear()  # Without the cycle, a trace is freed as soon as it is added.
            if call.kind in STEP_KINDS:
                _describe(step_named(call.call_id or f"#{call.index}"), call, trace, times)
                if not call.call_id:
                    self.runs_without_links.add(trace.run_id)
        links = [it for it in trace.events if it.payload.get("fed_by") and it.text("call_id")]
        # What fed a skill or an agent matters only if something names it in turn.
        named = {call_id for event in links for call_id in event.texts("fed_by")}
        feeders: dict[str, list[str]] = defaultdict(list)
        for event in links:
            feeders[event.text("call_id")] += event.texts("fed_by")
        for call_id, ids in feeders.items():
            if call_id in steps or call_id in named:
                _link(step_named(call_id), map(step_named, ids))


def _link(step: Step, feeders: Iterable[Step]) -> None:
    known = set(step.fed_by)
    for feeder in dict.fromkeys(feeders):
        if feeder not in known:
            step.fed_by.append(feeder)
            feeder.feeds.append(step)
    if step.kind == "join":
        step.people = tuple(step.approvers[:_MOST_APPROVERS])


def _increasing_times(events: list[RecordedEvent]) -> dict[int, float]:
    """Each event's time by its `id`, nudged so that the run's order survives a coarse clock."""
    times, latest = {}, 0.0
    for event in events:
        if event.at is not None:
            times[id(event)] = latest = max(event.at, math.nextafter(latest, math.inf))
    return times


def _describe(step: Step, call: Call, trace: RecordedTrace, times: dict[int, float]) -> None:
    by_kind: dict[str, list[RecordedEvent]] = defaultdict(list)
    for event in call.events:
        by_kind[event.kind].append(event)
    if step.status == "unfinished" or call.status == "completed":
        step.kind, step.ref, step.source, step.trace = call.kind, call.ref, call.source, trace.name
        step.status, step.code = call.status, call.code
        step.at = call.start if step.at is None else step.at
        step.entry_ref = trace.run.get("entry_ref", "")
        step.agent_ref = call.events[0].text("agent_ref")
        people = (it.text("subject_ref") for kind in _BY_A_PERSON for it in by_kind.get(kind, ()))
        step.people = tuple(filter(None, people))
        step.reported_sources = tuple(
            {key: it.text(key) for key in _SOURCE_KEYS if it.text(key)}
            for it in by_kind["memory_provenance_observed"]
        )
        step.uncertain = call.status != "completed"
    _note_contents(step, call, by_kind, times)
    if call.status == "completed" or by_kind["memory_write_uncertain"]:
        granted = by_kind["memory_access_authorized"]
        written = {it.text("memory_ref") for it in granted if it.text("access") != "read"}
        step.writes_unseen = bool(written - {it.memory_ref for it in step.writes})


def _note_contents(
    step: Step, call: Call, by_kind: dict[str, list[RecordedEvent]], times: dict[int, float]
) -> None:
    contents = list(_contents(by_kind))
    dispatched = -math.inf
    for event in call.events:
        if event.kind in _BEFORE_DISPATCH:
            dispatched = times.get(id(event), dispatched)
        if event.kind == "tool_binding_authorized":  # The first attempt may already have written.
            break
    for event in contents:
        if event.text("operation") != "read":
            _keep_earliest(step.writes, _stored(event), dispatched)
    reads = [it for it in contents if it.text("operation") == "read"]
    if refusals := by_kind["memory_integrity_refused"]:
        step.refused = tuple({_stored(it): None for it in refusals + reads if it.text("digest")})
        # The program never saw a refused read, but the same handler may have written from it.
        reads = [it for it in refusals + reads if step.writes and it.text("operation") == "read"]
    for event in reads:
        if event.text("digest"):
            _keep_earliest(step.reads, _stored(event), times.get(id(event), math.inf))


def _contents(by_kind: dict[str, list[RecordedEvent]]) -> Iterator[RecordedEvent]:
    """Digests that the runtime computed, and reported ones where it computed none."""
    computed = by_kind["memory_content_observed"]
    covered = {(it.text("memory_ref"), it.text("operation")) for it in computed}
    yield from (it for it in computed if it.text("digest"))
    for event in by_kind["memory_integrity_observed"]:
        judged = (event.text("integrity_evidence"), event.text("evidence_by"))
        if (
            event.text("digest")
            and judged != ("digest_mismatch", "runtime")
            and (event.text("memory_ref"), event.text("operation")) not in covered
        ):
            yield event


def _stored(event: RecordedEvent) -> Stored:
    return Stored(event.text("memory_ref"), bare_digest(event.text("digest")))


def _keep_earliest(times: dict[Stored, float], stored: Stored, time: float) -> None:
    times[stored] = min(time, times.get(stored, math.inf))
