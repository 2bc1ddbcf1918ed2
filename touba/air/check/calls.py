"""Calls: who may be called in which way, and with which arguments."""

from collections.abc import Mapping, Sequence

from touba.air.check.context import Context, Visible, fits, listed, shown
from touba.air.check.expressions import expect, infer
from touba.air.definitions import (
    Agent,
    Callee,
    Function,
    PayloadArgument,
    Routine,
    Skill,
    Strategy,
)
from touba.air.expressions import Named
from touba.air.refs import UNRESOLVED, UNRESOLVED_TYPE, TypeRef, name_of, title
from touba.air.statements import Call, Parallel
from touba.diagnostics import Label, Span

_FEW_PARAMETERS = 50
_CALL_CODES = ("MissingExplicitCallArgument", "UnknownCallArgument", "DuplicateCallArgument")


def check_call(context: Context, caller: Routine, call: Call | Parallel) -> TypeRef:
    """Check a call and its arguments, and give the type of one result."""
    callee = _callee(context, caller, call)
    if callee is None:
        for argument in call.arguments:
            infer(context, argument.value, UNRESOLVED_TYPE)
        return UNRESOLVED_TYPE
    if type(call) is Call and call.is_bare and not isinstance(callee, Agent | Strategy):
        _check_bare(context, call, callee)
    else:
        check_argument_names(context, callee, call.arguments, call.span, _CALL_CODES)
        for argument in call.arguments:
            expect_argument(context, callee, argument)
    return context.usable_type(callee.gives or UNRESOLVED_TYPE)


def _callee(context: Context, caller: Routine, call: Call | Parallel) -> Callee | None:
    """The target, unless it cannot be called like this."""
    callee = context.definitions.get(call.target)
    if not isinstance(callee, Callee):
        if call.target != UNRESOLVED:
            context.report("UnknownReference", call.span, f"`{call.target}` cannot be called")
        return None
    if type(caller) is Function and (type(call) is Parallel or type(callee) is not Function):
        what = "use `parallel`" if type(call) is Parallel else f"call {title(callee.ref)}"
        code, message = "FunctionNotPure", f"{title(caller.ref)} cannot {what}"
        help = f"A function only calls functions. Make `{name_of(caller.ref)}` a skill."
    elif callee.gives is not None or (type(callee) is Agent and callee.takes):
        return callee  # An agent with `takes` and no `gives` is reported where it is declared.
    elif type(call) is Parallel or type(callee) is Strategy:
        code = "StrategyInterfaceRequired"
        message = f"{title(callee.ref)} has no `gives`, so it cannot be called here"
        help = f"Add `gives TYPE` to `{name_of(callee.ref)}`."
    elif call.arguments or call.into is not None:
        code = "EnrichedAgentCallBlocked"
        message = f"{title(callee.ref)} has no `gives`, so its call takes no `with` or `into`"
        help = f"Call it by its name alone, or add `gives TYPE` to `{name_of(callee.ref)}`."
    else:
        return callee
    context.report(code, call.span, message, help, Label(callee.span, "declared here"))
    return None


def check_argument_names(
    context: Context,
    callee: Callee,
    arguments: Sequence[Named | PayloadArgument],
    span: Span,
    codes: tuple[str, str, str],
) -> None:
    missing_code, unknown_code, duplicate_code = codes
    parameters = context.parameters(callee).by_name
    given: dict[str, Span] = {}
    for argument in arguments:
        name = argument.name
        if name in given:
            message, first = f"`{name}` is passed twice", Label(given[name], "first here")
            context.report(duplicate_code, argument.span, message, "Remove one.", first)
        elif name not in parameters:
            message = f"{title(callee.ref)} has no parameter `{name}`"
            help = context.suggest(name, parameters, "parameters")
            context.report(unknown_code, argument.span, message, help)
        given.setdefault(name, argument.span)
    if missing := context.left_out(context.parameters(callee), given):
        absent, message = parameters[missing[0]], f"{title(callee.ref)} needs {listed(missing)}"
        help = f"Add the line `with {absent.name} as VALUE`."
        context.report(missing_code, span, message, help, Label(absent.span, "declared here"))


def expect_argument(
    context: Context, callee: Callee, argument: Named, code: str = "IncompatibleExpressionType"
) -> None:
    parameter = context.parameters(callee).by_name.get(argument.name)
    if parameter is None:
        infer(context, argument.value, UNRESOLVED_TYPE)
    else:
        declared = Label(parameter.span, "declared here")
        expect(context, argument.value, context.usable_type(parameter.type), declared, code)


def _unfilled(context: Context, callee: Callee, values: Mapping[str, Visible]) -> str | None:
    """In words, the first parameter that same-named values cannot fill."""
    for parameter in callee.takes:
        needs = f"{title(callee.ref)} takes `{parameter.name}`"
        if (value := values.get(parameter.name)) is None:
            if parameter.name not in context.parameters(callee).pinned:
                return f"{needs}, and no value here has that name"
        elif not fits(value.type, parameter.type):
            return f"{needs} as {shown(parameter.type)}, and here it is {shown(value.type)}"
    return None


def _check_bare(context: Context, call: Call, callee: Callee) -> None:
    is_affordable = len(callee.takes) <= _FEW_PARAMETERS or context.can_compare(callee.takes)
    if is_affordable and (message := _unfilled(context, callee, context.locals)):
        help = "A bare call passes values of the same name. Pass each with `with NAME as VALUE`."
        context.report("BareCallValueMissing", call.span, message, help, severity="warning")


def check_fallback(context: Context, skill: Skill, values: Mapping[str, Visible]) -> None:
    handler = skill.on_failure
    if handler is None or handler.fallback is None or handler.fallback == UNRESOLVED:
        return
    fallback = context.definitions.get(handler.fallback)
    if fallback is None:
        context.report("UnknownReference", handler.span, f"`{handler.fallback}` is not declared")
        return
    message: str | None
    if isinstance(fallback, Agent) or not isinstance(fallback, Callee):
        message = f"a skill cannot call {title(fallback.ref)}"
    elif fallback.gives is None or not fits(fallback.gives, skill.gives):
        message = f"{title(fallback.ref)} does not give what {title(skill.ref)} gives"
    else:
        message = _unfilled(context, fallback, values)
    if message:
        help = "A fallback takes the skill's values by name, and its result becomes the skill's."
        declared = Label(fallback.span, "declared here")
        context.report(
            "FallbackMismatch", handler.span, message, help, declared, severity="warning"
        )
