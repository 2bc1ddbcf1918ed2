"""What is shown over a name: its signature, and the memory access that it reaches."""

from collections.abc import Iterator

from attrs import evolve

from touba.air.definitions import Callee, Program, Tool, Trigger
from touba.air.refs import UNRESOLVED, Ref, is_unresolved, kind_of, module_of, name_of, type_name
from touba.air.walk import reachable
from touba.compiler.access import Reach, Scope, report
from touba.diagnostics import printable
from touba.lsp.navigation import Target, introduction
from touba.lsp.workspace import Analysis
from touba.syntax import nodes as n
from touba.syntax.formatter import format_excerpt

_NOT_IN_A_SIGNATURE = (n.Do, n.Uses, n.Scope, n.OnFailure)
_MOST_LINES = 40


def describe(analysis: Analysis, target: Target) -> str | None:
    """In Markdown. Only names stand outside the code block, so no source text becomes markup."""
    if target.ref:
        code = _code(signature(analysis.declaration(target.ref)))
        home = f"From module `{module_of(target.ref)}`."
        return "\n\n".join([code, home, *_access(analysis, target.ref)])
    if target.type and not is_unresolved(target.type):
        words = [target.token.value, "as", type_name(target.type), *_notes(analysis, target)]
        return _code([printable(" ".join(words))])
    return None


def _notes(analysis: Analysis, target: Target) -> Iterator[str]:
    """What the declaration of a parameter, a field or a member says beside its type."""
    match node := introduction(analysis, target):
        case n.Member() if node.spelling:
            yield f" # {node.spelling.value} in JSON"
        case n.Parameter() | n.Field():
            if isinstance(node, n.Parameter) and node.untrusted:
                yield "untrusted"
            if node.described:
                yield f"described {node.described.text.value}"


def signature(declaration: n.Declaration) -> list[str]:
    kept = [line for line in declaration.lines if not isinstance(line, _NOT_IN_A_SIGNATURE)]
    lines = format_excerpt(declaration, kept[: _MOST_LINES + 1]).split("\n")
    return [printable(line) for line in lines if line]


def _code(lines: list[str]) -> str:
    return "\n".join(["```touba", *_clipped(lines, "    ..."), "```"])


def _clipped(lines: list[str], more: str) -> list[str]:
    return [*lines[:_MOST_LINES], *[more] * (len(lines) > _MOST_LINES)]


def _access(analysis: Analysis, ref: Ref) -> list[str]:
    kind = kind_of(ref)
    if kind not in ("memory", "skill", "strategy", "agent", "trigger"):
        return []
    found = report(_with_memories_of(ref, analysis.compilation.partial))
    reaches = [it for it in found.reaches if ref in (it.memory, it.who) and it.memory != UNRESOLVED]
    if kind == "memory":
        heading, nothing = "Reached from this file and its imports by", "Nothing here reaches it."
    else:
        heading, nothing = "Reaches", "Reaches no memory."
    rows = [_row(it, Scope(it.who, it.memory, it.access) in found.scopes) for it in reaches]
    more = "- and more: see `toubac access`"
    return [f"**{heading}**", "\n".join(_clipped(rows, more))] if rows else [nothing]


def _with_memories_of(ref: Ref, program: Program) -> Program:
    """Only those that can be shown, since a report on all grows with memories times callers."""
    shown, subject = {ref}, program.definitions[ref]
    start = program.definitions.get(subject.runs) if isinstance(subject, Trigger) else subject
    if isinstance(start, Callee):
        reached = (it for it in reachable(start, program) if isinstance(it, Tool))
        memories = {need.ref for tool in reached for need in tool.memory_accesses}
        shown = set(sorted(memories)[: _MOST_LINES + 1])
    tools = {
        it.ref: evolve(it, memory_accesses=tuple(m for m in it.memory_accesses if m.ref in shown))
        for it in program.definitions.values()
        if isinstance(it, Tool)
    }
    return evolve(program, definitions=program.definitions | tools)


def _row(reach: Reach, has_scope: bool) -> str:
    steps = [f"`{name_of(ref)}`" for ref in reach.path.refs]
    if reach.path.omitted:
        steps.insert(len(steps) // 2, "…")
    notes = {
        "under another agent's scope": reach.delegated,
        "after an approval": reach.approved,
        "**scope missing**": kind_of(reach.who) == "agent" and not (has_scope or reach.delegated),
    }
    route = ", ".join([" → ".join(steps), *(note for note, holds in notes.items() if holds)])
    return f"- `memory {name_of(reach.memory)} {reach.access}`: {route}"
