"""A few plain sentences about a fact, for a reader who has never seen Touba."""

from collections.abc import Iterable, Iterator

from touba.air.refs import name_of
from touba.audit.influence import Step
from touba.audit.lineage import Finding, Lineage
from touba.audit.lines import clock_time, joined, labelled, listed, named, pairs
from touba.audit.overview import Sentence, Topic, change, seal_topic, topic
from touba.diagnostics.phrases import counted

_MOST_NAMES = 8


def fact_overview(lineage: Lineage) -> list[Topic]:
    steps = [it.step for it in lineage.impact]
    return [
        topic("Where it came from", _writes(lineage), "No trace shows a write of it."),
        topic("What it reached", _reach(steps), "No trace shows a read of it."),
        topic("What those calls changed", _changes(steps), "No trace shows a write to a memory."),
        topic("What was refused", _refusals(lineage), "No trace shows a refusal."),
        topic("Who approved", _approvals(lineage), "No trace shows an approval of these calls."),
        seal_topic(lineage.seals),
    ]


def approvals_before(steps: Iterable[Step]) -> list[Step]:
    """The approvals among `steps` and those that gated them, also from behind a join."""
    pending = list(steps)
    seen = dict.fromkeys(pending)
    while pending:
        for feeder in pending.pop().fed_by:
            if feeder.kind in ("approval", "join") and feeder not in seen:
                seen[feeder] = None
                pending.append(feeder)
    return sorted((it for it in seen if it.kind == "approval"), key=lambda it: it.at or 0)


def _in_run(step: Step) -> str:
    whom = labelled("for", pairs(step.run.principal, " "))
    return joined("in a run", labelled("of", name_of(step.run.entry_ref)), whom)


def _writes(lineage: Lineage) -> Iterator[Sentence]:
    for step in (it.step for it in lineage.origins):
        for stored in (it for it in step.writes if it.digest == lineage.digest):
            wrote = "may have written" if step.uncertain else "wrote"
            what = f"{name_of(step.ref)} {wrote} it to {named(stored.memory_ref)}"
            when = labelled("on", clock_time(step.at))
            yield Sentence("plain", joined(what, _in_run(step), when) + ".")


def _reach(steps: list[Step]) -> Iterator[Sentence]:
    if not (tools := [it for it in steps if it.kind == "tool"]):
        return
    runs = {it.run: None for it in tools}
    whom = _some(pairs(run.principal, " ") for run in runs if run.principal)
    size = f"{counted(len(tools), 'tool call')} in {counted(len(runs), 'run')}"
    names = _some(name_of(it.ref) for it in tools)
    yield Sentence(
        "warn", f"It may have influenced {joined(size, labelled('for', whom))}: {names}."
    )


def _some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    if (left := len(distinct) - _MOST_NAMES) > 0:
        return listed([*distinct[:_MOST_NAMES], counted(left, "other")])
    return listed(distinct)


def _changes(steps: list[Step]) -> Iterator[Sentence]:
    for step in steps:
        written = [(it.memory_ref, it.partition) for it in step.writes]
        written += [(it.memory_ref, it.partition) for it in step.undigested if not it.is_read]
        for memory_ref, partition in dict.fromkeys(written):
            yield change(step.ref, memory_ref, partition, is_certain=not step.uncertain)
    # A handler that failed or timed out may still have acted.
    tools = (it for it in steps if it.kind == "tool")
    others = [it for it in tools if it.status == "completed" or it.is_confined is not None]
    if names := _some(
        name_of(it.ref) for it in others if not (it.reads or it.writes or it.undigested)
    ):
        yield Sentence("plain", f"{names} ran too. The traces do not say what that changed.")


def _refusals(lineage: Lineage) -> Iterator[Sentence]:
    findings: list[Finding] = [*lineage.refused, *lineage.impact]
    for step in dict.fromkeys(it.step for it in findings):
        if step.refusal:
            yield Sentence("bad", step.refusal)


def _approvals(lineage: Lineage) -> Iterator[Sentence]:
    for step in approvals_before(it.step for it in (*lineage.origins, *lineage.impact)):
        if step.decision:
            yield Sentence("plain", step.decision.sentence(step.ref, step.source))
