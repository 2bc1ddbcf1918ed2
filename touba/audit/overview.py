"""A few plain sentences about a run, for a reader who has never seen Touba."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from touba.air.refs import name_of
from touba.audit.accesses import Access, accesses_of
from touba.audit.calls import Call
from touba.audit.lines import Style, clock_time, joined, labelled, listed, named, pairs
from touba.audit.refusals import untrusted_parts
from touba.audit.seals import SealReport
from touba.audit.summary import Summary
from touba.diagnostics.phrases import counted
from touba.trace.reading import SEAL_LOG_NAME

_MOST_SENTENCES = 6
_ENDINGS = {
    "completed": "It ran to its end.",
    "human_approval_pending": "It is waiting for an approval.",
    "user_input_pending": "It is waiting for an answer.",
    "human_approval_rejected": "It stopped because an approval was rejected.",
    "human_approval_expired": "It stopped because an approval expired.",
    "explicit_stop": "The program stopped it.",
}


class Sentence(NamedTuple):
    style: Style
    text: str


class Topic(NamedTuple):
    title: str
    sentences: list[Sentence]


def topic(title: str, sentences: Iterable[Sentence], if_none: str = "") -> Topic:
    """Repeats are said once. What is left out is counted, and warnings are the last to go."""
    counts = Counter(sentences)
    ordered = sorted(counts, key=lambda it: it.style not in ("bad", "warn"))
    kept = [
        it._replace(text=joined(it.text, f"({counts[it]:,} times)" if counts[it] > 1 else ""))
        for it in ordered[:_MOST_SENTENCES]
    ]
    if left := sum(counts[it] for it in ordered[_MOST_SENTENCES:]):
        kept.append(Sentence("faint", f"And {left:,} more, listed below."))
    return Topic(title, kept or ([Sentence("faint", if_none)] if if_none else []))


def seal_topic(seals: SealReport | None) -> Topic:
    if seals is None:
        text = "Not checked, so an edit to a trace might not show. To check, add --key."
        return Topic("Seal", [Sentence("faint", text)])
    if seals.fault_count:
        return Topic("Seal", [Sentence("bad", f"{seals.verdict} See the warning above.")])
    heads = (
        Sentence("faint", f"The head of {Path(folder, SEAL_LOG_NAME)} is {it}.")
        for folder, it in seals.heads.items()
    )
    caveat = "That does not show that what a trace says is true."
    return topic("Seal", [Sentence("good", f"{seals.verdict} {caveat}"), *heads])


def change(tool_ref: str, memory_ref: str, partition: str, *, is_certain: bool) -> Sentence:
    place = joined(named(memory_ref) or "an outside system", labelled("for", partition))
    if is_certain:
        return Sentence("plain", f"{name_of(tool_ref)} wrote to {place}.")
    return Sentence("warn", f"A write by {name_of(tool_ref)} to {place} may have happened.")


def run_overview(summary: Summary, accesses: Mapping[Call, list[Access]]) -> list[Topic]:
    # With events lost, "nothing" would be a claim that the trace cannot support.
    in_part = bool(summary.warnings)
    nothing = "Nothing in what is left of the trace." if in_part else "Nothing."
    nobody = "None in what is left of the trace." if in_part else "Nobody was asked."
    refusals = (Sentence("bad", it.explanation) for _, it in summary.refusals)
    topics = [
        topic("The run", [Sentence("plain", _about(summary))]),
        topic("What it changed", _changes(summary, accesses), nothing),
        topic("What was refused", refusals, nothing),
        topic("Who approved", _approvals(summary), nobody),
        topic("Untrusted data", _untrusted(summary)),
        topic("Sandbox", _confinement(summary)),
        seal_topic(summary.seals),
    ]
    return [it for it in topics if it.sentences]


def accesses_by_call(summary: Summary) -> dict[Call, list[Access]]:
    return {call: found for call in summary.calls if (found := accesses_of(call))}


def _about(summary: Summary) -> str:
    trace, root = summary.trace, summary.calls[0]
    if summary.status == "refused":
        return "It was refused before it started."
    what = f"A session of {named(root.ref)}" if trace.is_session else name_of(root.ref) or "It"
    whom = f"for {pairs(trace.principal, ' ')}" if trace.principal else "for nobody in particular"
    began = joined(
        labelled("by", trace.start.text("initiator")), labelled("on", clock_time(root.start))
    )
    return joined(f"{what} ran {whom}{labelled(', started', began)}.", _ending(summary))


def _ending(summary: Summary) -> str:
    if summary.status == "unknown":
        return "The trace does not say how it ended."
    if summary.status == "failure":
        return joined("It failed", labelled("with", summary.reason)) + "."
    unusual = joined(f"It was {summary.status}", summary.reason and f"({summary.reason})") + "."
    return _ENDINGS.get(summary.reason, unusual)


def _changes(summary: Summary, accesses: Mapping[Call, list[Access]]) -> Iterator[Sentence]:
    for call, found in accesses.items():
        for it in found:
            if it.mode != "read" and it.outcome in ("made", "may have happened"):
                yield change(call.ref, it.memory_ref, it.partition, is_certain=it.outcome == "made")
    others = {it.name: None for it in summary.calls if it.was_dispatched and it not in accesses}
    if others:
        unknown = "The trace does not say what a tool without a memory changes."
        yield Sentence("plain", f"It called {listed(others)}. {unknown}")


def _approvals(summary: Summary) -> Iterator[Sentence]:
    for call, decision in summary.decisions():
        style: Style = "plain" if decision.verdict in ("approved", "answered") else "warn"
        tool_ref = call.ref if call.kind in ("approval", "tool") else ""
        yield Sentence(style, decision.sentence(tool_ref, call.source))
    for call in summary.calls:
        if call.kind == "approval" and call.status == "unfinished":
            what = joined(labelled("to the call of", call.name), labelled("at", call.source))
            yield Sentence("warn", joined("No decision was made on the request", what) + ".")


def _untrusted(summary: Summary) -> Iterator[Sentence]:
    sources: dict[str, None] = {}
    for call in summary.calls:
        for event in call.events:
            refs = event.texts("untrusted") + event.texts("untrusted_decision")
            for more in (refs, *event.lists("untrusted").values()):
                sources |= dict.fromkeys(more)
            if event.payload.get("endorsed"):
                yield Sentence(
                    "plain", f"{call.name} endorsed a result, which then counted as clean."
                )
    if sources:
        yield Sentence("warn", f"It handled untrusted data from {listed(map(named, sources))}.")
    for call, decision in summary.decisions():
        is_allowed = (call.kind, decision.verdict) == ("approval", "approved")
        if is_allowed and (parts := untrusted_parts(call.events[0])):
            who = decision.signer or "An unnamed person"
            yield Sentence("warn", f"{who} let it choose what {call.name} protects ({parts}).")


def _confinement(summary: Summary) -> Iterator[Sentence]:
    if tools := summary.unconfined_tools:
        text = f"Not confined, and so able to do more than declared: {listed(map(name_of, tools))}."
        yield Sentence("plain", text)
    elif calls := sum(it.is_confined is True for it in summary.calls):
        yield Sentence("good", f"Every handler ran in the sandbox ({counted(calls, 'call')}).")
