"""The options of an approval, as a statement and as a tool's clause."""

from typing import Any, get_args

from touba.air.expressions import Expression
from touba.air.statements import MAX_APPROVAL_TIMEOUT_MS, ApprovalPolicy, DistinctFrom
from touba.compiler.lower import literals
from touba.compiler.lower.clauses import Clauses, Settings
from touba.compiler.lower.expressions import lower_expression
from touba.compiler.names import Namespace
from touba.compiler.report import Report
from touba.diagnostics.phrases import either
from touba.syntax import nodes as n

INVALID_POLICY = "InvalidHumanApprovalPolicy"
_DISTINCT = get_args(DistinctFrom)

# Each option, with what it must be.
OPTIONS = {
    "role": "a plain string",
    "exclude_signers": "a plain string",
    "distinct_from": either(f'"{choice}"' for choice in _DISTINCT),
    "timeout_ms": f"a whole number from 1 to {MAX_APPROVAL_TIMEOUT_MS:,} (30 days)",
}


def lower_policy(given: Settings, report: Report) -> ApprovalPolicy:
    return ApprovalPolicy(
        **{name: _option(name, given[name], report) for name in OPTIONS if name in given}
    )


def _option(name: str, node: n.Expression, report: Report) -> Any:
    if name == "timeout_ms":
        timeout = literals.whole_number(node)
        if timeout and timeout <= MAX_APPROVAL_TIMEOUT_MS:
            return timeout
    elif isinstance(node, n.String):
        text = literals.string(node.token, report)
        if text is None or name != "distinct_from" or text in _DISTINCT:
            return text
    report.error(INVALID_POLICY, f"`{name}` must be {OPTIONS[name]}", node.span)
    return None


def lower_tool_approval(
    node: n.Approval, names: Namespace
) -> tuple[ApprovalPolicy, Expression | None]:
    """The policy, and the condition under which a person is asked."""
    report = names.report
    if node.mode.value != "approve":
        message = "a tool cannot have `human.review`"
        report.error(INVALID_POLICY, message, node.span, help="Write `human.approve`.")
    for line in node.lines:
        if not isinstance(line, n.With | n.When):
            message = "only options and `when` can stand here"
            help = "A tool's approval comes before its call. It has no result and no branches."
            report.error(INVALID_POLICY, message, line.span, help=help)
    clauses = Clauses(node, report)
    given = clauses.settings(n.With, OPTIONS, INVALID_POLICY, "DuplicateCallArgument")
    when = clauses.optional(n.When)
    return lower_policy(given, report), lower_expression(when.condition, names) if when else None
