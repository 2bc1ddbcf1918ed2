"""The one type checker, shared by the compiler and the AIR loader.

It judges no authority: scopes, `uses` and `callable_by` belong to the compiler and the guard.
"""

from attrs import frozen

from touba.air.check.context import ClauseFinder, Context
from touba.air.check.definitions import check_definition
from touba.air.definitions import Program
from touba.air.refs import TypeRef
from touba.diagnostics import Diagnostic

__all__ = ["Checked", "check"]


@frozen(eq=False)
class Checked:
    program: Program
    diagnostics: tuple[Diagnostic, ...]
    types: dict[int, TypeRef]
    """By `id`, the types that values do not show: of built-ins, and of all but plain scalars."""

    @property
    def errors(self) -> list[Diagnostic]:
        return [it for it in self.diagnostics if it.severity == "error"]


def check(program: Program, find_clauses: ClauseFinder | None = None) -> Checked:
    context = Context(program, find_clauses)
    for definition in program.definitions.values():
        check_definition(context, definition)
    return Checked(program, tuple(context.diagnostics), context.types)
