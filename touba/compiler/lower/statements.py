"""Blocks of statements."""

from collections.abc import Callable

from touba.air.expressions import Expression, Invalid, Literal, Member, Named, Unary
from touba.air.refs import BOOLEAN
from touba.air.statements import (
    Approve,
    Ask,
    Bind,
    Block,
    Branch,
    Call,
    Case,
    For,
    Give,
    If,
    Match,
    Parallel,
    Show,
    Statement,
    Stop,
    While,
)
from touba.compiler.lower import literals
from touba.compiler.lower.approvals import OPTIONS, lower_policy
from touba.compiler.lower.clauses import Clauses
from touba.compiler.lower.expressions import (
    lower_constant,
    lower_expression,
    lower_pair,
    lower_type,
    named_type,
)
from touba.compiler.names import CALLABLE_KINDS, Namespace
from touba.syntax import Node

_CALLABLE = "function, tool, skill, agent or strategy"
_REPEATED = "DuplicateCallArgument"


def lower_body(node: Node, names: Namespace) -> Block:
    """The statements in the block under `node`."""
    return tuple([_FORMS[line.type](line, names) for line in node.lines])


def _bind(node: Node, names: Namespace) -> Statement:
    _, name, _, declared, _, value, _ = node.children
    return Bind(name.value, lower_type(declared, names), lower_expression(value, names), node.span)


def _give(node: Node, names: Namespace) -> Statement:
    value = node.children[1]
    if not isinstance(value, Node):
        return Give(None, node.span)
    if value.type == "global":
        return Give(lower_constant(value, names, "InvalidGiveValue"), node.span)
    return Give(lower_expression(value, names), node.span)


def _if(node: Node, names: Namespace) -> Statement:
    branches: list[Branch] = []
    otherwise: Block = ()
    for arm in node.children:
        if arm.type == "else":
            otherwise = lower_body(arm, names)
            continue
        condition, opened = arm.children[-2], None
        if condition.type == "present":
            condition, opened = condition.children[1], condition.children[3].value
        test = lower_expression(condition, names)
        branches.append(Branch(test, opened, lower_body(arm, names), arm.span))
    return If(tuple(branches), otherwise, branches[0].span)


def _match(node: Node, names: Namespace) -> Statement:
    subject = lower_expression(node.children[1], names)
    cases = []
    for case in node.lines:
        _, enum, _, member, _ = case.children
        span = case.span._replace(column=enum.column)
        type_ref = named_type(enum, names, "UnknownTypeReference")
        cases.append(Case(Member(type_ref, member.value, span), lower_body(case, names)))
    return Match(subject, tuple(cases), node.span)


def _for(node: Node, names: Namespace) -> Statement:
    _, name, _, items, _ = node.children
    return For(name.value, lower_expression(items, names), lower_body(node, names), node.span)


def _while(node: Node, names: Namespace) -> Statement:
    condition = lower_expression(node.children[1], names)
    in_parentheses = node.children[1].type == "group"
    if in_parentheses and isinstance(condition, Literal) and condition.type == BOOLEAN:
        # Only a bare literal is refused, and AIR has no parentheses to tell `(true)` from one.
        opposite = Literal(BOOLEAN, not condition.value, condition.span)
        condition = Unary("not", opposite, condition.span)
    return While(condition, lower_body(node, names), node.span)


def _arguments(clauses: Clauses, names: Namespace) -> tuple[Named, ...]:
    return tuple([lower_pair(line.children[1], names) for line in clauses.all("with")])


def _call(node: Node, names: Namespace) -> Statement:
    target = names.resolve(node.children[0], CALLABLE_KINDS, _CALLABLE, "UnknownReference")
    clauses = Clauses(node, names.report)
    into = clauses.optional("into", "MultipleCallResultBindings")
    result = into.children[1].value if into else None
    return Call(target, _arguments(clauses, names), result, node.span)


def _result(clauses: Clauses, missing: str, repeated: str = "MultipleCallResultBindings") -> str:
    into = clauses.required("into", missing, "into result", repeated)
    return str(into.children[1].value) if into else ""


def _parallel(node: Node, names: Namespace) -> Statement:
    target = names.resolve(node.children[1], CALLABLE_KINDS, _CALLABLE, "StrategyInterfaceRequired")
    clauses = Clauses(node, names.report)
    each = clauses.required("each", "UnsupportedCstNode", "each item in items", _REPEATED)
    arguments = _arguments(clauses, names)
    if each:
        item, items = each.children[1].value, lower_expression(each.children[3], names)
    else:
        item, items = "", Invalid(node.span)
        # The arguments would name the item that nothing declares.
        arguments = tuple(Named(it.name, Invalid(it.span), it.span) for it in arguments)
    concurrency, most = _parallel_bounds(clauses, names)
    into = _result(clauses, "UnsupportedCstNode", _REPEATED)
    return Parallel(target, item, items, arguments, concurrency, most, into, node.span)


def _parallel_bounds(clauses: Clauses, names: Namespace) -> tuple[int, int]:
    bounds = []
    for rule in ("max_concurrency", "max_items"):
        line = clauses.required(rule, "UnsupportedCstNode", f"{rule} 10", _REPEATED)
        if line and (value := literals.magnitude(line.children[1])):
            bounds.append(int(value))
        elif line:
            message = f"`{rule}` must be at least 1, and fit an Int"
            names.report.error("UnsupportedCstNode", message, line.span)
    if len(bounds) < 2:
        return 1, 1
    concurrency, most = bounds
    if concurrency > most:
        message = f"`max_concurrency` is {concurrency}, more than the `max_items` of {most}"
        span = clauses.all("max_concurrency")[0].span
        names.report.error(
            "UnsupportedCstNode", message, span, help="Lower it, or raise the other."
        )
    return min(bounds), most


def _needed(
    clauses: Clauses, given: dict[str, Node], name: str, missing: str, names: Namespace
) -> Expression:
    if name in given:
        return lower_expression(given[name], names)
    clauses.lacks(missing, f'with {name} as "..."')
    return Invalid(clauses.node.span)


def _show(node: Node, names: Namespace) -> Statement:
    clauses = Clauses(node, names.report)
    given = clauses.settings("with", ["message"], "UnknownUserInteractionArgument", _REPEATED)
    message = _needed(clauses, given, "message", "MissingUserInteractionMessageArgument", names)
    for into in clauses.all("into"):
        code, help = "UnexpectedUserInteractionResultBinding", "Use `ask` to get an answer."
        names.report.error(code, "`show` has no result to name", into.span, help=help)
    return Show(message, node.span)


def _ask(node: Node, names: Namespace) -> Statement:
    clauses = Clauses(node, names.report)
    given = clauses.settings("with", ["prompt"], "UnknownUserInteractionArgument", _REPEATED)
    prompt = _needed(clauses, given, "prompt", "MissingUserInteractionPromptArgument", names)
    return Ask(prompt, _result(clauses, "MissingUserInteractionResultBinding"), node.span)


def _approval(node: Node, names: Namespace) -> Statement:
    clauses = Clauses(node, names.report)
    known = ["context", *OPTIONS]
    given = clauses.settings("with", known, "UnknownHumanApprovalArgument", _REPEATED)
    context = _needed(clauses, given, "context", "MissingHumanApprovalContextArgument", names)
    computed_timeout = None
    if "timeout_ms" in given and not literals.is_scalar(given["timeout_ms"]):
        computed_timeout = lower_expression(given.pop("timeout_ms"), names)
    rejected = clauses.optional("on_rejected", "UnsupportedCstNode")
    expired = clauses.optional("on_expired", "UnsupportedCstNode")
    return Approve(
        "required_approval" if node.children[2].value == "approve" else "agent_review",
        context,
        lower_policy(given, names.report),
        computed_timeout,
        _result(clauses, "MissingHumanApprovalDecisionBinding"),
        lower_body(rejected, names) if rejected else (),
        lower_body(expired, names) if expired else (),
        node.span,
    )


_FORMS: dict[str, Callable[[Node, Namespace], Statement]] = {
    "bind": _bind,
    "call": _call,
    "parallel": _parallel,
    "give": _give,
    "stop": lambda node, _: Stop(node.span),
    "if": _if,
    "match": _match,
    "for": _for,
    "while": _while,
    "show": _show,
    "ask": _ask,
    "approval": _approval,
}
