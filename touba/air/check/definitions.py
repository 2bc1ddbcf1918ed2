"""Each kind of declaration, and what all callable ones share."""

from typing import assert_never

from touba.air.check.context import Context, repeats
from touba.air.check.data import check_constant, check_enum, check_record
from touba.air.check.statements import Body
from touba.air.check.tools import check_memories, check_tool
from touba.air.check.triggers import check_trigger
from touba.air.definitions import (
    Agent,
    Callee,
    Constant,
    Definition,
    Enum,
    Function,
    Memory,
    Owner,
    Record,
    Routine,
    Skill,
    Strategy,
    Tool,
    Trigger,
)
from touba.air.refs import UNRESOLVED, title


def check_definition(context: Context, definition: Definition) -> None:
    match definition:
        case Record():
            check_record(context, definition)
        case Enum():
            check_enum(context, definition)
        case Constant():
            check_constant(context, definition)
        case Trigger():
            check_trigger(context, definition)
        case Memory():
            pass
        case Function() | Tool() | Skill() | Strategy() | Agent():
            _check_callee(context, definition)
        case _:
            assert_never(definition)


def _check_callee(context: Context, callee: Callee) -> None:
    for again, first in repeats(callee.takes):
        message = f"{title(callee.ref)} already takes `{again.name}`"
        context.report("DuplicateParameter", again.span, message, "Rename or remove one.", first)
    for parameter in callee.takes:
        context.declared_type(parameter.type, parameter.span)
    if callee.gives is not None:
        context.declared_type(callee.gives, callee.span)
    elif isinstance(callee, Agent) and callee.takes:
        message = f"{title(callee.ref)} has `takes` but no `gives`"
        context.report("MissingAgentInterfaceOutput", callee.span, message, "Add `gives TYPE`.")
    if isinstance(callee, Tool):
        check_tool(context, callee)
    if isinstance(callee, Owner):
        check_memories(context, callee.memory_scopes, callee.span)
        for ref in callee.uses:
            if ref not in context.definitions and ref != UNRESOLVED:
                message = f"`uses` names `{ref}`, which is not declared"
                context.report("UnknownReference", callee.span, message, "Remove it.")
    if isinstance(callee, Routine):
        Body(context, callee).check()
