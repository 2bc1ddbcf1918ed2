"""The parts of AIR's nodes. Each walk lists every kind, so mypy fails when one is added."""

from collections.abc import Iterator
from typing import NamedTuple, assert_never

from touba.air import expressions as e
from touba.air import statements as s
from touba.air.definitions import Agent, Callee, Function, Program, Skill, Strategy, Tool
from touba.air.refs import Ref
from touba.diagnostics import Span


class Target(NamedTuple):
    ref: Ref
    span: Span


def parts_of(node: e.Expression) -> tuple[e.Expression, ...]:
    """The expressions directly inside one, in the order in which they are evaluated."""
    match node:
        case e.Literal() | e.Local() | e.ConstantUse() | e.Member() | e.Absent() | e.Invalid():
            return ()
        case e.Chain():
            return (node.first, *(link.operand for link in node.links))
        case e.Template(parts=parts) | e.Builtin(arguments=parts) | e.ListOf(items=parts):
            return parts
        case e.Unary(operand=part) | e.FieldAccess(record=part):
            return (part,)
        case e.Comprehension():
            return (node.source, *([node.condition] if node.condition else []), node.item)
        case e.NewRecord():
            return tuple(it.value for it in node.fields)
        case e.Copy():
            return (node.record, *(it.value for it in node.fields))
        case _:
            assert_never(node)


def blocks_of(statement: s.Statement) -> tuple[s.Block, ...]:
    match statement:
        case s.Bind() | s.Call() | s.Parallel() | s.Give() | s.Stop() | s.Fail():
            return ()
        case s.Show() | s.Ask():
            return ()
        case s.If():
            return (*(branch.body for branch in statement.branches), statement.otherwise)
        case s.Match():
            return (*(case.body for case in statement.cases), statement.otherwise)
        case s.For() | s.While():
            return (statement.body,)
        case s.Approve():
            return (statement.on_rejected, statement.on_expired)
        case _:
            assert_never(statement)


def walk(block: s.Block) -> Iterator[s.Statement]:
    """Every statement of a block, nested ones included, in source order."""
    pending = list(reversed(block))
    while pending:
        statement = pending.pop()
        yield statement
        for inner in reversed(blocks_of(statement)):
            pending.extend(reversed(inner))


def as_call(statement: s.Statement) -> s.Call | s.Parallel | None:
    match statement:
        case s.Call() | s.Parallel():
            return statement
        case s.Bind() | s.Give() | s.Stop() | s.Fail() | s.Show() | s.Ask():
            return None
        case s.If() | s.Match() | s.For() | s.While() | s.Approve():
            return None
        case _:
            assert_never(statement)


def calls_of(caller: Callee) -> Iterator[Target]:
    """All that it may call: what its body names, its fallback, or an agent's choices."""
    match caller:
        case Tool():
            return
        case Agent():
            yield from (Target(ref, caller.span) for ref in caller.uses)
        case Function() | Strategy() | Skill():
            calls = filter(None, map(as_call, walk(caller.body)))
            yield from (Target(call.target, call.span) for call in calls)
            if isinstance(caller, Skill) and caller.on_failure and caller.on_failure.fallback:
                yield Target(caller.on_failure.fallback, caller.on_failure.span)
        case _:
            assert_never(caller)


def reachable(entry: Callee, program: Program) -> Iterator[Callee]:
    """The entry, and all that it may call at any depth."""
    pending, seen = [entry], {entry.ref}
    while pending:
        yield (caller := pending.pop())
        for ref, _ in calls_of(caller):
            if ref not in seen and isinstance(target := program.definitions.get(ref), Callee):
                seen.add(ref)
                pending.append(target)


def use_of_now(node: e.Expression) -> e.Builtin | None:
    pending = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, e.Builtin) and part.name == "now":
            return part
        pending += parts_of(part)
    return None


def names_declared_by(statement: s.Statement) -> tuple[str | None, ...]:
    """First the one that lasts to the end of its block, then those that live only inside it."""
    match statement:
        case s.Bind():
            return (statement.name,)
        case s.Call() | s.Ask() | s.Approve():
            return (statement.into,)
        case s.Parallel():
            return (statement.into, statement.item)
        case s.For():
            return (None, statement.name)
        case s.If():
            return (None, *(branch.present_as for branch in statement.branches))
        case s.Give() | s.Stop() | s.Fail() | s.Match() | s.While() | s.Show():
            return (None,)
        case _:
            assert_never(statement)


def inner_names(body: s.Block) -> set[str]:
    """The names declared below a body's top level.

    Which value a fallback finds under one depends on where the body failed.
    """
    names = [name for it in body for name in names_declared_by(it)[1:]]
    for block in (block for it in body for block in blocks_of(it)):
        names += (name for it in walk(block) for name in names_declared_by(it))
    return set(filter(None, names))
