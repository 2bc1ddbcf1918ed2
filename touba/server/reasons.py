"""Why a tool's call needs approval, in words for someone who has not read the program."""

from typing import Any

from touba.air.check import Checked
from touba.air.definitions import Tool
from touba.air.evaluate import Evaluator, free_names
from touba.air.expressions import Chain, Expression, FieldAccess, Local
from touba.diagnostics.faults import Fault

_COMPARISONS = {
    "==": "is",
    "!=": "is not",
    "<": "is less than",
    "<=": "is at most",
    ">": "is more than",
    ">=": "is at least",
}


class Reasons:
    """Says only what is true of the arguments, since their run may have an older program."""

    def __init__(self, checked: Checked) -> None:
        self._evaluator = Evaluator(checked, None)

    def of(self, tool: Tool, arguments: dict[str, Any]) -> list[str]:
        """Each comparison in its `when` that holds. Anything harder to read is left unsaid."""
        parts = _parts(tool.approval_when) if tool.approval_when else []
        return [it for part in parts if (it := self._sentence(part, arguments))]

    def _sentence(self, part: Expression, arguments: dict[str, Any]) -> str | None:
        if not (isinstance(part, Chain) and len(part.links) == 1):
            return None
        name, [link] = _name(part.first), part.links
        if not name or link.operator not in _COMPARISONS or free_names(link.operand):
            return None
        try:
            holds = self._evaluator.compile(part)(arguments)
            bound = self._evaluator.compile(link.operand)({})
        except (Fault, ArithmeticError, LookupError, TypeError, ValueError):
            return None  # The arguments are of an older program's tool, and do not fit this one.
        is_plain = type(bound) in (str, int, float)
        return f"{name} {_COMPARISONS[link.operator]} {bound}" if holds and is_plain else None


def _parts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Chain) and condition.links[0].operator in ("or", "and"):
        operands = [condition.first, *(it.operand for it in condition.links)]
        return [part for it in operands for part in _parts(it)]
    return [condition]


def _name(expression: Expression) -> str | None:
    if isinstance(expression, FieldAccess) and (record := _name(expression.record)):
        return f"{record} {expression.name}"
    return expression.name if isinstance(expression, Local) else None
