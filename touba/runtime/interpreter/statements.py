"""Statements, turned once into closures. Each returns what it gave, or None to go on."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import count
from typing import Any, assert_never

from touba.air import statements as air
from touba.air.dates import as_datetime
from touba.air.definitions import Callee, Routine
from touba.air.endings import ENDINGS
from touba.air.evaluate import NOW, Evaluator, free_names
from touba.air.expressions import Expression, Named
from touba.air.refs import TypeRef
from touba.air.walk import as_call, blocks_of, names_declared_by, walk
from touba.diagnostics.faults import Fault
from touba.dispatch.faults import Stopped
from touba.dispatch.limits import MAX_WHILE_ITERATIONS
from touba.runtime.interpreter import human_input
from touba.runtime.interpreter.calls import call
from touba.runtime.interpreter.frames import Body, Code, Frame, Step
from touba.runtime.interpreter.parallel import run_parallel
from touba.runtime.interpreter.sites import Site
from touba.runtime.interpreter.sources import NOTHING, Arguments, Sources, TrackedValue
from touba.runtime.interpreter.typed import same_named

Value = Callable[[Frame], TrackedValue]


def prepare_body(
    routine: Routine, code: Code, evaluator: Evaluator, max_loop_iterations: int | None
) -> Body:
    preparer = _Preparer(routine, code, evaluator, max_loop_iterations)
    return Body(preparer.block(routine.body), _nesting(routine.body))


def _nesting(block: air.Block) -> int:
    return 1 + max((_nesting(inner) for it in block for inner in blocks_of(it)), default=0)


class _Choice:
    """Tracks what fed the conditions of one compound statement."""

    def __init__(self, statement: air.Statement, routine: Routine, code: Code) -> None:
        inside = list(walk((statement,)))
        self._may_give = any(isinstance(it, air.Give) for it in inside)
        calls = filter(None, map(as_call, inside))
        self._decides_a_gate = (
            any(isinstance(it, ENDINGS) for it in inside)
            or any(code.has_gate(it.target) for it in calls)
            or (self._may_give and code.has_gate(routine.ref))
        )

    def decided_by(self, frame: Frame, sources: Sources) -> None:
        if not sources <= frame.control:
            frame.control = frame.joined(frame.control | sources)
        if self._decides_a_gate:
            frame.pass_gate(sources)

    def leave(self, frame: Frame, control_before: Sources) -> None:
        """What follows depends on the conditions only if the statement could have returned."""
        if frame.latest and frame.control is not control_before:
            value, sources = frame.latest
            frame.latest = TrackedValue(value, frame.joined(sources | frame.control))
        if not self._may_give:
            frame.control = control_before


class _Preparer:
    def __init__(
        self, routine: Routine, code: Code, evaluator: Evaluator, most_turns: int | None
    ) -> None:
        self._routine = routine
        self._code = code
        self._evaluator = evaluator
        self._most_turns = most_turns
        self._numbers = count(1)

    def block(self, block: air.Block, *declared: str | None) -> Step:
        steps = [(self._statement(it), it.span) for it in block]
        # A bare call looks values up by name, so a name must end with its block.
        local = [name for name in (*declared, *(names_declared_by(it)[0] for it in block)) if name]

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

    def _choice(self, statement: air.Statement) -> _Choice:
        return _Choice(statement, self._routine, self._code)

    def _value(self, expression: Expression, expected: TypeRef | None = None) -> Value:
        evaluate, names = self._evaluator.compile(expression, expected), free_names(expression)
        reads_the_clock = NOW in names

        def value(frame: Frame) -> TrackedValue:
            sources = frame.sources_of(names)  # First, since they may also make it fail.
            if reads_the_clock:
                _read_the_clock(frame)
            return TrackedValue(evaluate(frame.values), sources)

        return value

    def _site(self, statement: air.Call | air.Parallel) -> Site:
        target = self._code.program.definitions[statement.target]
        assert isinstance(target, Callee)
        return Site(self._code.program, self._routine, target, statement.span, statement.into)

    def _arguments(self, target: Callee, written: Iterable[Named]) -> Callable[[Frame], Arguments]:
        types = {parameter.name: parameter.type for parameter in target.takes}
        parts = [(it.name, self._value(it.value, types[it.name])) for it in written]

        def arguments(frame: Frame) -> Arguments:
            values, sources = {}, {}
            for name, value in parts:
                values[name], sources[name] = value(frame)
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
            fault = Fault("ProgramFailed", message(frame).value)
            fault.model_message = fault.message
            raise fault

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
        choice = self._choice(statement)
        branches = [
            (self._value(it.condition), it.present_as, self.block(it.body, it.present_as))
            for it in statement.branches
        ]
        otherwise = self.block(statement.otherwise)

        async def run(frame: Frame) -> TrackedValue | None:
            control, chosen = frame.control, otherwise
            for index, (condition, present_as, body) in enumerate(branches):
                if index:
                    await frame.run.budget.count_step()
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
        choice, subject = self._choice(statement), self._value(statement.subject)
        cases = {
            self._evaluator.compile(it.member)({}): self.block(it.body) for it in statement.cases
        }
        otherwise = self.block(statement.otherwise)

        async def run(frame: Frame) -> TrackedValue | None:
            control, (member, sources) = frame.control, subject(frame)
            choice.decided_by(frame, sources)
            given = await cases.get(member, otherwise)(frame)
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
        return _loop(self._choice(statement), turns, body, number, self._most_turns)

    def _while(self, statement: air.While, number: str) -> Step:
        condition = self._value(statement.condition)

        def turns(frame: Frame, choice: _Choice) -> Iterable[None]:
            while True:
                holds, sources = condition(frame)
                choice.decided_by(frame, sources)
                if not holds:
                    return
                yield None

        most = MAX_WHILE_ITERATIONS if self._most_turns is None else self._most_turns
        return _loop(self._choice(statement), turns, self.block(statement.body), number, most)

    def _show(self, statement: air.Show, number: str) -> Step:
        message = self._value(statement.message)

        async def run(frame: Frame) -> None:
            human_input.show(frame, frame.prefix + number, message(frame).value)

        return run

    def _ask(self, statement: air.Ask, number: str) -> Step:
        prompt = self._value(statement.prompt)

        async def run(frame: Frame) -> None:
            answer = await human_input.ask(
                frame, frame.prefix + number, prompt(frame), statement.span
            )
            frame.produce(statement.into, answer)

        return run

    def _approve(self, statement: air.Approve, number: str) -> Step:
        context, choice = self._value(statement.context), self._choice(statement)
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
            approval, decision = await human_input.approve(
                frame, position, statement.mode, context(frame), policy, statement.span
            )
            frame.produce(statement.into, approval)
            choice.decided_by(frame, approval.sources)
            if decision.decision == "approved":
                return None
            if handler := refusals[decision.decision]:
                return await handler(frame)
            raise Stopped.by(decision)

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
            await frame.run.budget.count_step()
        frame.prefix = prefix
        choice.leave(frame, control)
        return None

    return run


def _read_the_clock(frame: Frame) -> None:
    branch = frame.branch
    branch.clock_reads += 1
    at = branch.journal.moment("clock", f"{branch.position}@{branch.clock_reads}")
    frame.values[NOW] = as_datetime(datetime.fromtimestamp(at, UTC))


async def _stop(frame: Frame) -> None:
    raise Stopped("explicit_stop")
