"""Statements, turned once into closures. Each returns what it gave, or None to go on."""

from collections.abc import Awaitable, Callable, Iterable
from itertools import count
from typing import Any, NamedTuple, assert_never

from touba.air import statements as air
from touba.air.definitions import Callee, Program, Routine
from touba.air.evaluate import Evaluator, free_names
from touba.air.expressions import Expression, Named
from touba.air.refs import TypeRef
from touba.air.walk import blocks_of, walk
from touba.diagnostics.faults import Fault
from touba.dispatch.faults import Stopped
from touba.dispatch.limits import MAX_WHILE_ITERATIONS
from touba.runtime.interpreter import human_input
from touba.runtime.interpreter.calls import Site, call
from touba.runtime.interpreter.frames import NOTHING, Arguments, Frame, Sources, TrackedValue
from touba.runtime.interpreter.parallel import run_parallel
from touba.runtime.interpreter.typed import same_named

Step = Callable[[Frame], Awaitable[TrackedValue | None]]
Value = Callable[[Frame], TrackedValue]


class Body(NamedTuple):
    run: Step
    nesting: int


def prepare_body(
    routine: Routine, program: Program, evaluator: Evaluator, max_loop_iterations: int | None
) -> Body:
    preparer = _Preparer(routine, program, evaluator, max_loop_iterations)
    return Body(preparer.block(routine.body), _nesting(routine.body))


def _nesting(block: air.Block) -> int:
    return 1 + max((_nesting(inner) for it in block for inner in blocks_of(it)), default=0)


async def _count_step(frame: Frame) -> None:
    budget = frame.run.budget
    budget.steps += 1
    if budget.steps > budget.next_check:
        await budget.check_steps()


class _Choice:
    """Tracks what fed the conditions of one compound statement."""

    def __init__(self, statement: air.Statement) -> None:
        inside = {type(it) for it in walk((statement,))}
        self._may_stop = air.Stop in inside
        self._may_give = air.Give in inside

    def decided_by(self, frame: Frame, sources: Sources) -> None:
        if not sources <= frame.control:
            frame.control = frame.joined(frame.control | sources)
        if self._may_stop and not sources <= frame.branch.gate:
            frame.branch.gate = frame.joined(frame.branch.gate | sources)

    def leave(self, frame: Frame, control_before: Sources) -> None:
        """What follows depends on the conditions only if the statement could have returned."""
        if frame.latest and frame.control is not control_before:
            value, sources = frame.latest
            frame.latest = TrackedValue(value, frame.joined(sources | frame.control))
        if not self._may_give:
            frame.control = control_before


class _Preparer:
    def __init__(
        self, routine: Routine, program: Program, evaluator: Evaluator, most_turns: int | None
    ) -> None:
        self._routine = routine
        self._program = program
        self._evaluator = evaluator
        self._most_turns = most_turns
        self._numbers = count(1)

    def block(self, block: air.Block, *declared: str | None) -> Step:
        steps = [(self._statement(it), it.span) for it in block]
        # A bare call looks values up by name, so a name must end with its block.
        local = [name for name in (*declared, *map(_declared_name, block)) if name]

        async def run(frame: Frame) -> TrackedValue | None:
            budget = frame.run.budget
            for step, span in steps:
                try:
                    budget.steps += 1
                    if budget.steps > budget.next_check:
                        await budget.check_steps()
                    if given := await step(frame):
                        return given
                except Fault as fault:
                    fault.span = fault.span or span
                    raise
            for name in local:
                frame.values.pop(name, None)
            return None

        return run

    def _statement(self, statement: air.Statement) -> Step:
        number = str(next(self._numbers))
        match statement:
            case air.Bind():
                return self._bind(statement)
            case air.Give():
                return self._give(statement)
            case air.Stop():
                return _stop
            case air.Fail():
                return self._fail(statement)
            case air.Call():
                return self._call(statement, number)
            case air.Parallel():
                return self._parallel(statement, number)
            case air.If():
                return self._if(statement)
            case air.Match():
                return self._match(statement)
            case air.For():
                return self._for(statement, number)
            case air.While():
                return self._while(statement, number)
            case air.Show():
                return self._show(statement, number)
            case air.Ask():
                return self._ask(statement, number)
            case air.Approve():
                return self._approve(statement, number)
            case _:
                assert_never(statement)

    def _value(self, expression: Expression, expected: TypeRef | None = None) -> Value:
        evaluate, names = self._evaluator.compile(expression, expected), free_names(expression)
        return lambda frame: TrackedValue(evaluate(frame.values), frame.sources_of(names))

    def _site(self, statement: air.Call | air.Parallel) -> Site:
        target = self._program.definitions[statement.target]
        assert isinstance(target, Callee)
        return Site(self._routine, target, statement.span, statement.into)

    def _arguments(self, target: Callee, written: Iterable[Named]) -> Callable[[Frame], Arguments]:
        types = {parameter.name: parameter.type for parameter in target.takes}
        parts = [
            (it.name, self._evaluator.compile(it.value, types[it.name]), free_names(it.value))
            for it in written
        ]

        def arguments(frame: Frame) -> Arguments:
            values, sources = {}, {}
            for name, evaluate, names in parts:
                values[name], sources[name] = evaluate(frame.values), frame.sources_of(names)
            return Arguments(values, sources)

        return arguments

    def _bind(self, statement: air.Bind) -> Step:
        value = self._value(statement.value, statement.type)

        async def run(frame: Frame) -> None:
            frame.produce(statement.name, value(frame))

        return run

    def _give(self, statement: air.Give) -> Step:
        value = statement.value and self._value(statement.value, self._routine.gives)

        async def run(frame: Frame) -> TrackedValue:
            result, sources = value(frame) if value else (None, NOTHING)
            return TrackedValue(result, frame.joined(sources | frame.control))

        return run

    def _fail(self, statement: air.Fail) -> Step:
        message = self._value(statement.message)

        async def run(frame: Frame) -> None:
            raise Fault("ProgramFailed", message(frame).value)

        return run

    def _call(self, statement: air.Call, number: str) -> Step:
        site, into = self._site(statement), statement.into
        written = None if statement.is_bare else self._arguments(site.target, statement.arguments)

        async def run(frame: Frame) -> None:
            arguments = written(frame) if written else same_named(frame, site.target)
            frame.produce(into, await call(frame, site, frame.prefix + number, arguments))

        return run

    def _parallel(self, statement: air.Parallel, number: str) -> Step:
        site, items = self._site(statement), self._value(statement.items)
        arguments = self._arguments(site.target, statement.arguments)

        async def run(frame: Frame) -> None:
            position = frame.prefix + number
            given = await run_parallel(frame, site, statement, position, items(frame), arguments)
            frame.produce(statement.into, given)

        return run

    def _if(self, statement: air.If) -> Step:
        choice = _Choice(statement)
        branches = [
            (self._value(it.condition), it.present_as, self.block(it.body, it.present_as))
            for it in statement.branches
        ]
        otherwise = self.block(statement.otherwise)

        async def run(frame: Frame) -> TrackedValue | None:
            control, chosen = frame.control, otherwise
            for index, (condition, present_as, body) in enumerate(branches):
                if index:
                    await _count_step(frame)
                value, sources = condition(frame)
                choice.decided_by(frame, sources)
                if value["present"] if present_as else value:
                    if present_as:
                        frame.bind(present_as, TrackedValue(value["value"], sources))
                    chosen = body
                    break
            given = await chosen(frame)
            choice.leave(frame, control)
            return given

        return run

    def _match(self, statement: air.Match) -> Step:
        choice, subject = _Choice(statement), self._value(statement.subject)
        cases = {case.member.name: self.block(case.body) for case in statement.cases}

        async def run(frame: Frame) -> TrackedValue | None:
            control, (member, sources) = frame.control, subject(frame)
            choice.decided_by(frame, sources)
            given = await cases[member](frame)
            choice.leave(frame, control)
            return given

        return run

    def _for(self, statement: air.For, number: str) -> Step:
        items = self._value(statement.items)

        def turns(frame: Frame, choice: _Choice) -> Iterable[None]:
            values, sources = items(frame)
            choice.decided_by(frame, sources)
            for value in values:
                frame.values[statement.name], frame.sources[statement.name] = value, sources
                yield None

        body = self.block(statement.body, statement.name)
        return _loop(_Choice(statement), turns, body, number, self._most_turns)

    def _while(self, statement: air.While, number: str) -> Step:
        condition = self._value(statement.condition)

        def turns(frame: Frame, choice: _Choice) -> Iterable[None]:
            holds, sources = condition(frame)  # Values never change, so neither does this.
            choice.decided_by(frame, sources)
            while holds:
                yield None

        most = MAX_WHILE_ITERATIONS if self._most_turns is None else self._most_turns
        return _loop(_Choice(statement), turns, self.block(statement.body), number, most)

    def _show(self, statement: air.Show, number: str) -> Step:
        message = self._value(statement.message)

        async def run(frame: Frame) -> None:
            human_input.show(frame, frame.prefix + number, message(frame).value)

        return run

    def _ask(self, statement: air.Ask, number: str) -> Step:
        prompt = self._value(statement.prompt)

        async def run(frame: Frame) -> None:
            answer = human_input.ask(frame, frame.prefix + number, prompt(frame), statement.span)
            frame.produce(statement.into, answer)

        return run

    def _approve(self, statement: air.Approve, number: str) -> Step:
        context, choice = self._value(statement.context), _Choice(statement)
        timeout = statement.computed_timeout_ms and self._value(statement.computed_timeout_ms)
        refusals: dict[Any, Step | None] = {
            "rejected": self.block(statement.on_rejected) if statement.on_rejected else None,
            "expired": self.block(statement.on_expired) if statement.on_expired else None,
        }

        async def run(frame: Frame) -> TrackedValue | None:
            policy = statement.policy
            if timeout:
                policy = human_input.with_timeout(policy, timeout(frame).value)
            position = frame.prefix + number
            approval = human_input.approve(
                frame, position, statement.mode, context(frame), policy, statement.span
            )
            frame.produce(statement.into, approval)
            choice.decided_by(frame, approval.sources)
            decision = approval.value["decision"]
            if decision == "approved":
                return None
            if handler := refusals[decision]:
                return await handler(frame)
            raise Stopped(f"human_approval_{decision}")

        return run


def _loop(
    choice: _Choice,
    turns: Callable[[Frame, _Choice], Iterable[None]],
    body: Step,
    number: str,
    most: int | None,
) -> Step:
    async def run(frame: Frame) -> TrackedValue | None:
        control, prefix = frame.control, frame.prefix
        for index, _ in enumerate(turns(frame, choice)):
            if index == most:
                message = f"a loop went round more than {most} times"
                help = "If that is expected, pass --max-loop-iterations."
                raise Fault("LoopIterationLimitExceeded", message, help=help)
            frame.prefix = f"{prefix}{number}.{index}/"
            if given := await body(frame):
                return given
            await _count_step(frame)
        frame.prefix = prefix
        choice.leave(frame, control)
        return None

    return run


async def _stop(frame: Frame) -> None:
    raise Stopped("explicit_stop")


def _declared_name(statement: air.Statement) -> str | None:
    return statement.name if isinstance(statement, air.Bind) else getattr(statement, "into", None)
