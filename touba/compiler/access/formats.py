"""The access report as JSON, as plain text, as Markdown and as a Mermaid graph."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from touba.air.definitions import Tool
from touba.air.labels import protected
from touba.air.refs import kind_of
from touba.compiler.access import flows
from touba.compiler.access.calls import own_gate
from touba.compiler.access.changes import Change
from touba.compiler.access.notation import condition_text
from touba.compiler.access.reach import Reach, Report, ToolReach
from touba.compiler.access.sections import Row, Section, route, title
from touba.compiler.labels import routes
from touba.diagnostics import printable

SCHEMA_VERSION = "touba-access-v1"

_WIDEST_PADDING = 60
_MERMAID_SHAPES = {"memory": '[("{}")]', "agent": '(["{}"])', "tool": '[["{}"]]'}
# Markup, the starts of mentions and links, and an underscore that is not inside a word.
_MARKUP = re.compile(
    r"[&<\[\]*`|\\~$@#]|:(?=\S)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])", re.IGNORECASE
)


def as_json(report: Report, changes: Sequence[Change] | None = None) -> dict[str, Any]:
    memories = [flows.memory_of(ref, report.program) for ref in report.memories]
    document: dict[str, Any] = {
        "access_schema_version": SCHEMA_VERSION,
        "module": report.module,
        "memories": list(report.memories),
        "reaches": [
            {"memory": it.memory, "access": it.access, "who": it.who, **_route_json(it)}
            for it in report.reaches
        ],
        "unused_scopes": [scope._asdict() for scope in report.unused_scopes],
        "tools": [_tool_json(it, report) for it in sorted(report.tools, key=lambda it: it.ref)],
        "tool_reaches": [
            {"tool": it.tool, "who": it.who, **_route_json(it)} for it in report.tool_reaches
        ],
        "partitions": {it.ref: it.per for it in memories if it.per},
        "crossings": [it._asdict() for it in flows.crossings(report)],
        "untrusted_memories": [it.ref for it in memories if it.untrusted],
        "untrusted_routes": [it._asdict() for it in routes(report.program)],
        "endorses": flows.endorsers(report.program),
        "clean_memory_openings": [it._asdict() for it in flows.openings(report)],
    }
    if changes is not None:
        document["widened"] = any(change.widens for change in changes)
        document["changes"] = [_change_json(change) for change in changes]
    return document


def _tool_json(tool: Tool, report: Report) -> dict[str, Any]:
    covered, condition = protected(tool, report.program), condition_text(tool, report.program)
    when = condition and condition.removeprefix("when ")
    return {
        "tool": tool.ref,
        "approval": tool.approval and {"role": tool.approval.role, "when": when},
        "pins": {it.parameter: it.key for it in tool.pins},
        "untrusted": tool.untrusted,
        "protects": {**covered._asdict(), "known": sorted(covered.known)}
        if tool.protects
        else None,
    }


def _route_json(reach: Reach | ToolReach) -> dict[str, Any]:
    return {
        "route": route(reach),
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
        "detail": change.detail,
    }


def as_text(sections: Iterable[Section]) -> str:
    def lines(section: Section) -> list[str]:
        heading = [section.heading] if section.rows and section.shows_heading else []
        body = [*section.notes, *_columns([*heading, *section.rows])]
        return [printable(line) for line in (section.title, *(f"  {it}" for it in body))]

    return "\n\n".join("\n".join(lines(it)) for it in sections)


def _columns(rows: Sequence[Row]) -> list[str]:
    columns = [it for it in zip(*rows, strict=True) if any(it)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]


def as_markdown(sections: Iterable[Section]) -> str:
    blocks = []
    for section in sections:
        is_sentence = not (section.rows or section.notes)
        blocks += [f"{'' if is_sentence else '### '}{_inert(section.title)}"]
        blocks += map(_inert, section.notes)
        if section.rows:
            heading = [it.capitalize() for it in section.heading]
            rows = [heading, ["---"] * len(heading), *(map(_inert, it) for it in section.rows)]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(blocks)


def _inert(text: str) -> str:
    """A forge finds mentions even in escaped text, though not inside `code`."""
    escaped = _MARKUP.sub(lambda found: f"&#{ord(found[0])};", printable(text))
    return f"<code>{escaped}</code>" if "@" in text or "#" in text else escaped


def as_mermaid(report: Report) -> str:
    """Only the calls that lead to a memory. A dotted arrow always passes an approval."""
    calls = dict.fromkeys((call.who, call.callee) for call in report.first_calls)
    arrows = [
        (caller, '-.->|"approval"|' if report.calls[caller][callee] else "-->", callee)
        for caller, callee in calls
    ]
    for tool in report.tools:
        for need in tool.memory_accesses:
            arrow = (
                f'-.->|"{need.access}, approval"|' if own_gate(tool) else f'-->|"{need.access}"|'
            )
            arrows.append((tool.ref, arrow, need.ref))
    refs = dict.fromkeys([ref for start, _, end in arrows for ref in (start, end)])
    # Names are never ids, since some of them (`End`, `Class`) would read as keywords.
    ids = {ref: f"n{index}" for index, ref in enumerate(refs | dict.fromkeys(report.memories))}
    lines = [
        id + _MERMAID_SHAPES.get(kind_of(ref), '["{}"]').format(_escaped(title(ref, report)))
        for ref, id in ids.items()
    ]
    lines += [f"{ids[start]} {arrow} {ids[end]}" for start, arrow, end in arrows]
    return "\n    ".join(["flowchart LR", *lines])


def _escaped(label: str) -> str:
    # Underscores too: a label is Markdown, where a pair of them is emphasis.
    return "".join(c if c.isalnum() or c in " ." else f"#{ord(c)};" for c in label)
