"""Triggers, and the limits of a run."""

from attrs import fields_dict

from touba.air.definitions import PayloadArgument, Request, RunLimits, Schedule, Trigger
from touba.air.expressions import Expression, Invalid, Named
from touba.air.refs import MAX_INT, UNRESOLVED, Ref
from touba.compiler.lower import literals
from touba.compiler.lower.clauses import Clauses
from touba.compiler.lower.expressions import lower_constant, lower_expression
from touba.compiler.names import Namespace
from touba.compiler.report import Report
from touba.diagnostics.phrases import either, quoted
from touba.syntax import nodes as n

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
TRIGGER_LIMITS = ("max_runs_per_day", "timeout_ms")
_POSITIVE = ("max_run_ms", "max_steps", *TRIGGER_LIMITS)
# Stands in for a faulty event, as it allows every kind of argument.
_ANY_EVENT = Request("GET", "/")


def lower_run_limits(node: n.RunLimits, report: Report) -> RunLimits:
    clauses = Clauses(node, report)
    if not node.lines:
        clauses.lacks("InvalidRunLimits", "max_steps as 1000")
    given = clauses.settings(n.Limit, fields_dict(RunLimits), *["InvalidRunLimits"] * 2)
    return RunLimits(**{it: _limit(it, given[it], "InvalidRunLimits", report) for it in given})


def _limit(name: str, node: n.Expression, code: str, report: Report) -> int:
    lowest = 1 if name in _POSITIVE else 0
    value = literals.whole_number(node)
    if value is None or value < lowest:
        message = f"`{name}` must be a whole number from {lowest} to {MAX_INT:,}, written out"
        report.error(code, message, node.span)
        return 1
    return value


def lower_trigger(ref: Ref, node: n.Trigger, names: Namespace) -> Trigger:
    report = names.report
    clauses = Clauses(node, report)
    event = clauses.required(n.Event, "MissingTriggerEvent", 'on schedule "every 1h"')
    runs = clauses.required(n.Runs, "MissingTriggerTarget", "runs strategy Name")
    limits = clauses.required(n.Limits, "MissingTriggerLimits", "limits")
    runs_per_day, timeout_ms = _trigger_limits(limits, report) if limits else (1, 1)
    arguments = [_argument(line.pair, names) for line in clauses.all(n.With)]
    return Trigger(
        ref,
        _event(event, report) if event else _ANY_EVENT,
        _target(runs, names) if runs else UNRESOLVED,
        tuple(it for it in arguments if isinstance(it, Named)),
        tuple(it for it in arguments if isinstance(it, PayloadArgument)),
        runs_per_day,
        timeout_ms,
        node.name.span,
        tuple(filter(None, (_principal(line.pair, report) for line in clauses.all(n.Principal)))),
    )


def _trigger_limits(node: n.Limits, report: Report) -> list[int]:
    clauses = Clauses(node, report)
    given = clauses.settings(
        n.Limit, TRIGGER_LIMITS, "InvalidTriggerLimit", "DuplicateTriggerLimit"
    )
    for name in TRIGGER_LIMITS:
        if name not in given:
            clauses.lacks("MissingTriggerLimit", f"{name} as 1000")
    return [
        _limit(name, given[name], "InvalidTriggerLimit", report) if name in given else 1
        for name in TRIGGER_LIMITS
    ]


def _event(node: n.Event, report: Report) -> Schedule | Request:
    kind, *details = node.words
    if kind.value not in ("schedule", "request"):
        message = f"{quoted(kind.value)} is not a kind of event"
        help = "Write `on schedule` or `on request`."
        report.error("UnsupportedTriggerEventKind", message, kind.span, help=help)
        return _ANY_EVENT
    text = literals.string(node.text, report) if node.text else ""
    if text is None:
        return _ANY_EVENT
    method = details[0].value.upper() if details else None
    if kind.value == "schedule":
        if text.strip() and method is None:
            return Schedule(text.strip())
        message, example = "a schedule is one string, and not blank", 'on schedule "every 15m"'
    elif method not in METHODS:
        message, example = f"the method must be {either(METHODS)}", 'on request POST "/orders"'
    elif text.startswith("/") and text.split() == [text]:
        return Request(method, text)
    else:
        message = "the path must start with `/` and hold no white space"
        example = f'on request {method} "/orders"'
    report.error("InvalidTriggerEventValue", message, node.span, help=f"For example: `{example}`.")
    return _ANY_EVENT


def _target(node: n.Runs, names: Namespace) -> Ref:
    kind, name = node.kind, node.name
    if kind.value == "strategy":
        return names.resolve(name, ("strategy",), "strategy", "UnknownTriggerTarget")
    help = f"Write a strategy that calls {quoted(name.value)}, and run that."
    message = "a trigger runs only a strategy"
    names.report.error("UnsupportedTriggerTargetKind", message, kind.span, help=help)
    return UNRESOLVED


def _from_payload(pair: n.Named) -> PayloadArgument | None:
    path, root = [], pair.value
    while isinstance(root, n.Access):
        path.append(root.name.value)
        root = root.subject
    if path and isinstance(root, n.Local) and root.token.value == "payload":
        return PayloadArgument(pair.name.value, tuple(reversed(path)), pair.name.span)
    return None


def _principal(pair: n.Named, report: Report) -> PayloadArgument | None:
    key = _from_payload(pair)
    if key is None:
        message = "a trigger takes its principal only from the payload"
        help = f"Write `for {pair.name.value} as payload.{pair.name.value}`, or another field."
        report.error("InvalidTriggerArgument", message, pair.value.span, help=help)
    return key


def _argument(pair: n.Named, names: Namespace) -> Named | PayloadArgument:
    if argument := _from_payload(pair):
        return argument
    name, value = pair.name, pair.value
    lowered: Expression = Invalid(value.span)
    if isinstance(value, n.Global):
        lowered = lower_constant(value, names, "InvalidTriggerArgument")
    elif literals.is_scalar(value):
        lowered = lower_expression(value, names)
    else:
        message = "a trigger passes only a literal, a constant or `payload.field`"
        names.report.error("InvalidTriggerArgument", message, value.span)
    return Named(name.value, lowered, name.span)
