"""Each kind of declaration: signatures, tool contracts and triggers."""

import re
from collections import Counter
from collections.abc import Iterable

from touba.air.check.approvals import check_policy
from touba.air.check.calls import check_argument_names, expect_argument
from touba.air.check.context import Context, repeats
from touba.air.check.data import check_constant, check_enum, check_record
from touba.air.check.operators import literal_value
from touba.air.check.statements import Body
from touba.air.definitions import (
    Agent,
    Callee,
    Constant,
    Definition,
    Enum,
    Memory,
    Owner,
    PayloadArgument,
    Record,
    Routine,
    Schedule,
    Strategy,
    Tool,
    Trigger,
)
from touba.air.expressions import ConstantUse, Invalid, Named
from touba.air.refs import UNRESOLVED, MemoryAccess, name_of, title
from touba.diagnostics import NOWHERE, Span

CAPABILITIES = (
    "network",
    "network_local",
    "filesystem_read",
    "filesystem_write",
    "process",
    "external_api",
    "secret_read",
    "human_approval",
    "memory_read",
    "memory_write",
    "memory_append",
)
_MISSING_CAPABILITY = {
    "read": "MissingMemoryReadCapability",
    "write": "MissingMemoryWriteCapability",
    "append": "MissingMemoryAppendCapability",
}
_TRIGGER_CODES = ("MissingTriggerArgument", "UnknownTriggerArgument", "DuplicateTriggerArgument")
_INTERVAL = re.compile(r"every\s+([0-9]{1,20})([smhd])")
_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_MAX_INTERVAL_MS = 2**31 - 1


def check_definition(context: Context, definition: Definition) -> None:
    match definition:
        case Record():
            check_record(context, definition)
        case Enum():
            check_enum(context, definition)
        case Constant():
            check_constant(context, definition)
        case Trigger():
            _check_trigger(context, definition)
        case Memory():
            pass
        case _:
            _check_callee(context, definition)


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
        _check_tool(context, callee)
    if isinstance(callee, Owner):
        _check_memories(context, callee.memory_scopes, callee.span)
        for ref in callee.uses:
            if ref not in context.definitions and ref != UNRESOLVED:
                message = f"`uses` names `{ref}`, which is not declared"
                context.report("UnknownReference", callee.span, message, "Remove it.")
    if isinstance(callee, Routine):
        Body(context, callee).check()


def _check_memories(context: Context, accesses: Iterable[MemoryAccess], span: Span) -> None:
    for access in accesses:
        if not (type(context.definitions.get(access.ref)) is Memory or access.ref == UNRESOLVED):
            message = f"`{access.ref}` is not a declared memory"
            context.report("UnknownMemoryReference", _place(access, span), message, "Remove it.")


def _place(access: MemoryAccess, owner: Span) -> Span:
    return owner if access.span == NOWHERE else access.span


def _check_tool(context: Context, tool: Tool) -> None:
    for name in dict.fromkeys(tool.requires):
        if name not in CAPABILITIES:
            span = context.clauses(tool.span, "requires", name)[0]
            help = context.suggest(name, CAPABILITIES, "capabilities")
            context.report("UnknownToolCapability", span, f"`{name}` is no capability", help)
    for code, clause, names in (
        ("DuplicateToolCapability", "requires", tool.requires),
        ("DuplicateToolSecret", "secrets", tool.secrets),
    ):
        for name, count in Counter(names).items():
            if count > 1:
                message = f"{title(tool.ref)} lists `{name}` more than once"
                context.repeated(code, message, context.clauses(tool.span, clause, name))
    if tool.secrets and "secret_read" not in tool.requires:
        span = context.clauses(tool.span, "secrets")[0]
        message = f"{title(tool.ref)} has `secrets` but does not require `secret_read`"
        help = "Add the line `requires secret_read`."
        context.report("MissingToolSecretReadCapability", span, message, help)
    _check_memories(context, tool.memory_accesses, tool.span)
    _check_needs(context, tool)
    if tool.approval is not None:
        check_policy(context, tool.approval, context.clauses(tool.span, "human")[0])


def _check_needs(context: Context, tool: Tool) -> None:
    seen: set[MemoryAccess] = set()
    accounted_for = set(tool.requires)
    for need in tool.memory_accesses:
        span, capability = _place(need, tool.span), f"memory_{need.access}"
        if need in seen and need.ref != UNRESOLVED:
            message = f"{title(tool.ref)} already uses `{name_of(need.ref)} {need.access}`"
            context.report("DuplicateToolMemoryAccess", span, message, "Remove one.")
        if capability not in accounted_for:
            message = (
                f"{title(tool.ref)} has {need.access} access but does not require `{capability}`"
            )
            help = f"Add the line `requires {capability}`."
            context.report(_MISSING_CAPABILITY[need.access], span, message, help)
        seen.add(need)
        accounted_for.add(capability)


def _check_trigger(context: Context, trigger: Trigger) -> None:
    code = "InvalidTriggerArgument"
    if isinstance(trigger.event, Schedule):
        _check_schedule(context, trigger.event.text.strip(), trigger.span)
        for payload in trigger.payload_arguments:
            help = "Pass a literal or a constant."
            context.report(code, payload.span, "a schedule has no payload", help)
    strategy = context.definitions.get(trigger.runs)
    if not isinstance(strategy, Strategy):
        if trigger.runs != UNRESOLVED:
            message = f"`{trigger.runs}` is not a strategy"
            context.report("UnknownTriggerTarget", trigger.span, message)
        return
    given: list[Named | PayloadArgument] = [*trigger.arguments, *trigger.payload_arguments]
    given.sort(key=lambda argument: argument.span)
    check_argument_names(context, strategy, given, trigger.span, _TRIGGER_CODES)
    for argument in trigger.arguments:
        value = argument.value
        if isinstance(value, ConstantUse | Invalid) or literal_value(value) is not None:
            expect_argument(context, strategy, argument, code)
        else:
            help = "Pass a scalar literal, a constant or, for a request, `payload.NAME`."
            context.report(code, value.span, "a trigger cannot pass this", help)


def _check_schedule(context: Context, text: str, span: Span) -> None:
    interval = _INTERVAL.fullmatch(text)
    milliseconds = int(interval[1]) * _UNIT_MS[interval[2]] if interval else 0
    if text and not 0 < milliseconds <= _MAX_INTERVAL_MS:
        help = 'Write "every 15m": a number, then s, m, h or d, for at most 24 days.'
        message = "no scheduler understands this schedule"
        span = context.clauses(span, "on")[0]
        context.report("ScheduleUnusable", span, message, help, severity="warning")
