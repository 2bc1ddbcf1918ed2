"""What a reply says about memories: its metadata and its content, observed and judged."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from touba.air.refs import name_of
from touba.guard import events
from touba.guard.authorization import Authorization
from touba.guard.events import GuardEvent
from touba.guard.facts import Facts
from touba.guard.integrity import IntegrityCheck, Objection, integrity_checks_of, recorded_entries
from touba.guard.provenance import OPERATIONS, REASONS, Entry, metadata_fault
from touba.guard.verdicts import Refusal
from touba.trace.events import Event, payload

INTEGRITY_REFUSED = "MemoryIntegrityRefused"


def refuse_metadata(authorization: Authorization, metadata: Any) -> Refusal | None:
    fault = metadata_fault(
        metadata, authorization.integrity_checks, authorization.facts.host.vault.values
    )
    if fault is None:
        return None
    entry = metadata[fault.entry_index] if fault.entry_index is not None else None
    claims = entry if type(entry) is dict else {}
    details = payload(
        # Repeat a claim only when it is a word of our own.
        memory_ref=next(
            (it for it in authorization.facts.resources if it == claims.get("memory_ref")), None
        ),
        operation=next((it for it in OPERATIONS if it == claims.get("operation")), None),
        reason=REASONS[fault.code],
        runtime_error_code=fault.code,
        schema_path=fault.schema_path,
        field=fault.field,
    )
    tool = name_of(authorization.facts.tool.ref)
    return Refusal(
        fault.code,
        f"the metadata of tool {tool} is refused: `{fault.schema_path}` {fault.problem}",
        f"Fix the handler; `toubac explain {fault.code}` gives the contract.",
        (("memory_metadata_refused", {**authorization.about, **details}),),
    )


def observe(
    authorization: Authorization, arguments: Any, value: Any, entries: list[Entry], now: float
) -> list[GuardEvent] | Refusal:
    """The events for a well-formed reply, unless an integrity policy refuses it."""
    reported: list[GuardEvent] = []
    content: list[GuardEvent] = []
    refused: tuple[IntegrityCheck, Objection] | None = None
    for key, check in authorization.integrity_checks.items():
        digests = check.digests(arguments, in_arguments=True)
        digests += check.digests(value, in_arguments=False)
        computed = dict.fromkeys(digests)
        own = (it for it in entries if (it["memory_ref"], it["operation"]) == key)
        seen = [check.observe(entry, computed, now) for entry in own]
        reported += check.metadata_events(authorization.about, seen)
        content += check.content_events(authorization.about, digests)
        if not refused and (objection := next(check.objections(digests, seen), None)):
            refused = check, objection
    return (
        refuse_integrity(authorization.facts, *refused, reported) if refused else reported + content
    )


def refuse_recorded_read(
    facts: Facts, arguments: Any, value: Any, recorded: Sequence[Event]
) -> Refusal | None:
    """Judge a read of an earlier start by today's policies. Its age is as it was then."""
    for key, check in integrity_checks_of(facts.tool, facts.program, facts.host).items():
        if check.operation != "read" or not check.has_policy:
            continue
        about = (it for it in recorded if (it[2].get("memory_ref"), it[2].get("operation")) == key)
        own = [(kind, shared) for _, kind, shared, _ in about]
        digests = [it["digest"] for kind, it in own if kind == "memory_content_observed"]
        digests += check.digests(arguments, in_arguments=True)
        digests += check.digests(value, in_arguments=False)
        computed, read_at = dict.fromkeys(digests), recorded[-1][0]
        seen = [check.observe(entry, computed, read_at) for entry in recorded_entries(own)]
        for objection in check.objections(digests, seen):
            return refuse_integrity(facts, check, objection, ())
    return None


def refuse_integrity(
    facts: Facts,
    check: IntegrityCheck,
    objection: Objection,
    earlier: Iterable[GuardEvent],
) -> Refusal:
    details = payload(
        reason=objection.reason,
        runtime_error_code=INTEGRITY_REFUSED,
        integrity_evidence=objection.evidence,
        digest=objection.digest,
    )
    return Refusal(
        INTEGRITY_REFUSED,
        f"the integrity policy of memory {name_of(check.memory_ref)} refuses this "
        f"{check.operation} by tool {name_of(facts.tool.ref)}: {objection.problem}",
        f'The policy is the "integrity" of "{check.memory_ref}" in {facts.host.paths.resources}.',
        (*earlier, ("memory_integrity_refused", check.about(events.about_memory(facts)) | details)),
    )


def uncertain_writes(
    authorization: Authorization, arguments: Any, reason: str
) -> Iterator[GuardEvent]:
    """A write that may have happened is still a possible origin of what it carried."""
    for need in authorization.facts.tool.memory_accesses:
        if need.access != "read":
            about = events.about_access(authorization.facts, need)
            yield "memory_write_uncertain", {**about, "reason": reason}
    for check in authorization.integrity_checks.values():
        if check.operation == "write":
            digests = check.digests(arguments, in_arguments=True)
            yield from check.content_events(authorization.about, digests)
