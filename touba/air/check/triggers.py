"""Triggers: their schedules, arguments and principals."""

from touba.air.check.calls import check_argument_names, expect_argument
from touba.air.check.context import Context, listed, repeats
from touba.air.check.operators import literal_value
from touba.air.definitions import (
    PayloadArgument,
    Schedule,
    Strategy,
    Trigger,
)
from touba.air.expressions import ConstantUse, Invalid, Named
from touba.air.principals import needed_keys
from touba.air.refs import UNRESOLVED, title
from touba.air.schedules import SCHEDULE_HELP, schedule_fault
from touba.diagnostics import Span

_TRIGGER_CODES = ("MissingTriggerArgument", "UnknownTriggerArgument", "DuplicateTriggerArgument")


def check_trigger(context: Context, trigger: Trigger) -> None:
    code = "InvalidTriggerArgument"
    if isinstance(trigger.event, Schedule):
        _check_schedule(context, trigger.event.text.strip(), trigger.span)
        for payload in (*trigger.payload_arguments, *trigger.principal):
            help = "Pass a literal or a constant."
            context.report(code, payload.span, "a schedule has no payload", help)
    strategy = context.definitions.get(trigger.runs)
    if not isinstance(strategy, Strategy):
        if trigger.runs != UNRESOLVED:
            message = f"`{trigger.runs}` is not a strategy"
            context.report("UnknownTriggerTarget", trigger.span, message)
        return
    _check_principal(context, trigger, strategy)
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


def _check_principal(context: Context, trigger: Trigger, strategy: Strategy) -> None:
    for again, first in repeats(trigger.principal):
        message = f"this trigger already has a `for {again.name}`"
        context.report("DuplicateTriggerArgument", again.span, message, "Remove one.", first)
    unnamed = context.principal_keys - {it.name for it in trigger.principal}
    if not unnamed or not context.can_compare(context.definitions):
        return
    needed = needed_keys(strategy, context.program)
    if missing := sorted(unnamed & needed.keys()):
        key = missing[0]
        message = f"this trigger names no {listed(missing)}, which {title(needed[key])} needs"
        help = f"On a request, add the line `for {key} as payload.{key}`."
        context.report("TriggerPrincipalMissing", trigger.span, message, help, severity="warning")


def _check_schedule(context: Context, text: str, span: Span) -> None:
    if text and (fault := schedule_fault(text)):
        span = context.clauses(span, "on")[0]
        context.report("ScheduleUnusable", span, fault, SCHEDULE_HELP, severity="warning")
