"""The access report as titled tables of words, for any format to lay out."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from touba.air.definitions import Tool
from touba.air.labels import protected
from touba.air.refs import Ref, kind_of, module_of, name_of
from touba.compiler.access import flows
from touba.compiler.access.changes import Change, Kind
from touba.compiler.access.notation import condition_text
from touba.compiler.access.reach import Reach, Report, ToolReach
from touba.compiler.labels import Route, routes

Row = tuple[str, ...]

_CHANGE_WORDS: dict[Kind, str] = {
    "access_gained": "gained access",
    "direct_access_gained": "gained direct access",
    "scope_gained": "gained a scope",
    "approval_lost": "lost an approval",
    "approval_weakened": "weakened an approval",
    "condition_changed": "changed a condition",
    "arguments_changed": "changed checked arguments",
    "call_added": "added a call",
    "capability_gained": "gained a capability",
    "limit_loosened": "loosened a limit",
    "partition_lost": "lost its partitions",
    "pin_lost": "lost a pin",
    "untrusted_lost": "is no longer untrusted",
    "protection_lost": "lost protection",
    "endorsement_changed": "endorses anew",
    "continue_added": "gained a continue",
    "trigger_changed": "changed",
    "access_lost": "lost access",
    "approval_added": "now needs approval",
    "route_changed": "changed route",
    "unused_scope_added": "added an unused scope",
    "scope_removed": "dropped a scope",
}


class Section(NamedTuple):
    title: str
    heading: Row = ()
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()
    """Sentences that come before the rows."""
    shows_heading: bool = True
    """As plain text, rows that read as sentences go without it."""


def name(ref: Ref, report: Report) -> str:
    """Qualified unless it is of the entry module, so that namesakes stay apart."""
    module = module_of(ref)
    return name_of(ref) if f"module:{module}" == report.module else f"{module}.{name_of(ref)}"


def title(ref: Ref, report: Report) -> str:
    kind = kind_of(ref)
    return f"module {module_of(ref)}" if kind == "module" else f"{kind} {name(ref, report)}"


def route(reach: Reach | ToolReach) -> str:
    return "delegate" if reach.delegated else "direct"


def report_sections(report: Report) -> list[Section]:
    lists = (it._replace(shows_heading=False) for it in _lists(report) if it.rows)
    return [*_memories(report), *_tools(report), *lists]


def change_sections(report: Report, changes: Sequence[Change]) -> list[Section]:
    return [
        Section(heading, ("WHO", "CHANGE", "TO", "WHERE"), rows, shows_heading=False)
        for heading, widens in (("Access widened", True), ("Other changes", False))
        if (rows := [_change_row(it, report) for it in changes if it.widens == widens])
    ]


def _memories(report: Report) -> Iterator[Section]:
    rows: dict[Ref, list[Row]] = defaultdict(list)
    for it in report.reaches:
        rows[it.memory].append((it.access, *_reach_row(it, report)))
    for ref in report.memories:
        memory = flows.memory_of(ref, report.program)
        clauses = f" per {memory.per}" * bool(memory.per) + " untrusted" * memory.untrusted
        heading = ("MODE", "WHO", "ROUTE", "APPROVAL", "PATH")
        notes = () if rows[ref] else ["Nothing reaches it."]
        yield Section(title(ref, report) + clauses, heading, rows[ref], notes)
    if not report.memories:
        yield Section("This program has no memory.")


def _tools(report: Report) -> Iterator[Section]:
    rows: dict[Ref, list[Row]] = defaultdict(list)
    for it in report.tool_reaches:
        rows[it.tool].append(_reach_row(it, report))
    for tool in sorted(report.tools, key=lambda it: it.ref):
        notes = [*_clauses(tool, report), *(() if rows[tool.ref] else ["Nothing reaches it."])]
        heading = ("WHO", "ROUTE", "APPROVAL", "PATH")
        yield Section(title(tool.ref, report), heading, rows[tool.ref], notes)


def _clauses(tool: Tool, report: Report) -> Iterator[str]:
    if policy := tool.approval:
        role = f" with role {json.dumps(policy.role, ensure_ascii=False)}" * bool(policy.role)
        yield f"Asks a person{role} {condition_text(tool, report.program) or 'every time'}."
    for pin in tool.pins:
        yield f"Pins {pin.parameter} to the principal's {pin.key}."
    if tool.untrusted:
        yield "Its result is untrusted."
    if tool.protects:
        covered = protected(tool, report.program)
        names = [it + " (unless known)" * (it in covered.known) for it in covered.parameters]
        names += ["the decision to call"] * covered.decision
        yield f"Protects {', '.join(names) or 'only what is pinned'}."


def _reach_row(reach: Reach | ToolReach, report: Report) -> Row:
    tool = report.program.definitions[reach.path.refs[-1]]
    condition = condition_text(tool, report.program) if isinstance(tool, Tool) else None
    approval = "required" if reach.approved else condition or "not required"
    return title(reach.who, report), route(reach), approval, _path(reach, report)


def _lists(report: Report) -> Iterator[Section]:
    def titled(ref: Ref) -> str:
        return title(ref, report)

    yield Section(
        "Can read a partition, and write outside it",
        ("WHO", "READS", "WRITES"),
        [
            (titled(it.who), f"reads {titled(it.reads)}", f"writes {titled(it.writes)}")
            for it in flows.crossings(report)
        ],
    )
    yield Section(
        "Untrusted sources, and the sinks that they can reach",
        ("SOURCE", "SINK", "PART", "HOW"),
        [_route_row(it, report) for it in routes(report.program)],
    )
    yield Section(
        "Declarations that endorse",
        ("DECLARATION",),
        [(titled(ref),) for ref in flows.endorsers(report.program)],
    )
    yield Section(
        "What a tool's own protects clause lets into a clean memory",
        ("TOOL", "MEMORY", "MAY BE UNTRUSTED"),
        [(titled(it.tool), titled(it.memory), _let_in(it)) for it in flows.openings(report)],
    )
    yield Section(
        "Scopes that nothing uses",
        ("WHO", "SCOPE"),
        [(titled(it.owner), f"{titled(it.memory)} {it.access}") for it in report.unused_scopes],
    )


def _route_row(found: Route, report: Report) -> Row:
    part = f"argument {found.argument}" if found.argument else "the decision to call"
    how = "by a model's choice" if found.by_model else "by a written call"
    return title(found.source, report), title(found.sink, report), part, how


def _let_in(opening: flows.Opening) -> str:
    known = (f"{it} (if known)" for it in opening.known)
    return ", ".join([*opening.unprotected, *known, *["the decision to call"] * opening.decision])


def _path(reach: Reach | ToolReach, report: Report) -> str:
    names = [name(ref, report) for ref in reach.path.refs]
    if reach.path.omitted:
        names.insert(len(names) // 2, f"({reach.path.omitted} more)")
    return " > ".join(names)


def _change_row(change: Change, report: Report) -> Row:
    if change.memory:
        subject = f"{name(change.memory, report)} {change.access}"
        detail = f"on the way through {name(change.callee, report)}" if change.callee else ""
    else:
        subject, detail = title(change.callee, report) if change.callee else "", change.detail or ""
    where = _path(change.reach, report) if change.reach else detail
    return title(change.who, report), _CHANGE_WORDS[change.kind], subject, where
