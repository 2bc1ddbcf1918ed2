"""A tool's contract: capabilities, memories, pins, protections and its approval."""

from collections import Counter
from collections.abc import Iterable

from touba.air.check.approvals import check_condition, check_policy
from touba.air.check.context import Context, shown
from touba.air.definitions import (
    Memory,
    Tool,
)
from touba.air.refs import TEXT, UNRESOLVED, MemoryAccess, is_unresolved, name_of, title
from touba.diagnostics import NOWHERE, Label, Span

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


def check_memories(context: Context, accesses: Iterable[MemoryAccess], span: Span) -> None:
    for access in accesses:
        if not (type(context.definitions.get(access.ref)) is Memory or access.ref == UNRESOLVED):
            message = f"`{access.ref}` is not a declared memory"
            context.report("UnknownMemoryReference", _place(access, span), message, "Remove it.")


def _place(access: MemoryAccess, owner: Span) -> Span:
    return owner if access.span == NOWHERE else access.span


def check_tool(context: Context, tool: Tool) -> None:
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
    check_memories(context, tool.memory_accesses, tool.span)
    _check_needs(context, tool)
    if tool.approval is not None:
        check_policy(context, tool.approval, context.clauses(tool.span, "human")[0])
    check_condition(context, tool)
    _check_pins(context, tool)
    _check_protections(context, tool)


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


def _names_a_parameter(
    context: Context, tool: Tool, code: str, name: str, span: Span, seen: dict[str, Span]
) -> bool:
    """And one that no earlier clause of the same kind names."""
    parameters = context.parameters(tool).by_name
    if name not in parameters:
        message = f"{title(tool.ref)} has no parameter `{name}`"
        context.report(code, span, message, context.suggest(name, parameters, "parameters"))
        return False
    if name in seen:
        first = Label(seen[name], "first here")
        context.report(code, span, f"`{name}` is named twice", "Keep only one.", first)
        return False
    seen[name] = span
    return True


def _check_pins(context: Context, tool: Tool) -> None:
    seen: dict[str, Span] = {}
    for pin in tool.pins:
        if _names_a_parameter(context, tool, "InvalidPin", pin.parameter, pin.span, seen):
            declared = context.parameters(tool).by_name[pin.parameter].type
            if declared is not TEXT and not is_unresolved(declared):
                message = f"only a Text can be pinned, and `{pin.parameter}` is {shown(declared)}"
                context.report("InvalidPin", pin.span, message, "Declare it as `Text`.")


def _check_protections(context: Context, tool: Tool) -> None:
    code = "InvalidProtection"
    seen: dict[str, Span] = {}
    for clause in tool.protects:
        if clause.known and not clause.parameters:
            help = "Name the parameters, as in `protects account known`."
            context.report(code, clause.span, "a bare `protects` cannot be `known`", help)
        for name in clause.parameters:
            _names_a_parameter(context, tool, code, name, clause.span, seen)
    for parameter in tool.takes:
        if parameter.untrusted:
            message = "a tool's parameter cannot be `untrusted`"
            help = "To mark the tool's result, give `untrusted` a line of its own."
            context.report(code, parameter.span, message, help)
