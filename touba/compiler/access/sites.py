"""Each place where a declaration calls another or returns, with all that stands before it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, assert_never

from attrs import Factory, define, frozen

from touba.air import statements as s
from touba.air.definitions import Agent, Callee, Function, Skill, Strategy, Tool, Trigger
from touba.air.evaluate import free_names
from touba.air.expressions import Expression, Named
from touba.air.refs import Ref
from touba.compiler.access.calls import OPEN, Gate, gate_of
from touba.compiler.access.symbols import Names, Symbol, Symbols, symbol, values_in
from touba.diagnostics import Span

RETURN = "return"
"""The target of a site at which a routine goes back to its caller."""
_MOST_NESTING = 100
_MODEL = symbol("a model's choice")


class TooLarge(Exception):
    """The callees cannot all be followed: they recurse, or there are too many."""


class Place(NamedTuple):
    """When a statement runs."""

    conditions: frozenset[Symbol] = frozenset()
    loops: tuple[Symbol, ...] = ()

    def under(self, *condition: object) -> "Place":
        return self._replace(conditions=self.conditions | {symbol(*condition)})


class Check(NamedTuple):
    """What may keep a run from going on: an approval, an ending, or a call that holds either."""

    kind: Literal["approval", "stop", "give", "call"]
    place: Place
    rules: Gate = OPEN
    """For an approval, also each value that it shows. For a call, its arguments."""
    timeout: int | Symbol | None = None
    callee: Ref | None = None


@frozen(eq=False)
class Checks:
    """A list that shares its start with others, so that n sites do not take n * n space."""

    last: Check
    before: "Checks | None"
    can_stop: bool
    """Whether any of them is more than an early `give`."""


@define(eq=False)
class Site:
    target: Ref
    place: Place
    checks: Checks | None
    span: Span
    arguments: Names = Factory(dict)
    reads: Gate = OPEN
    """What an approval of its arguments would show."""
    later_checks: list[Checks | None] = Factory(list)
    """Those at the end of each loop around it, which stand before its next turn."""


@define
class Version:
    """What the walk needs to know of a whole program."""

    symbols: Symbols
    may_stop: set[Ref] = Factory(set)
    """Whatever holds an approval, a `stop` or a `fail`, at any depth."""
    behaviours: Mapping[Ref, Symbol] = Factory(dict)
    """What each callee's result depends on, beside its arguments."""
    statements_left: int = 200_000
    """For all the walks that follow callees."""


class Walk:
    """With `followed`, the sites of those callees stand in the place of the calls to them."""

    def __init__(
        self, version: Version, start: Callee | Trigger, followed: set[Ref] | None = None
    ) -> None:
        self.sites: list[Site] = []
        self.returns: list[Site] = []
        self.steps: list[object] = []
        """All that decides its result."""
        self.inputs: dict[Symbol, set[str]] = defaultdict(set)
        """For each value, the inputs that it is computed from while they count as clean.

        An input is a parameter under its earlier name, or a part of a trigger's payload.
        """
        self._version = version
        self._symbols = version.symbols
        self._followed = followed
        self._checks: Checks | None = None
        self._counts: Counter[Symbol] = Counter()
        self._nesting = 0
        self._returns: list[Site] = []
        self._declared: dict[str, list[Symbol]] = defaultdict(list)
        if isinstance(start, Trigger):
            paths = {it.name: ".".join(["payload", *it.path]) for it in start.payload_arguments}
            payload = {name: symbol(path) for name, path in paths.items()}
            self.inputs |= {payload[name]: {path} for name, path in paths.items()}
            given = self._evaluated(start.arguments, {}) | payload
            self._call(start.runs, given, OPEN, Place(), start.span)
        else:
            names, earlier = self._symbols.parameters(start), self._symbols.parameter_names(start)
            self.inputs |= {value: {earlier[name]} for name, value in names.items()}
            self.returns = self._enter(start, names, Place())

    def _enter(self, callee: Callee, names: dict[str, Symbol], place: Place) -> list[Site]:
        """Gives the sites at which it returns."""
        self._descend(1)
        outer, before = (self._returns, self._declared), self._checks
        returns = self._returns = []
        self._declared = defaultdict(list, {name: [it] for name, it in names.items()})
        match callee:
            case Tool():
                self.steps.append([(it.parameter, it.key) for it in callee.pins])
            case Agent():
                self.steps.append(callee.responsibility)
                self._choose(callee, place)
                self._return(place, callee.span)
            case Function() | Skill() | Strategy():
                self._block(callee.body, names, place)
                if not callee.body or not isinstance(callee.body[-1], s.Give | s.Stop | s.Fail):
                    self._return(place, callee.span)
                if isinstance(callee, Skill):
                    self._checks = before
                    self._fall_back(callee, place)
            case _:
                assert_never(callee)
        self._returns, self._declared = outer
        self._nesting -= 1
        return returns

    def _choose(self, agent: Agent, place: Place) -> None:
        before, ends = self._checks, []
        for ref in sorted(agent.uses):
            self._checks, callee = before, self._symbols.program.definitions.get(ref)
            takes = callee.takes if isinstance(callee, Callee) else ()
            self._call(
                ref, {it.name: _MODEL for it in takes}, OPEN, place.under(_MODEL), agent.span
            )
            ends.append(self._checks)
        self._join(before, ends)

    def _fall_back(self, skill: Skill, place: Place) -> None:
        if handler := skill.on_failure:
            self.steps.append((handler.family, bool(handler.fallback)))
        if handler and handler.fallback:
            # Any part of the body may decide whether it fails, and what its values then are.
            failed = place.under("failed", self._version.behaviours.get(skill.ref))
            values = {name: self._made_from(symbol(it), it) for name, it in self._declared.items()}
            self._call(handler.fallback, values, OPEN, failed, handler.span)
            self._return(failed, handler.span)

    def _block(self, block: s.Block, names: dict[str, Symbol], place: Place) -> None:
        self._descend(len(block))
        self.steps.append(("block", sorted(place.conditions), place.loops))
        for statement in block:
            self._statement(statement, names, place)
        self.steps.append("end")
        self._nesting -= 1

    def _statement(self, statement: s.Statement, names: dict[str, Symbol], place: Place) -> None:
        """A name cannot hide another, so one that has gone out of sight may stay in `names`."""

        def value(node: Expression | None) -> Symbol | None:
            return self._value(node, names) if node else None

        match statement:
            case s.Bind():
                self._declare(names, statement.name, self._value(statement.value, names))
                self.steps.append(repr(statement.type))
            case s.Call() | s.Parallel():
                self._written_call(statement, names, place)
            case s.Give():
                self.steps.append(("give", value(statement.value)))
                self._return(place, statement.span)
                self._pass(Check("give", place))
            case s.Stop() | s.Fail():
                self.steps.append(type(statement).__name__)
                self._pass(Check("stop", place))
            case s.Show():
                pass
            case s.Ask():
                self._declare(names, statement.into, self._fresh("ask", value(statement.prompt)))
            case s.If():
                self._alternatives(self._branches(statement, names, place), names)
            case s.Match():
                subject, cases = value(statement.subject), statement.cases
                ways = [(it.body, place.under(subject, it.member.name)) for it in cases]
                members = sorted(it.member.name for it in cases)
                self._alternatives(
                    [*ways, (statement.otherwise, place.under(subject, members))], names
                )
            case s.For():
                items = self._value(statement.items, names)
                loop = self._made_from(self._fresh("for", items), [items])
                self._declare(names, statement.name, loop)
                self._loop(statement.body, names, place, loop)
            case s.While():
                self._loop(statement.body, names, place, self._fresh(value(statement.condition)))
            case s.Approve():
                self._approve(statement, names, place)
            case _:
                assert_never(statement)

    def _branches(
        self, statement: s.If, names: dict[str, Symbol], place: Place
    ) -> Iterator[tuple[s.Block, Place]]:
        failed: Symbol | None = None  # One symbol for all the earlier conditions of a long chain.
        for branch in statement.branches:
            condition = self._value(branch.condition, names)
            if branch.present_as:
                inside = self._made_from(symbol("present", condition), [condition])
                self._declare(names, branch.present_as, inside)
            yield branch.body, place.under(failed, condition)
            failed = symbol("not", failed, condition)
        yield statement.otherwise, place.under(failed)

    def _alternatives(
        self, ways: Iterable[tuple[s.Block, Place]], names: dict[str, Symbol]
    ) -> None:
        before, ends = self._checks, []
        for block, place in ways:
            self._checks = before
            self._block(block, names, place)
            ends.append(self._checks)
        self._join(before, ends)

    def _join(self, before: Checks | None, ends: list[Checks | None]) -> None:
        self._checks = before
        for end in ends:
            added = []
            while end and end is not before:
                added.append(end.last)
                end = end.before
            for check in reversed(added):
                self._pass(check)

    def _loop(self, body: s.Block, names: dict[str, Symbol], place: Place, loop: Symbol) -> None:
        sites, returns = len(self.sites), len(self._returns)
        self._block(body, names, place._replace(loops=(*place.loops, loop)))
        for site in (*self.sites[sites:], *self._returns[returns:]):
            site.later_checks.append(self._checks)

    def _approve(self, statement: s.Approve, names: dict[str, Symbol], place: Place) -> None:
        policy, computed, before = statement.policy, statement.computed_timeout_ms, self._checks
        timeout = self._symbols.of(computed, names) if computed else policy.timeout_ms
        self.steps.append(("approve", timeout))
        for outcome, block in (
            ("rejected", statement.on_rejected),
            ("expired", statement.on_expired),
        ):
            self._declare(names, statement.into, symbol(outcome))
            if block:
                self._block(block, names, place.under(outcome, timeout))
                self._checks = before
        self._declare(names, statement.into, self._fresh("approval"))
        shown = self._shown([statement.context], names)
        self._pass(Check("approval", place, gate_of(policy) | shown, timeout))

    def _written_call(
        self, call: s.Call | s.Parallel, names: dict[str, Symbol], place: Place
    ) -> None:
        if isinstance(call, s.Parallel):
            items = self._value(call.items, names)
            loop = self._made_from(self._fresh("parallel", items, call.max_items), [items])
            place = place._replace(loops=(*place.loops, loop))
            self._declare(names, call.item, loop)
        is_bare = isinstance(call, s.Call) and call.is_bare
        given = names if is_bare else self._evaluated(call.arguments, names)
        reads = self._shown([it.value for it in call.arguments], names)
        result = self._call(call.target, given, reads, place, call.span)
        if call.into:
            gathered = symbol(result, place.loops[-1]) if type(call) is s.Parallel else result
            self._declare(names, call.into, self._made_from(gathered, [result]))

    def _call(self, ref: Ref, given: Names, reads: Gate, place: Place, span: Span) -> Symbol:
        """Gives its result. `given` may hold more than the callee takes."""
        callee = self._symbols.program.definitions.get(ref)
        if not isinstance(callee, Callee):
            return symbol(ref)
        renaming = self._symbols.parameter_names(callee)
        own = {name: given[name] for name in renaming if name in given}
        arguments = {renaming[name]: value for name, value in own.items()}
        passed = sorted(arguments.items())
        self.steps.append((ref, passed, place.loops))
        site = Site(ref, place, self._checks, span, arguments, reads)
        is_followed = self._followed is not None and ref in self._followed
        if not is_followed or getattr(callee, "endorses", False):
            self.sites.append(site)
        returns = self._enter(callee, own, place) if is_followed else []
        self._checks = site.checks
        if len(returns) == 1 and returns[0].place == place:
            self._checks = returns[0].checks
        elif ref in self._version.may_stop:
            # What an agent is told does not bind it, so its arguments are no part of the check.
            rules = OPEN if isinstance(callee, Agent) else frozenset([symbol(passed)])
            self._pass(Check("call", place, rules, callee=ref))
        result = symbol(ref, self._version.behaviours.get(ref), passed)
        result = result if isinstance(callee, Function) else self._fresh(result)
        clean = (own[it.name] for it in callee.takes if it.name in own and not it.untrusted)
        return result if getattr(callee, "endorses", False) else self._made_from(result, clean)

    def _descend(self, statements: int) -> None:
        self._nesting += 1
        if self._followed is not None:
            self._version.statements_left -= statements
            if self._version.statements_left < 0 or self._nesting > _MOST_NESTING:
                raise TooLarge

    def _evaluated(self, arguments: Sequence[Named], names: Names) -> dict[str, Symbol]:
        return {it.name: self._value(it.value, names) for it in arguments}

    def _value(self, node: Expression, names: Names) -> Symbol:
        parts = (names[it] for it in free_names(node) if it in names)
        return self._made_from(self._symbols.of(node, names), parts)

    def _made_from(self, value: Symbol, parts: Iterable[Symbol]) -> Symbol:
        self.inputs[value].update(*(self.inputs[it] for it in parts))
        return value

    def _shown(self, nodes: Sequence[Expression], names: Names) -> Gate:
        return frozenset(self._symbols.of(it, names) for node in nodes for it in values_in(node))

    def _declare(self, names: dict[str, Symbol], name: str, value: Symbol) -> None:
        names[name] = value
        self._declared[name].append(value)
        self.steps.append(value)

    def _fresh(self, *parts: object) -> Symbol:
        """For what may differ each time, such as the replies to two equal calls."""
        self._counts[alike := symbol(*parts)] += 1
        return symbol(alike, self._counts[alike])

    def _pass(self, check: Check) -> None:
        can_stop = check.kind != "give" or bool(self._checks and self._checks.can_stop)
        self._checks = Checks(check, self._checks, can_stop)

    def _return(self, place: Place, span: Span) -> None:
        self._returns.append(Site(RETURN, place, self._checks, span))
