"""A fact's lineage as lines for a terminal."""

import json
from collections.abc import Iterator

from touba.air.refs import name_of
from touba.audit.influence import Step, Stored
from touba.audit.lineage import Finding, Lineage
from touba.audit.lines import (
    Line,
    branch,
    by_source,
    heading,
    iso_time,
    joined,
    labelled,
    pairs,
    plain,
    warnings,
)
from touba.audit.seals import seal_line
from touba.diagnostics.phrases import counted

MOST_FINDINGS = 200
MOST_PER_STEP = 3


def lineage_lines(lineage: Lineage) -> Iterator[Line]:
    yield heading(f"Lineage of {lineage.digest}")
    searched = f"- searched {counted(lineage.runs_searched, 'run')}"
    yield plain(joined(searched, labelled("for", pairs(lineage.principal))))
    if lineage.seals:
        yield seal_line(lineage.seals)
    # What the seals show has been said already, before anything was read.
    yield from warnings(lineage.notes[len(lineage.seals.warnings) if lineage.seals else 0 :])
    yield from _side("Where it came from", lineage.origins, "No trace shows a write of it.")
    yield from _side("What it may have influenced", lineage.impact, "No trace shows a read of it.")
    if lineage.refused:
        yield from _side(
            "Where a policy refused it, or a text derived from it", lineage.refused, ""
        )
    if lineage.memories:
        yield from ([], heading("To revoke it and all that may derive from it"))
        yield plain(f'Add this to the "integrity" of {", ".join(lineage.memories)}:')
        pasted = json.dumps({"revoked_digests": list(lineage.revoke)}, indent=2)
        yield from map(plain, pasted.splitlines()[1:-1])


def _side(title: str, findings: list[Finding], if_empty: str) -> Iterator[Line]:
    yield []
    runs = counted(len({it.step.run for it in findings}), "run")
    size = f" ({counted(len(findings), 'step')} in {runs})" if findings else ""
    yield [("strong", title), ("faint", size)]
    if not findings:
        yield plain(if_empty)
    # Findings are in order of distance, so the nearest are the ones that are kept.
    kept = set(findings[:MOST_FINDINGS])

    def placed(siblings: list[Finding], indent: str) -> list[tuple[Finding, str, str]]:
        shown = [it for it in siblings if it in kept]
        return [(it, *branch(indent, last=it is shown[-1])) for it in reversed(shown)]

    pending = placed([it for it in findings if not it.via], "")
    while pending:
        finding, start, indent = pending.pop()
        onward = placed(finding.onward, indent)
        yield [("faint", start), *_headline(finding)]
        for detail in _details(finding):
            yield [("faint", indent + ("│ " if onward else "  ")), *detail]
        pending += onward
    if left := len(findings) - len(kept):
        yield [("warn", f"… and {counted(left, 'more step')}; `--format json` lists them all")]


def _headline(finding: Finding) -> Line:
    step = finding.step
    name = step.ref if step.kind == "model" else name_of(step.ref)
    line: Line = [("faint", step.kind), ("strong", name and f" {name}")]
    if step.status != "completed":
        line.append(("bad", f"  {joined(step.status, step.code)}"))
    agent = labelled("agent", name_of(step.agent_ref))
    return [*line, ("faint", "  " + joined(agent, step.source, by="  "))]


def _details(finding: Finding) -> Iterator[Line]:
    step = finding.step
    if not finding.via or finding.via.step.run is not step.run:
        began = labelled("at", iso_time(step.at and int(step.at)) or "")
        whom = labelled("for", pairs(step.run.principal))
        run = joined(labelled("of", name_of(step.run.entry_ref)), whom, began)
        yield [("plain", f"run {step.run.run_id}"), ("faint", f" {run}")]
    yield from _contents("read", list(step.reads), finding.through)
    wrote = "may have written" if step.uncertain else "wrote"
    yield from _contents(wrote, list(step.writes), finding.through)
    yield from _contents("refused", list(step.refused), finding.through)
    for names, sources in by_source(step.untrusted or {})[:MOST_PER_STEP]:
        yield [("untrusted", f"untrusted {names}"), ("faint", f" {sources}")]
    yield from _people_and_sources(step)


def _contents(verb: str, contents: list[Stored], link: Stored | None) -> Iterator[Line]:
    for stored in sorted(contents, key=lambda it: it != link)[:MOST_PER_STEP]:
        place = joined(verb, name_of(stored.memory_ref), labelled("for", stored.partition))
        yield [("memory", place), ("faint", f" {stored.digest}")]
    if len(contents) > MOST_PER_STEP:
        yield [("faint", f"and {verb} {len(contents) - MOST_PER_STEP:,} more")]


def _people_and_sources(step: Step) -> Iterator[Line]:
    if step.approvers:
        yield [("good", f"approved by {', '.join(step.approvers)}")]
    if step.kind == "question" and step.people:
        yield [("good", f"answered by {step.people[0]}")]
    for source in step.reported_sources[:MOST_PER_STEP]:
        writer = labelled("written by", source.get("writer_ref", ""))
        kind, ref = source.get("source_kind", ""), source.get("source_ref", "")
        yield plain(joined("reported source", kind, ref, writer))
    if len(step.reported_sources) > MOST_PER_STEP:
        yield [("faint", f"and {len(step.reported_sources) - MOST_PER_STEP:,} more sources")]
