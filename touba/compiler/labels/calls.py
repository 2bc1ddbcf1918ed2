"""The nodes through which each declaration meets its callers, and the edges of one call."""

from collections.abc import Mapping
from typing import NamedTuple

from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Callee, Function, OnFailure, Program, Skill, Tool
from touba.air.labels import protected, result_label
from touba.air.principals import open_parameters
from touba.air.refs import Ref, name_of, title
from touba.air.walk import calls_of
from touba.compiler.labels.graph import Edge, Flow, Graph, Node, Sink
from touba.diagnostics import Label, Span


class Interface(NamedTuple):
    parameters: dict[str, Node]
    decision: Node
    """The control and the risks that it inherits."""
    result: Node
    risks: Node
    """The labels of all that could make it fail."""


class Argument(NamedTuple):
    flow: Flow
    span: Span


class Outcome(NamedTuple):
    result: Flow
    risks: Flow


def fallback_of(callee: Callee) -> OnFailure | None:
    """The clause by which the run goes on after a failure, so that a failure can carry data."""
    clause = callee.on_failure if isinstance(callee, Skill) else None
    return clause if clause and clause.fallback else None


class Calls:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.graph = Graph()
        self.callees = {
            ref: it for ref, it in program.definitions.items() if isinstance(it, Callee)
        }
        self.interfaces = {
            ref: self._interface(it) for ref, it in self.callees.items() if not isinstance(it, Tool)
        }
        self.fallbacks = self._enclosing_fallbacks()
        """For each declaration that can run in a skill with a fallback, the step through it."""
        self.written: list[tuple[Tool, Span]] = []
        """Each written call of a tool."""

    def _interface(self, callee: Callee) -> Interface:
        graph, names = self.graph, [it.name for it in callee.takes]
        if isinstance(callee, Agent) and callee.gives is None:
            # With no signature, it takes whichever of its caller's values it can use.
            names = [
                it.name for use in catalogue(self.program, callee).values() for it in use.takes
            ]
        parameters = {name: graph.node() for name in names}
        for it in callee.takes:
            if it.untrusted:
                step = Label(it.span, f"`{it.name}` is untrusted")
                graph.connect(graph.source(callee.ref, step), parameters[it.name])
        return Interface(parameters, graph.node(), graph.node(), graph.node())

    def _enclosing_fallbacks(self) -> dict[Ref, Label]:
        steps = {
            ref: Label(clause.span, f"it could cause a failure, after which {title(ref)} goes on")
            for ref, it in self.callees.items()
            if (clause := fallback_of(it))
        }
        pending = list(steps)
        for ref in pending:  # It grows as the search spreads.
            for target, _ in calls_of(self.callees[ref]):
                if target in self.callees and target not in steps:
                    steps[target] = steps[ref]
                    pending.append(target)
        return steps

    def parameter_names(self, target: Callee) -> Mapping[str, object]:
        if isinstance(target, Tool):
            return {it.name: it for it in target.takes}
        return self.interfaces[target.ref].parameters

    def call(
        self,
        target: Callee,
        arguments: Mapping[str, Argument],
        decision: Flow,
        span: Span,
        edge: Edge = Edge.CALL,
    ) -> Outcome:
        if isinstance(target, Tool):
            return self._call_tool(target, arguments, decision, span, edge)
        graph, inside, name = self.graph, self.interfaces[target.ref], title(target.ref)
        result = None
        if not (isinstance(target, Function | Skill) and target.endorses):
            how = "may have seen it" if isinstance(target, Agent) else "gives it back"
            result = graph.shown(inside.result, span, f"{name} {how}", Edge.RESULT)
        for key, (flow, place) in arguments.items():
            passed = graph.shown(flow, place, f"it is passed to {name} as `{key}`")
            graph.connect(passed, inside.parameters[key], edge)
            graph.passes(flow, inside.parameters[key], result)
        decided = graph.shown(decision, span, f"so it decides whether {name} is called")
        graph.connect(decided, inside.decision, edge)
        return Outcome(result, graph.shown(inside.risks, span, f"{name} uses it", Edge.RESULT))

    def _call_tool(
        self, tool: Tool, arguments: Mapping[str, Argument], decision: Flow, span: Span, edge: Edge
    ) -> Outcome:
        graph, covered = self.graph, protected(tool, self.program)
        written = span if edge is Edge.CALL else None
        if written:
            self.written.append((tool, span))
        checked: list[tuple[str | None, Argument]] = [
            (name, arguments[name]) for name in covered.parameters if name in arguments
        ]
        if covered.decision:
            checked.append((None, Argument(decision, span)))
        for name, (flow, place) in checked:
            if flow is not None:
                graph.sinks.append(Sink(node := graph.node(), tool, name, place, written))
                graph.connect(flow, node, edge)
        sources = (self._source(tool, ref, span) for ref in result_label(tool, self.program))
        fetched = graph.join(*sources)
        if tool.endorses:
            return Outcome(None, fetched)
        given = [arguments[it.name].flow for it in open_parameters(tool) if it.name in arguments]
        message = f"the result of {title(tool.ref)} is made from it"
        return Outcome(graph.join(fetched, graph.shown(graph.join(*given), span, message)), fetched)

    def _source(self, tool: Tool, ref: Ref, span: Span) -> Node:
        what = "is untrusted" if ref == tool.ref else f"reads the untrusted memory `{name_of(ref)}`"
        return self.graph.source(ref, Label(span, f"{title(tool.ref)} {what}"))
