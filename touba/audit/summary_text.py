"""A trace's summary as lines for a terminal, however long the run was."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from touba.air.refs import name_of
from touba.audit.calls import Call
from touba.audit.facts import Fact, facts_of
from touba.audit.lines import Line, Style, branch, duration, heading, joined, pairs, plain, warnings
from touba.audit.seals import seal_line
from touba.audit.summary import Summary
from touba.diagnostics.phrases import counted
from touba.trace.events import TRACE_VERSION

MOST_CALL_LINES = 300
MOST_REFUSAL_LINES = 50
MOST_UNFOLDED = 12
_SEE_THE_REST = "`--html` and `--format json` list them all"
_STYLE_OF: dict[str, Style] = {"success": "good", "stopped": "warn", "cancelled": "warn"}

Alike = list[Call]
"""Calls from one place in the program with one outcome, which are printed once."""


def summary_lines(summary: Summary) -> Iterator[Line]:
    run = summary.trace.run
    yield heading(f"Trace {TRACE_VERSION}")
    yield from warnings(summary.trace.notes)
    refs = (f"{key}={run[f'{key}_ref']}" for key in ("module", "entry") if f"{key}_ref" in run)
    yield plain(joined(f"- run={run['run_id']}", *refs))
    if summary.trace.is_session:
        yield plain("- session: the calls were chosen by a loop outside Touba")
    if principal := summary.trace.principal:
        yield plain(f"- for {pairs(principal)}")
    status = f"- status={summary.status} events={len(summary.trace.events)}"
    yield [(_STYLE_OF.get(summary.status, "bad"), status)]
    if summary.reason:
        yield plain(f"- reason={summary.reason}")
    yield from (plain(f"- {line}") for line in summary.counter_lines())
    if tools := summary.unconfined_tools:
        yield plain(f"- not confined: {', '.join(map(name_of, tools))}")
    if summary.seals:
        yield seal_line(summary.seals)
    if run.get("admission") != "refused":
        yield from ([], heading("Calls"))
        yield from _tree_lines(summary.calls)
    if summary.refusals:
        yield from ([], heading(f"Refusals ({len(summary.refusals):,})"))
        yield from _refusal_lines(summary)


def _tree_lines(calls: list[Call]) -> Iterator[Line]:
    pending: list[tuple[Alike, str, str]] = [([calls[0]], "", "")]
    room, left = MOST_CALL_LINES, len(calls)
    while pending and room > 0:
        alike, start, indent = pending.pop()
        groups = _fold([child for call in alike for child in call.children], len(alike) > 1)
        lines = [_call_line(alike, start), *_fact_lines(alike, indent + ("│ " if groups else "  "))]
        yield from lines
        room, left = room - len(lines), left - len(alike)
        pending += [(it, *branch(indent, last=it is groups[-1])) for it in reversed(groups)]
    if left:
        yield [("warn", f"… and {counted(left, 'more call')}; {_SEE_THE_REST}")]


def _fold(calls: list[Call], always: bool) -> list[Alike]:
    if len(calls) <= MOST_UNFOLDED and not always:
        return [[call] for call in calls]
    groups: dict[tuple[str, ...], Alike] = defaultdict(list)
    for call in calls:
        groups[call.kind, call.ref, call.source, call.status, call.code].append(call)
    return list(groups.values())


def _call_line(alike: Alike, start: str) -> Line:
    call = alike[0]
    line: Line = [("faint", start + call.kind), ("strong", call.name and f" {call.name}")]
    if len(alike) > 1:
        line.append(("plain", f" ({len(alike):,} times)"))
    if call.status == "unfinished":
        line.append(("warn", "  unfinished"))
    elif call.status != "completed":
        line.append(("bad", f"  {joined(call.status, call.code)}"))
    times = [time for it in alike if (time := it.milliseconds) is not None]
    took = duration(sum(times)) + (" in all" if len(alike) > 1 else "") if times else ""
    return [*line, ("faint", "  " + joined(took, call.source, by="  "))]


def _fact_lines(alike: Alike, indent: str) -> Iterator[Line]:
    counts = Counter(fact for call in alike for fact in facts_of(call))
    if len(alike) > 1 or len(counts) > MOST_UNFOLDED:
        counts = _fold_facts(counts)
    for fact, count in list(counts.items())[:MOST_UNFOLDED]:
        times = f" ({count:,} times)" if count > 1 else ""
        yield [("faint", indent), (fact.style, fact.gist + times), ("faint", f" {fact.detail}")]
    if len(counts) > MOST_UNFOLDED:
        more = counted(len(counts) - MOST_UNFOLDED, "more line")
        yield [("faint", indent), ("warn", f"… and {more}; {_SEE_THE_REST}")]


def _fold_facts(counts: Counter[Fact]) -> Counter[Fact]:
    """Drop the details that differ between facts of the same gist."""
    variants = Counter(fact.gist for fact in counts)
    folded: Counter[Fact] = Counter()
    for fact, count in counts.items():
        folded[fact if variants[fact.gist] == 1 else fact._replace(detail="")] += count
    return folded


def _refusal_lines(summary: Summary) -> Iterator[Line]:
    counts = list(Counter(refusal for _, refusal in summary.refusals).items())
    for refusal, count in counts[:MOST_REFUSAL_LINES]:
        place = joined(name_of(refusal.target_ref), refusal.source, by=" at ")
        times = f" ({count:,} times)" if count > 1 else ""
        yield [("bad", f"- {refusal}"), ("plain", times), ("faint", place and f"  in {place}")]
    if left := sum(count for _, count in counts[MOST_REFUSAL_LINES:]):
        yield [("bad", f"… and {counted(left, 'more refusal')}; {_SEE_THE_REST}")]
