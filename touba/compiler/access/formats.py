"""The access report as a table, as JSON and as a Mermaid graph."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from touba.air.refs import Ref, kind_of, module_of, name_of
from touba.compiler.access.changes import Change, Kind
from touba.compiler.access.reach import Reach, Report

SCHEMA_VERSION = "touba-access-v1"

_WIDEST_PADDING = 60
_CHANGE_WORDS: dict[Kind, str] = {
    "access_gained": "gained access",
    "direct_access_gained": "gained direct access",
    "scope_gained": "gained a scope",
    "approval_lost": "lost an approval",
    "approval_weakened": "weakened an approval",
    "access_lost": "lost access",
    "approval_added": "now needs approval",
    "route_changed": "changed route",
    "unused_scope_added": "added an unused scope",
    "scope_removed": "dropped a scope",
}
_MERMAID_SHAPES = {"memory": '[("{}")]', "agent": '(["{}"])', "tool": '[["{}"]]'}


def as_json(report: Report, changes: Sequence[Change] | None = None) -> dict[str, Any]:
    document: dict[str, Any] = {
        "access_schema_version": SCHEMA_VERSION,
        "module": report.module,
        "memories": list(report.memories),
        "reaches": [
            {"memory": it.memory, "access": it.access, "who": it.who, **_route_json(it)}
            for it in report.reaches
        ],
        "unused_scopes": [scope._asdict() for scope in report.unused_scopes],
    }
    if changes is not None:
        document["widened"] = any(change.widens for change in changes)
        document["changes"] = [_change_json(change) for change in changes]
    return document


def _route_json(reach: Reach) -> dict[str, Any]:
    return {
        "route": _route(reach),
        "always_approved": reach.approved,
        "path": list(reach.path.refs),
        "path_omitted": reach.path.omitted,
    }


def _change_json(change: Change) -> dict[str, Any]:
    return {
        "change": change.kind,
        "widens": change.widens,
        "memory": change.memory,
        "access": change.access,
        "who": change.who,
        "callee": change.callee,
        "example": change.reach and _route_json(change.reach),
    }


def _route(reach: Reach) -> str:
    return "delegate" if reach.delegated else "direct"


def _name(ref: Ref, report: Report) -> str:
    """Qualified unless it is of the entry module, so that namesakes stay apart."""
    module = module_of(ref)
    return name_of(ref) if f"module:{module}" == report.module else f"{module}.{name_of(ref)}"


def _title(ref: Ref, report: Report) -> str:
    return f"{kind_of(ref)} {_name(ref, report)}"


def _path(reach: Reach, report: Report) -> str:
    names = [_name(ref, report) for ref in reach.path.refs]
    if reach.path.omitted:
        names.insert(len(names) // 2, f"({reach.path.omitted} more)")
    return " > ".join(names)


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def as_table(report: Report) -> str:
    rows: dict[Ref, list[tuple[str, ...]]] = defaultdict(list)
    for it in report.reaches:
        approval = "required" if it.approved else "not required"
        row = (it.access, _title(it.who, report), _route(it), approval, _path(it, report))
        rows[it.memory].append(row)
    heading = ("MODE", "WHO", "ROUTE", "APPROVAL", "PATH")
    sections = [
        [_title(memory, report)]
        + (_columns([heading, *rows[memory]]) if rows[memory] else ["  Nothing reaches it."])
        for memory in report.memories
    ] or [["This program has no memory."]]
    if unused := [
        (_title(it.owner, report), f"{_title(it.memory, report)} {it.access}")
        for it in report.unused_scopes
    ]:
        sections.append(["Scopes that nothing uses", *_columns(unused)])
    return "\n\n".join(map("\n".join, sections))


def changes_as_table(report: Report, changes: Sequence[Change]) -> str:
    sections = []
    for heading, widens in (("Access widened", True), ("Other changes", False)):
        if rows := [_change_row(it, report) for it in changes if it.widens == widens]:
            sections.append([heading, *_columns(rows)])
    if not any(change.widens for change in changes):
        sections.append(["Nobody gained access, and no approval was lost or weakened."])
    return "\n\n".join(map("\n".join, sections))


def _change_row(change: Change, report: Report) -> tuple[str, ...]:
    detail = f"on the way through {_name(change.callee, report)}" if change.callee else ""
    return (
        _title(change.who, report),
        _CHANGE_WORDS[change.kind],
        f"{_name(change.memory, report)} {change.access}",
        _path(change.reach, report) if change.reach else detail,
    )


def as_mermaid(report: Report) -> str:
    """Only the calls that lead to a memory. A dotted arrow always passes an approval."""
    calls = dict.fromkeys((call.who, call.callee) for call in report.first_calls)
    arrows = [
        (caller, '-.->|"approval"|' if report.calls[caller][callee] else "-->", callee)
        for caller, callee in calls
    ]
    for tool in report.tools:
        for need in tool.memory_accesses:
            arrow = f'-.->|"{need.access}, approval"|' if tool.approval else f'-->|"{need.access}"|'
            arrows.append((tool.ref, arrow, need.ref))
    refs = dict.fromkeys([ref for start, _, end in arrows for ref in (start, end)])
    # Names are never ids, since some of them (`End`, `Class`) would read as keywords.
    ids = {ref: f"n{index}" for index, ref in enumerate(refs | dict.fromkeys(report.memories))}
    lines = [
        id + _MERMAID_SHAPES.get(kind_of(ref), '["{}"]').format(_escaped(_title(ref, report)))
        for ref, id in ids.items()
    ]
    lines += [f"{ids[start]} {arrow} {ids[end]}" for start, arrow, end in arrows]
    return "\n    ".join(["flowchart LR", *lines])


def _escaped(label: str) -> str:
    # Underscores too: a label is Markdown, where a pair of them is emphasis.
    return "".join(c if c.isalnum() or c in " ." else f"#{ord(c)};" for c in label)
