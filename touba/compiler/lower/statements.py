"""Blocks of statements."""

from collections.abc import Sequence
from typing import assert_never

from touba.air import statements as s
from touba.air.expressions import Expression, Invalid, Literal, Member, Named, Unary
from touba.air.refs import BOOLEAN
from touba.compiler.lower import literals
from touba.compiler.lower.approvals import INVALID_POLICY, OPTIONS, lower_policy
from touba.compiler.lower.clauses import Clauses, Settings
from touba.compiler.lower.expressions import lower_constant, lower_expression, lower_pair
from touba.compiler.lower.types import lower_type, named_type
from touba.compiler.names import CALLABLE_KINDS, Namespace
from touba.diagnostics import Label
from touba.syntax import nodes as n

_CALLABLE = "function, tool, skill, agent or strategy"
_REPEATED = "DuplicateCallArgument"


def lower_block(lines: Sequence[n.Statement], names: Namespace) -> s.Block:
    return tuple([_statement(line, names) for line in lines])


def _statement(node: n.Statement, names: Namespace) -> s.Statement:
    match node:
        case n.Call():
            return _call(node, names)
        case n.Bind():
            declared = lower_type(node.type_use, names)
            return s.Bind(node.name.value, declared, lower_expression(node.value, names), node.span)
        case n.Give():
            return s.Give(_given(node.value, names), node.span)
        case n.If():
            branches = tuple([_branch(branch, names) for branch in node.branches])
            otherwise = lower_block(node.otherwise.lines, names) if node.otherwise else ()
            return s.If(branches, otherwise, branches[0].span)
        case n.Match():
            return _match(node, names)
        case n.For():
            items = lower_expression(node.items, names)
            return s.For(node.name.value, items, lower_block(node.lines, names), node.span)
        case n.While():
            return _while(node, names)
        case n.Stop():
            return s.Stop(node.span)
        case n.Fail():
            return s.Fail(lower_expression(node.message, names), node.span)
        case n.Parallel():
            return _parallel(node, names)
        case n.Show():
            return _show(node, names)
        case n.Ask():
            return _ask(node, names)
        case n.Approval():
            return _approval(node, names)
        case _:
            assert_never(node)


def _given(value: n.Expression | None, names: Namespace) -> Expression | None:
    if isinstance(value, n.Global):
        return lower_constant(value, names, "InvalidGiveValue")
    return lower_expression(value, names) if value else None


def _branch(node: n.Branch, names: Namespace) -> s.Branch:
    condition = node.condition
    opened = condition.name.value if isinstance(condition, n.Present) else None
    test = lower_expression(
        condition.value if isinstance(condition, n.Present) else condition, names
    )
    return s.Branch(test, opened, lower_block(node.lines, names), node.span)


def _match(node: n.Match, names: Namespace) -> s.Statement:
    subject = lower_expression(node.subject, names)
    clauses = Clauses(node, names.report)
    otherwise = clauses.optional(n.Else, "ParseError")
    cases = []
    for case in clauses.all(n.Case):
        if otherwise and case.span > otherwise.span:
            message, help = (
                "a `case` cannot follow `else`",
                "Move `else` to the end of the `match`.",
            )
            earlier = Label(otherwise.span, "this takes every other member")
            names.report.error("ParseError", message, case.span, earlier, help=help)
        span = case.span._replace(column=case.enum.column)
        member = Member(
            named_type(case.enum, names, "UnknownTypeReference"), case.member.value, span
        )
        cases.append(s.Case(member, lower_block(case.lines, names)))
    rest = lower_block(otherwise.lines, names) if otherwise else ()
    return s.Match(subject, tuple(cases), node.span, rest)


def _while(node: n.While, names: Namespace) -> s.Statement:
    condition = lower_expression(node.condition, names)
    in_parentheses = isinstance(node.condition, n.Group)
    if in_parentheses and isinstance(condition, Literal) and condition.type == BOOLEAN:
        # Only a bare literal is refused, and AIR has no parentheses to tell `(true)` from one.
        opposite = Literal(BOOLEAN, not condition.value, condition.span)
        condition = Unary("not", opposite, condition.span)
    return s.While(condition, lower_block(node.lines, names), node.span)


def _arguments(clauses: Clauses, names: Namespace) -> tuple[Named, ...]:
    return tuple([lower_pair(line.pair, names) for line in clauses.all(n.With)])


def _call(node: n.Call, names: Namespace) -> s.Statement:
    target = names.resolve(node.target, CALLABLE_KINDS, _CALLABLE, "UnknownReference")
    clauses = Clauses(node, names.report)
    into = clauses.optional(n.Into, "MultipleCallResultBindings")
    return s.Call(target, _arguments(clauses, names), into.name.value if into else None, node.span)


def _result(clauses: Clauses, missing: str, repeated: str = "MultipleCallResultBindings") -> str:
    into = clauses.required(n.Into, missing, "into result", repeated)
    return into.name.value if into else ""


def _parallel(node: n.Parallel, names: Namespace) -> s.Statement:
    target = names.resolve(node.target, CALLABLE_KINDS, _CALLABLE, "StrategyInterfaceRequired")
    clauses = Clauses(node, names.report)
    each = clauses.required(n.Each, "UnsupportedCstNode", "each item in items", _REPEATED)
    arguments = _arguments(clauses, names)
    if each:
        item, items = each.name.value, lower_expression(each.items, names)
    else:
        item, items = "", Invalid(node.span)
        # The arguments would name the item that nothing declares.
        arguments = tuple(Named(it.name, Invalid(it.span), it.span) for it in arguments)
    concurrency, most = _parallel_bounds(clauses, names)
    into = _result(clauses, "UnsupportedCstNode", _REPEATED)
    return s.Parallel(target, item, items, arguments, concurrency, most, into, node.span)


def _parallel_bounds(clauses: Clauses, names: Namespace) -> tuple[int, int]:
    concurrency, most = _bound(n.MaxConcurrency, clauses, names), _bound(n.MaxItems, clauses, names)
    if not concurrency or not most:
        return 1, 1
    if concurrency > most:
        message = f"`max_concurrency` is {concurrency}, more than the `max_items` of {most}"
        span, help = clauses.all(n.MaxConcurrency)[0].span, "Lower it, or raise the other."
        names.report.error("UnsupportedCstNode", message, span, help=help)
    return min(concurrency, most), most


def _bound(kind: type[n.MaxConcurrency | n.MaxItems], clauses: Clauses, names: Namespace) -> int:
    """Zero if it is missing or at fault."""
    line = clauses.required(kind, "UnsupportedCstNode", f"{kind.type} 10", _REPEATED)
    value = literals.magnitude(line.number) if line else None
    if line and not value:
        message = f"`{kind.type}` must be at least 1, and fit an Int"
        names.report.error("UnsupportedCstNode", message, line.span)
    return int(value or 0)


def _needed(
    clauses: Clauses, given: Settings, name: str, missing: str, names: Namespace
) -> Expression:
    if name in given:
        return lower_expression(given[name], names)
    clauses.lacks(missing, f'with {name} as "..."')
    return Invalid(clauses.node.span)


def _show(node: n.Show, names: Namespace) -> s.Statement:
    clauses = Clauses(node, names.report)
    given = clauses.settings(n.With, ["message"], "UnknownUserInteractionArgument", _REPEATED)
    message = _needed(clauses, given, "message", "MissingUserInteractionMessageArgument", names)
    for into in clauses.all(n.Into):
        code, help = "UnexpectedUserInteractionResultBinding", "Use `ask` to get an answer."
        names.report.error(code, "`show` has no result to name", into.span, help=help)
    return s.Show(message, node.span)


def _ask(node: n.Ask, names: Namespace) -> s.Statement:
    clauses = Clauses(node, names.report)
    given = clauses.settings(n.With, ["prompt"], "UnknownUserInteractionArgument", _REPEATED)
    prompt = _needed(clauses, given, "prompt", "MissingUserInteractionPromptArgument", names)
    return s.Ask(prompt, _result(clauses, "MissingUserInteractionResultBinding"), node.span)


def _approval(node: n.Approval, names: Namespace) -> s.Statement:
    clauses = Clauses(node, names.report)
    known = ["context", *OPTIONS]
    given = clauses.settings(n.With, known, "UnknownHumanApprovalArgument", _REPEATED)
    context = _needed(clauses, given, "context", "MissingHumanApprovalContextArgument", names)
    for line in clauses.all(n.When):
        message, help = "only a tool's approval has `when`", "Put this approval inside an `if`."
        names.report.error(INVALID_POLICY, message, line.span, help=help)
    computed_timeout = None
    if "timeout_ms" in given and not literals.is_scalar(given["timeout_ms"]):
        computed_timeout = lower_expression(given.pop("timeout_ms"), names)
    rejected = clauses.optional(n.OnRejected, "UnsupportedCstNode")
    expired = clauses.optional(n.OnExpired, "UnsupportedCstNode")
    return s.Approve(
        "required_approval" if node.mode.value == "approve" else "agent_review",
        context,
        lower_policy(given, names.report),
        computed_timeout,
        _result(clauses, "MissingHumanApprovalDecisionBinding"),
        lower_block(rejected.lines, names) if rejected else (),
        lower_block(expired.lines, names) if expired else (),
        node.span,
    )
