"""The options of `human.approve` and `human.review`."""

import re
from typing import get_args

from touba.air.check.context import Context, Visible, listed
from touba.air.check.expressions import expect
from touba.air.check.operators import literal_value
from touba.air.definitions import Tool
from touba.air.expressions import Expression
from touba.air.labels import UNTRUSTED
from touba.air.refs import BOOLEAN, INT
from touba.air.statements import MAX_APPROVAL_TIMEOUT_MS, ApprovalPolicy, DistinctFrom
from touba.air.walk import use_of_now
from touba.diagnostics import Span

_CODE = "InvalidHumanApprovalPolicy"
_MAX_ROLE_BYTES = 128
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def check_policy(
    context: Context, policy: ApprovalPolicy, span: Span, timeout: Expression | None = None
) -> None:
    for option, role in (("role", policy.role), ("exclude_signers", policy.exclude_signers)):
        if role is not None and not _is_role(role):
            help = f"Use 1 to {_MAX_ROLE_BYTES} bytes, with no control character or outer space."
            place = context.clauses(span, "with", option)[0]
            context.report(_CODE, place, f"`{option}` is not a usable name", help)
    choices = get_args(DistinctFrom)
    if policy.distinct_from not in (None, *choices):
        help = f"Use one of {listed(choices)}."
        context.report(_CODE, span, "`distinct_from` has an unknown value", help)
    milliseconds: object = policy.timeout_ms
    if timeout is not None and milliseconds is not None:
        context.report(_CODE, span, "`timeout_ms` is both fixed and computed", "Keep one.")
    elif timeout is not None and expect(context, timeout, INT, code=_CODE):
        milliseconds, span = literal_value(timeout), timeout.span
    if isinstance(milliseconds, int | float) and not 1 <= milliseconds <= MAX_APPROVAL_TIMEOUT_MS:
        help = f"Use 1 to {MAX_APPROVAL_TIMEOUT_MS}, which is 30 days."
        context.report(_CODE, span, "`timeout_ms` is out of range", help)


def check_condition(context: Context, tool: Tool) -> None:
    """A tool's `when`."""
    if (condition := tool.approval_when) is None:
        return
    if tool.approval is None:
        context.report(_CODE, condition.span, "`when` needs a `human.approve`", "Add one.")
    context.locals = {UNTRUSTED: Visible(BOOLEAN, condition.span)}
    for name, parameter in context.parameters(tool).by_name.items():
        context.locals[name] = Visible(context.usable_type(parameter.type), parameter.span)
    expect(context, condition, BOOLEAN)
    context.locals = {}
    if now := use_of_now(condition):
        help = "It judges only the call's arguments. Pass the time as one."
        context.report(_CODE, now.span, "`when` cannot use `now()`", help)


def _is_role(text: str) -> bool:
    size = len(text.encode(errors="replace"))
    return 0 < size <= _MAX_ROLE_BYTES and text == text.strip() and not _CONTROL.search(text)
