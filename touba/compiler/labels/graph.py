"""A graph in which an edge says that one value's label joins another's.

A declaration has one set of nodes however often it is called. So that the argument of one call is
not taken for the result of another, a path may leave declarations by their results and then enter
others by their parameters, but never leave again. A value that goes in and comes back out takes a
shortcut at that call, which `add_shortcuts` adds. (Horwitz, Reps and Binkley slice programs so.)
"""

import enum
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from touba.air.definitions import Tool
from touba.air.refs import Ref
from touba.diagnostics import Label, Span

Node: TypeAlias = int
Flow: TypeAlias = Node | None
"""None for a value that is always clean."""
Visit: TypeAlias = tuple[Node, bool]
"""A node, and whether the path to it has entered a call."""


class Edge(enum.Enum):
    WITHIN = enum.auto()
    RESULT = enum.auto()
    """Out of a declaration, to each call of it."""
    CALL = enum.auto()
    CHOICE = enum.auto()
    """Into a call that a model chooses."""
    OWN_RISK = enum.auto()
    """To a decision, for a label that arose here or below. A caller passes its risks in itself."""


class Sink(NamedTuple):
    node: Node
    tool: Tool
    argument: str | None
    """None for the decision to call."""
    span: Span
    call: Span | None
    """None where a model chooses the call."""


class Graph:
    def __init__(self) -> None:
        self.sources: dict[Node, Ref] = {}
        self.sinks: list[Sink] = []
        self.steps: dict[Node, Label] = {}
        """What a path shows of the nodes on it."""
        self._edges: list[list[tuple[Node, Edge]]] = []
        self._fed_by: dict[Node, list[Node]] = defaultdict(list)
        self._passes: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)

    def node(self, step: Label | None = None) -> Node:
        node = len(self._edges)
        self._edges.append([])
        if step:
            self.steps[node] = step
        return node

    def source(self, ref: Ref, step: Label) -> Node:
        node = self.node(step)
        self.sources[node] = ref
        return node

    def connect(self, start: Flow, end: Node, edge: Edge = Edge.WITHIN) -> None:
        if start is not None:
            self._edges[start].append((end, edge))
            if edge is Edge.WITHIN:
                self._fed_by[end].append(start)

    def join(self, *flows: Flow) -> Flow:
        nodes = dict.fromkeys(it for it in flows if it is not None)
        if len(nodes) <= 1:
            return next(iter(nodes), None)
        joined = self.node()
        for node in nodes:
            self.connect(node, joined)
        return joined

    def shown(self, flow: Flow, span: Span, message: str, edge: Edge = Edge.WITHIN) -> Flow:
        """The same value, as a step that a path shows."""
        if flow is None:
            return None
        node = self.node(Label(span, message))
        self.connect(flow, node, edge)
        return node

    def passes(self, argument: Flow, parameter: Node, result: Flow) -> None:
        """If the parameter reaches its declaration's result, the argument reaches this call's."""
        if argument is not None and result is not None:
            self._passes[parameter].append((argument, result))

    def add_shortcuts(self, results: Iterable[Node]) -> None:
        """Go back from every result at once, meeting each node once, recursion or not."""
        pending = list(results)
        reaching = set(pending)
        while pending:
            node = pending.pop()
            found = self._fed_by[node].copy()
            for argument, result in self._passes[node]:
                self.connect(argument, result)
                if result in reaching:
                    found.append(argument)
            for earlier in found:
                if earlier not in reaching:
                    reaching.add(earlier)
                    pending.append(earlier)

    def after(self, visit: Visit, *, by_model: bool) -> Iterator[Visit]:
        node, has_entered = visit
        for end, edge in self._edges[node]:
            if edge is Edge.WITHIN:
                yield end, has_entered
            elif edge is Edge.CALL or (edge is Edge.CHOICE and by_model):
                yield end, True
            elif edge is not Edge.CHOICE and not has_entered:
                yield end, edge is Edge.OWN_RISK
