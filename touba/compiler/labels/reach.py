"""Which source can reach which sink, whether or not the guard would let it through."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from touba.air.definitions import Program
from touba.air.labels import has_labels
from touba.air.refs import Ref
from touba.compiler.graphs import components
from touba.compiler.labels.graph import Graph, Visit
from touba.compiler.labels.inference import infer


class Route(NamedTuple):
    source: Ref
    sink: Ref
    argument: str | None
    """None for the decision to call."""
    by_model: bool
    """It gets there only through a call that a model chooses."""


def routes(program: Program) -> list[Route]:
    """For a program with no errors."""
    if not has_labels(program):
        return []
    graph = infer(program).graph
    written = set(_reached(graph, by_model=False))
    found = (Route(*it, by_model=it not in written) for it in _reached(graph, by_model=True))
    return sorted(found, key=lambda it: (it.source, it.sink, it.argument or ""))


def _reached(graph: Graph, *, by_model: bool) -> Iterator[tuple[Ref, Ref, str | None]]:
    """One pass in the order of flow, with a set of sources as the bits of an int."""
    refs = list(dict.fromkeys(graph.sources.values()))
    bits = {ref: 1 << index for index, ref in enumerate(refs)}
    labels = {(node, False): bits[ref] for node, ref in graph.sources.items()}
    sinks = {(it.node, True): (it.tool.ref, it.argument) for it in graph.sinks}
    at_sinks: dict[tuple[Ref, str | None], int] = defaultdict(int)
    successors = _successors(graph, list(labels), by_model=by_model)
    for component in reversed(list(components(successors))):
        label = 0
        for visit in component:
            label |= labels.pop(visit, 0)
        for visit in component:
            if visit in sinks:
                at_sinks[sinks[visit]] |= label
            for following in successors[visit]:
                labels[following] = labels[following] | label if following in labels else label
    for (tool, argument), label in at_sinks.items():
        while label:
            index = label.bit_length() - 1
            label ^= 1 << index
            yield refs[index], tool, argument


def _successors(graph: Graph, pending: list[Visit], *, by_model: bool) -> dict[Visit, list[Visit]]:
    successors: dict[Visit, list[Visit]] = {}
    while pending:
        if (visit := pending.pop()) not in successors:
            successors[visit] = list(graph.after(visit, by_model=by_model))
            pending += successors[visit]
    return successors
