"""`UntrustedFlow`: each written call that the guard may refuse, with the path that leads to it."""

from typing import NamedTuple

from touba.air.definitions import Program, Tool
from touba.air.expressions import Chain, Expression, Local
from touba.air.labels import (
    UNTRUSTED,
    clean_memories_written,
    has_labels,
    protected,
    taints_a_clean_memory,
)
from touba.air.refs import name_of, title
from touba.air.walk import parts_of
from touba.compiler.labels.graph import Graph, Node, Sink, Visit
from touba.compiler.labels.inference import infer
from touba.diagnostics import Diagnostic, Label, Span

_CODE = "UntrustedFlow"
_STEPS_SHOWN = 12


class _Path(NamedTuple):
    """Only the nodes that are shown, from the last one back."""

    last: Node
    before: "_Path | None"
    source: Node


def flow_diagnostics(program: Program) -> list[Diagnostic]:
    """For a program with no errors. A call gets at most one."""
    if not has_labels(program):
        return []
    calls = infer(program)
    found = {
        span: _stores_what_it_fetches(tool, span, program)
        for tool, span in calls.written
        if taints_a_clean_memory(tool, program)
    }
    paths = _shortest_paths(calls.graph)
    for sink in calls.graph.sinks:
        path = paths.get((sink.node, True))
        if path and sink.call and sink.call not in found and _is_refused(sink, program):
            found[sink.call] = _refusal(sink, _steps(path, calls.graph), program)
    return list(found.values())


def _shortest_paths(graph: Graph) -> dict[Visit, _Path]:
    paths = {(node, False): _Path(node, None, node) for node in graph.sources}
    queue = list(paths)
    for visit in queue:  # It grows as the search spreads.
        path = paths[visit]
        for following in graph.after(visit, by_model=False):
            if following not in paths:
                node = following[0]
                paths[following] = _Path(node, path, path.source) if node in graph.steps else path
                queue.append(following)
    return paths


def _steps(path: _Path, graph: Graph) -> list[Label]:
    """The source, and the last steps: whole paths could take quadratic room."""
    steps: list[Label] = []
    while path.before and len(steps) < _STEPS_SHOWN:
        steps.append(graph.steps[path.last])
        path = path.before
    if path.before:
        steps[-1] = Label(steps[-1].span, f"after more steps, {steps[-1].message}")
    return [graph.steps[path.source], *reversed(steps)]


def _is_refused(sink: Sink, program: Program) -> bool:
    """Only the guard can tell whether a value is known."""
    return sink.argument not in protected(sink.tool, program).known and not _surely_asks(sink.tool)


def _surely_asks(tool: Tool) -> bool:
    if tool.approval is None or tool.approval_when is None:
        return tool.approval is not None
    is_hidden = any(it.name == UNTRUSTED for it in tool.takes)
    return not is_hidden and _holds_when_untrusted(tool.approval_when)


def _holds_when_untrusted(condition: Expression) -> bool:
    if isinstance(condition, Chain) and condition.links[0].operator == "or":
        return any(map(_holds_when_untrusted, parts_of(condition)))
    return isinstance(condition, Local) and condition.name == UNTRUSTED


def _refusal(sink: Sink, steps: list[Label], program: Program) -> Diagnostic:
    tool, name = sink.tool, title(sink.tool.ref)
    if sink.argument is None:
        message, here = (
            f"untrusted data can decide whether {name} is called",
            "this call is protected",
        )
    else:
        message = f"untrusted data can reach `{sink.argument}` of {name}"
        here = f"`{sink.argument}` is protected"
    ask = "add `or untrusted` to its `when`"
    if tool.approval is None:
        ask = "give it `human.approve` with `when untrusted`"
    keep = "keep it in a memory that is declared `untrusted`, and out of this call"
    if not tool.protects:
        memory = name_of(clean_memories_written(tool, program)[0])
        message += f", which writes the clean memory `{memory}`"
        keep = f"declare the memory `{memory}` as `untrusted`"
    help = (
        f"Let a person approve `{name_of(tool.ref)}`: {ask}.\n"
        f"Or check the value in a function that `endorses` it.\nOr {keep}."
    )
    return Diagnostic(_CODE, message, Label(sink.span, here), tuple(steps), help)


def _stores_what_it_fetches(tool: Tool, span: Span, program: Program) -> Diagnostic:
    memory = name_of(clean_memories_written(tool, program)[0])
    return Diagnostic(
        _CODE,
        f"{title(tool.ref)} fetches untrusted data and writes the clean memory `{memory}`",
        Label(span, "no check of its arguments would see what it stores"),
        (Label(tool.span, "declared here"),),
        f"Declare the memory `{memory}` as `untrusted`.\n"
        "Or, if the tool checks what it fetches, say that it `endorses`.\n"
        "Or split it in two, so that a person can approve the write.",
    )
