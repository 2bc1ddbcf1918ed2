"""The edges inside each body and each agent.

Beside the labels of its locals, a body carries `control`, the labels of the conditions that led to
a statement, and `risks`, those of all that could have caused a failure before it.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, assert_never

from touba.air import statements as s
from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Callee, Program, Routine
from touba.air.evaluate import free_names
from touba.air.expressions import Expression, Named
from touba.air.walk import inner_names
from touba.compiler.labels.calls import Argument, Calls, fallback_of
from touba.compiler.labels.graph import Edge, Flow, Node
from touba.diagnostics import Label, Span


def infer(program: Program) -> Calls:
    """For a program with no errors."""
    calls = Calls(program)
    for callee in calls.callees.values():
        if isinstance(callee, Routine):
            _Body(calls, callee).add()
        elif isinstance(callee, Agent):
            _add_agent(calls, callee)
    calls.graph.add_shortcuts(it.result for it in calls.interfaces.values())
    return calls


def _add_agent(calls: Calls, agent: Agent) -> None:
    """Its model may choose anything in any order, so one node stands for all that it has seen."""
    graph, own = calls.graph, calls.interfaces[agent.ref]
    seen = own.result
    for parameter in own.parameters.values():
        graph.connect(parameter, seen)
    graph.connect(seen, own.risks)
    decision = graph.node()
    graph.connect(graph.join(seen, own.decision), decision)
    if agent.ref in calls.fallbacks:
        graph.connect(own.risks, decision, Edge.OWN_RISK)
    for target in catalogue(calls.program, agent).values():
        arguments = {name: Argument(seen, agent.span) for name in calls.parameter_names(target)}
        outcome = calls.call(target, arguments, decision, agent.span, Edge.CHOICE)
        graph.connect(outcome.result, seen)
        graph.connect(outcome.risks, seen if agent.continues_after else own.risks)


class _State(NamedTuple):
    control: Flow = None
    """Only what arose in this body. What it inherits is no part of its result."""
    risks: Flow = None
    latest: Flow = None
    """The value that it gives if it ends without `give`."""


class _Body:
    def __init__(self, calls: Calls, routine: Routine) -> None:
        self._calls = calls
        self._graph = calls.graph
        self._routine = routine
        self._own = calls.interfaces[routine.ref]
        self._enclosing_fallback = calls.fallbacks.get(routine.ref)
        self._fallback = fallback_of(routine)
        self._locals: dict[str, Flow] = dict(self._own.parameters)
        self._ever_declared: dict[str, list[Flow]] = defaultdict(list)
        self._risks_at_failure: list[Flow] = []
        self._gives_met = 0
        self._state = _State()

    def add(self) -> None:
        if self._block(self._routine.body, {}):
            self._give(self._state.latest)
        if self._fallback and self._fallback.fallback in self._calls.callees:
            self._fall_back(self._calls.callees[self._fallback.fallback], self._fallback.span)

    def _fall_back(self, target: Callee, span: Span) -> None:
        join = self._graph.join
        self._state = _State(risks=join(*self._risks_at_failure))
        self._locals |= {name: join(*flows) for name, flows in self._ever_declared.items()}
        risks = self._risks_shown(self._state.risks)
        self._locals |= {
            it: join(self._locals.get(it), risks) for it in sorted(inner_names(self._routine.body))
        }
        self._give(self._call(target, self._same_named(target, span), span))

    def _block(self, block: s.Block, declared: dict[str, Flow]) -> bool:
        """Whether it can run to its end."""
        outer_names = len(self._locals)
        for name, flow in declared.items():
            self._declare(name, flow)
        goes_on = all(self._statement(it) for it in block)
        while len(self._locals) > outer_names:
            self._locals.popitem()
        return goes_on

    def _statement(self, node: s.Statement) -> bool:
        match node:
            case s.Bind():
                message = f"`{node.name}` is made from it"
                flow = self._graph.shown(self._read(node.value), node.span, message)
                self._produce(node.name, flow)
            case s.Call():
                target = self._calls.callees[node.target]
                arguments = (
                    self._same_named(target, node.span)
                    if node.is_bare
                    else self._written(node.arguments)
                )
                self._produce(node.into, self._call(target, arguments, node.span))
            case s.Parallel():
                self._parallel(node)
            case s.Give():
                self._gives_met += 1
                self._give(self._read(node.value))
                return False
            case s.Stop():
                return False
            case s.Fail():
                self._read(node.message)
                return False
            case s.If():
                return self._if(node)
            case s.Match():
                return self._match(node)
            case s.For() | s.While():
                self._loop(node)
            case s.Show():
                self._read(node.message)
            case s.Ask():
                self._read(node.prompt)
                step = Label(node.span, "the answer to an `ask` is untrusted")
                self._produce(node.into, self._graph.source(self._routine.ref, step))
            case s.Approve():
                self._approve(node)
            case _:
                assert_never(node)
        return True

    def _declare(self, name: str, flow: Flow) -> None:
        self._locals[name] = flow
        self._ever_declared[name].append(flow)

    def _produce(self, name: str | None, flow: Flow) -> None:
        self._state = self._state._replace(latest=flow)
        if name:
            self._declare(name, flow)

    def _read(self, expression: Expression | None) -> Flow:
        names = free_names(expression) if expression else ()
        return self._risk(self._graph.join(*map(self._locals.get, names)))

    def _risk(self, flow: Flow) -> Flow:
        self._graph.connect(flow, self._own.risks)
        if self._enclosing_fallback:
            self._state = self._state._replace(risks=self._graph.join(self._state.risks, flow))
        return flow

    def _give(self, flow: Flow) -> None:
        control, risks, _ = self._state
        given = self._graph.join(
            flow, control, self._risks_shown(risks) if self._fallback else None
        )
        self._graph.connect(given, self._own.result)

    def _risks_shown(self, risks: Flow) -> Flow:
        if (step := self._enclosing_fallback) is None:
            return None
        edge = Edge.WITHIN if self._fallback else Edge.OWN_RISK
        return self._graph.shown(risks, step.span, step.message, edge)

    def _written(self, arguments: Iterable[Named]) -> dict[str, Argument]:
        return {it.name: Argument(self._read(it.value), it.value.span) for it in arguments}

    def _same_named(self, target: Callee, span: Span) -> dict[str, Argument]:
        names = [it for it in self._calls.parameter_names(target) if it in self._locals]
        return {name: Argument(self._risk(self._locals[name]), span) for name in names}

    def _call(self, target: Callee, arguments: dict[str, Argument], span: Span) -> Flow:
        control, risks, _ = self._state
        decision = self._graph.join(control, self._own.decision, self._risks_shown(risks))
        outcome = self._calls.call(target, arguments, decision, span)
        self._risk(outcome.risks)
        self._risks_at_failure.append(self._state.risks)
        return outcome.result

    def _decided_by(self, expression: Expression) -> Flow:
        flow = self._read(expression)
        decider = self._graph.shown(flow, expression.span, "it decides what runs here")
        self._state = self._state._replace(control=self._graph.join(self._state.control, decider))
        return flow

    def _if(self, node: s.If) -> bool:
        before, ends = self._before_choice(), []
        for branch in node.branches:
            flow = self._decided_by(branch.condition)
            opened = {branch.present_as: flow} if branch.present_as else {}
            ends.append(self._alternative(branch.body, opened))
        ends.append(self._alternative(node.otherwise, {}))
        return self._merge(before, ends)

    def _match(self, node: s.Match) -> bool:
        before = self._before_choice()
        self._decided_by(node.subject)
        blocks = [case.body for case in node.cases] + ([node.otherwise] if node.otherwise else [])
        return self._merge(before, [self._alternative(block, {}) for block in blocks])

    def _approve(self, node: s.Approve) -> None:
        self._read(node.context)
        self._read(node.computed_timeout_ms)
        self._produce(node.into, None)
        self._alternative(node.on_rejected, {})
        self._alternative(node.on_expired, {})

    def _before_choice(self) -> tuple[Flow, int]:
        return self._state.control, self._gives_met

    def _alternative(self, block: s.Block, declared: dict[str, Flow]) -> _State | None:
        """The state at the end of a block that may not run. None if it never gets there."""
        start = self._state
        goes_on = self._block(block, declared)
        end = self._state if goes_on else None
        self._state = start
        return end

    def _merge(self, before: tuple[Flow, int], ends: list[_State | None]) -> bool:
        """What follows depends on the conditions only if the statement could have given."""
        reached, join = [it for it in ends if it], self._graph.join
        control = join(*(it.control for it in reached))
        outer_control, gives_met = before
        self._state = _State(
            control if self._gives_met > gives_met else outer_control,
            join(*(it.risks for it in reached)),
            join(control, *(it.latest for it in reached)),
        )
        return bool(reached)

    def _start_of_a_turn(self) -> list[Node]:
        """Make the state one that the end of a turn can flow back into."""
        nodes = [self._graph.node() for _ in self._state]
        self._flow_back(self._state, nodes)
        self._state = _State(*nodes)
        return nodes

    def _flow_back(self, state: _State, start: list[Node]) -> None:
        for flow, node in zip(state, start, strict=True):
            self._graph.connect(flow, node)

    def _loop(self, node: s.For | s.While) -> None:
        before = self._before_choice()
        flow = self._decided_by(node.items if isinstance(node, s.For) else node.condition)
        start = self._start_of_a_turn()
        if end := self._alternative(
            node.body, {node.name: flow} if isinstance(node, s.For) else {}
        ):
            self._flow_back(end, start)
        self._merge(before, [self._state])

    def _parallel(self, node: s.Parallel) -> None:
        control = self._state.control
        self._locals[node.item] = items = self._decided_by(node.items)
        start = self._start_of_a_turn()  # Any branch may come after any other.
        target = self._calls.callees[node.target]
        result = self._call(target, self._written(node.arguments), node.span)
        self._flow_back(self._state, start)
        del self._locals[node.item]
        self._state = self._state._replace(control=control)
        self._produce(node.into, self._graph.join(items, result))
