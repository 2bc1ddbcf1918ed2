"""What a reply says about memories: its metadata and its content, observed and judged."""

from collections.abc import Iterable, Iterator
from typing import Any

from touba.air.refs import name_of
from touba.guard import notes
from touba.guard.clearance import Clearance
from touba.guard.integrity import Objection, Watch
from touba.guard.provenance import OPERATIONS, REASONS, Entry, metadata_fault
from touba.guard.verdicts import Note, Refusal
from touba.trace.events import payload

INTEGRITY_REFUSED = "MemoryIntegrityRefused"


def refuse_metadata(clearance: Clearance, metadata: Any) -> Refusal | None:
    fault = metadata_fault(metadata, clearance.watches, clearance.facts.host.vault.values)
    if fault is None:
        return None
    entry = metadata[fault.entry_index] if fault.entry_index is not None else None
    claims = entry if type(entry) is dict else {}
    details = payload(
        # Repeat a claim only when it is a word of our own.
        memory_ref=next((it for it, _ in clearance.locks if it == claims.get("memory_ref")), None),
        operation=next((it for it in OPERATIONS if it == claims.get("operation")), None),
        reason=REASONS[fault.code],
        runtime_error_code=fault.code,
        schema_path=fault.schema_path,
        field=fault.field,
    )
    tool = name_of(clearance.facts.tool.ref)
    return Refusal(
        fault.code,
        f"the metadata of tool {tool} is refused: `{fault.schema_path}` {fault.problem}",
        f"Fix the handler; `toubac explain {fault.code}` gives the contract.",
        (("memory_metadata_refused", {**clearance.about, **details}),),
    )


def observe(
    clearance: Clearance, arguments: Any, value: Any, entries: list[Entry], now: float
) -> list[Note] | Refusal:
    """The events for a well-formed reply, unless an integrity policy refuses it."""
    reported: list[Note] = []
    content: list[Note] = []
    refused: tuple[Watch, Objection] | None = None
    for key, watch in clearance.watches.items():
        digests = watch.digests(arguments, in_arguments=True)
        digests += watch.digests(value, in_arguments=False)
        computed = dict.fromkeys(digests)
        own = (it for it in entries if (it["memory_ref"], it["operation"]) == key)
        seen = [watch.observe(entry, computed, now) for entry in own]
        reported += watch.metadata_notes(clearance.about, seen)
        content += watch.content_notes(clearance.about, digests)
        if not refused and (objection := next(watch.objections(digests, seen), None)):
            refused = watch, objection
    return refuse_integrity(clearance, *refused, reported) if refused else reported + content


def refuse_integrity(
    clearance: Clearance, watch: Watch, objection: Objection, earlier: Iterable[Note]
) -> Refusal:
    details = payload(
        reason=objection.reason,
        runtime_error_code=INTEGRITY_REFUSED,
        integrity_evidence=objection.evidence,
        digest=objection.digest,
    )
    facts = clearance.facts
    return Refusal(
        INTEGRITY_REFUSED,
        f"the integrity policy of memory {name_of(watch.memory_ref)} refuses this "
        f"{watch.operation} by tool {name_of(facts.tool.ref)}: {objection.problem}",
        f'The policy is the "integrity" of "{watch.memory_ref}" in {facts.host.paths.resources}.',
        (*earlier, ("memory_integrity_refused", watch.about(clearance.about) | details)),
    )


def uncertain_writes(clearance: Clearance, arguments: Any, reason: str) -> Iterator[Note]:
    """A write that may have happened is still a possible origin of what it carried."""
    for need in clearance.facts.tool.memory_accesses:
        if need.access != "read":
            about = notes.about_access(clearance.facts, need)
            yield "memory_write_uncertain", {**about, "reason": reason}
    for watch in clearance.watches.values():
        if watch.operation == "write":
            digests = watch.digests(arguments, in_arguments=True)
            yield from watch.content_notes(clearance.about, digests)
