"""Who fed whom in each run, and which texts each tool call read and wrote."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

from attrs import Factory, define

from touba.audit.accesses import accesses_of
from touba.audit.calls import Call, calls_of
from touba.audit.decisions import Decision
from touba.audit.refusals import refusals_of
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
    """A text in a memory, or in one partition of it. Runs are joined on this."""

    memory_ref: str
    digest: str
    partition: str = ""

    def to_json(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value or key != "partition"}


class Undigested(NamedTuple):
    """A read or a write of which the trace has no digest."""

    is_read: bool
    memory_ref: str
    partition: str


@define(eq=False)
class Run:
    run_id: str
    number: int
    """How many earlier runs were given the same id."""
    entry_ref: str
    started_at: float | None
    principal: dict[str, str]
    has_links: bool = True
    """Whether its traces say what fed each call."""
    has_gates: bool = False
    """Whether that includes what decided that an approval, a `stop` or a `fail` was skipped."""
    has_host_approvals: bool = False
    """Whether its manifest asked for approvals, of which a skipped one leaves no link."""
    steps: dict[str, "Step"] = Factory(dict)

    def step(self, call_id: str) -> "Step":
        if call_id not in self.steps:
            self.steps[call_id] = Step(self, call_id)
        return self.steps[call_id]


@define(eq=False)
class Step:
    """A tool call, a model call, a person's answer, or a join of several."""

    run: Run
    call_id: str
    kind: str = "join"
    ref: str = ""
    agent_ref: str = ""
    source: str = ""
    trace: str = ""
    status: str = "unfinished"
    code: str = ""
    refusal: str = ""
    """Why it was refused, as a sentence."""
    at: float | None = None
    people: tuple[str, ...] = ()
    """Who approved or answered. A join has the approvers that it stands for."""
    decision: Decision | None = None
    has_start: bool = False
    """Whether any trace has the event that says what fed it."""
    untrusted: dict[str, list[str]] | None = None
    """The sources of each untrusted argument."""
    is_confined: bool | None = None
    reported_sources: tuple[dict[str, str], ...] = ()
    writers: tuple[tuple[str, str], ...] = ()
    """The digest of each text that the bundled store gave it, and the run that wrote that."""
    uncertain: bool = False
    """Whether its writes only may have happened."""
    undigested: tuple[Undigested, ...] = ()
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
        self.runs: list[Run] = []
        self._by_start: dict[Hashable, list[Run]] = defaultdict(list)
        self._uses_of_id: Counter[str] = Counter()

    def steps(self) -> Iterator[Step]:
        for run in self.runs:
            yield from run.steps.values()

    def add(self, trace: RecordedTrace) -> None:
        """Several traces of one run, such as before and after a resume, merge into one."""
        everything = calls_of(trace)
        calls = [it for it in everything if it.kind in STEP_KINDS]
        run, times = self._run_of(trace, calls), _increasing_times(trace.events)
        run.has_gates |= trace.start.payload.get("traces_gates") is True
        for call in calls:
            _describe(run.step(call.call_id or f"#{call.index}"), call, trace, times)
            run.has_links &= bool(call.call_id)
        _add_links(run, trace, everything)
        for call in everything:
            call.children.clear()  # Without the cycle, a trace is freed as soon as it is added.

    def _run_of(self, trace: RecordedTrace, calls: list[Call]) -> Run:
        """Anyone may give two runs one id. The traces of one run also agree on how it began."""
        entry_ref, principal = trace.run.get("entry_ref", ""), trace.principal
        began: Hashable = trace.start.at
        if began is None or not all(it.call_id for it in calls):
            began = sha256(ascii(trace.events).encode()).digest()  # Only a copy is the same run.
        identity = (trace.run.get("air_digest"), entry_ref, frozenset(principal.items()), began)
        candidates = self._by_start[trace.run_id, identity]
        for run in candidates:
            known = ((run.steps.get(call.call_id), call) for call in calls)
            if all(
                step.ref in ("", call.ref) for step, call in known if step and call.kind == "tool"
            ):
                return run
        run = Run(
            trace.run_id, self._uses_of_id[trace.run_id], entry_ref, trace.start.at, principal
        )
        self._uses_of_id[trace.run_id] += 1
        candidates.append(run)
        self.runs.append(run)
        return run


def _add_links(run: Run, trace: RecordedTrace, calls: list[Call]) -> None:
    feeders: dict[str, list[str]] = defaultdict(list)
    for event in trace.events:
        if event.payload.get("fed_by") and event.text("call_id"):
            feeders[event.text("call_id")] += event.texts("fed_by")
    # What fed a skill or an agent matters only if something names it in turn.
    named = {call_id for ids in feeders.values() for call_id in ids}
    for call in calls:
        # One is named when a model heard how it failed, and all that it did may have shaped that.
        if call.call_id in named and call.kind not in STEP_KINDS:
            inside = [it.call_id for it in call.children if it.call_id]
            feeders[call.call_id] += inside
            named.update(inside)
    for call_id, ids in feeders.items():
        if call_id in run.steps or call_id in named:
            _link(run.step(call_id), map(run.step, ids))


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
        refusals = refusals_of(call) if call.status == "refused" else []
        step.refusal = refusals[-1].explanation if refusals else ""
        step.at = call.start if step.at is None else step.at
        step.decision = call.decision if call.kind != "tool" else None
        step.untrusted = call.events[0].lists("untrusted") or None
        step.is_confined = call.is_confined
        step.agent_ref = call.events[0].text("agent_ref")
        people = (it.text("subject_ref") for kind in _BY_A_PERSON for it in by_kind.get(kind, ()))
        step.people = tuple(filter(None, people))
        step.reported_sources = tuple(
            {key: it.text(key) for key in _SOURCE_KEYS if it.text(key)}
            for it in by_kind["memory_provenance_observed"]
        )
        step.writers = tuple(_writers(call)) if _is_of_the_store(by_kind) else ()
        step.uncertain = call.status != "completed"
    step.run.has_host_approvals |= any(
        it.payload.get("has_host_approvals") for it in by_kind["tool_binding_authorized"]
    )
    step.has_start |= call.kind != "tool" or bool(by_kind["call_started"])
    _note_contents(step, call, by_kind, times)
    step.undigested = tuple({*step.undigested, *_undigested(step, call, by_kind)})


def _is_of_the_store(by_kind: dict[str, list[RecordedEvent]]) -> bool:
    return any(it.text("handler_kind") == "store" for it in by_kind["tool_binding_authorized"])


def _writers(call: Call) -> Iterator[tuple[str, str]]:
    """A row's provenance is traced just before its digest."""
    for source, row in pairwise(call.events):
        is_read = (source.kind, source.text("operation")) == ("memory_provenance_observed", "read")
        if is_read and row.text("digest") and source.text("source_ref").startswith("run:"):
            yield bare_digest(row.text("digest")), source.text("source_ref").removeprefix("run:")


def _undigested(
    step: Step, call: Call, by_kind: dict[str, list[RecordedEvent]]
) -> Iterator[Undigested]:
    # With a content path or the bundled store, no digest means that there was no text.
    if _is_of_the_store(by_kind):
        return
    for event in by_kind["memory_access_authorized"]:
        memory_ref, is_read = event.text("memory_ref"), event.text("access") == "read"
        known = step.reads if is_read else step.writes
        if event.payload.get("has_content_path") or any(it[0] == memory_ref for it in known):
            continue
        # A handler may have written from what it read, even if the program never saw that.
        accesses = accesses_of(call)
        if any(
            it.outcome in ("made", "may have happened", "unfinished")
            for it in accesses
            if it.mode != "read" or is_read
        ):
            yield Undigested(is_read, memory_ref, event.text("partition"))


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
        if step.writes:
            reads += [it for it in refusals if it.text("operation") == "read"]
        elif call.status != "completed":
            reads = [it for it in reads if it.kind == "memory_content_observed"]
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
    digest = bare_digest(event.text("digest"))
    return Stored(event.text("memory_ref"), digest, event.text("partition"))


def _keep_earliest(times: dict[Stored, float], stored: Stored, time: float) -> None:
    times[stored] = min(time, times.get(stored, math.inf))
