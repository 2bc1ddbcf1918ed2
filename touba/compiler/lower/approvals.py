"""The options of an approval, as a statement and as a tool's clause."""

from typing import Any, get_args

from touba.air.statements import MAX_APPROVAL_TIMEOUT_MS, ApprovalPolicy, DistinctFrom
from touba.compiler.lower import literals
from touba.compiler.lower.clauses import Clauses
from touba.compiler.report import Report
from touba.diagnostics.phrases import either
from touba.syntax import Node

_INVALID = "InvalidHumanApprovalPolicy"
_DISTINCT = get_args(DistinctFrom)

# Each option, with what it must be.
OPTIONS = {
    "role": "a plain string",
    "exclude_signers": "a plain string",
    "distinct_from": either(f'"{choice}"' for choice in _DISTINCT),
    "timeout_ms": f"a whole number from 1 to {MAX_APPROVAL_TIMEOUT_MS:,} (30 days)",
}


def lower_policy(given: dict[str, Node], report: Report) -> ApprovalPolicy:
    return ApprovalPolicy(
        **{name: _option(name, given[name], report) for name in OPTIONS if name in given}
    )


def _option(name: str, node: Node, report: Report) -> Any:
    if name == "timeout_ms":
        timeout = literals.whole_number(node)
        if timeout and timeout <= MAX_APPROVAL_TIMEOUT_MS:
            return timeout
    elif node.type == "string":
        text = literals.string(node.children[0], report)
        if text is None or name != "distinct_from" or text in _DISTINCT:
            return text
    report.error(_INVALID, f"`{name}` must be {OPTIONS[name]}", node.span)
    return None


def lower_tool_approval(node: Node, report: Report) -> ApprovalPolicy:
    if node.children[2].value != "approve":
        message = "a tool cannot have `human.review`"
        report.error(_INVALID, message, node.span, help="Write `human.approve`.")
    for line in node.lines:
        if line.type != "with":
            help = "A tool's approval gates every call. It has no result and no branches."
            report.error(_INVALID, "only options can stand here", line.span, help=help)
    given = Clauses(node, report).settings("with", OPTIONS, _INVALID, "DuplicateCallArgument")
    return lower_policy(given, report)
