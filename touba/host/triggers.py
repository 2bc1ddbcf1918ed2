"""A program's triggers, as the manifest's `triggers` enables and narrows them.

A manifest that merely holds a faulty entry must still load, since its tools do not depend on it.
So an entry is decoded strictly only here, when its trigger is about to be used.
"""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo

from attrs import Factory, frozen

from touba.air.definitions import Program, Request, Strategy, Trigger
from touba.air.refs import Ref, name_of
from touba.air.schedules import cron_expression
from touba.diagnostics import Diagnostic, ToubaError, did_you_mean
from touba.documents.json_text import JsonPath
from touba.documents.shapes import Fault, Rule, Shapes
from touba.host.files import INVALID_MANIFEST, HostFiles, diagnose, raise_errors
from touba.host.scalars import Count, Text, between, pattern

MAX_PAYLOAD_BYTES = 65_536
_BAD_PAYLOAD = "TriggerPayloadContractInvalid"

FieldPath = tuple[str, ...]
"""The keys that lead to a field of a request's body. None at all lead to the body itself."""


@frozen
class TriggerSource:
    tolerates_unknown_keys: ClassVar[bool] = True
    kind: Literal["schedule", "request"]
    timezone: str = "UTC"


@frozen
class TriggerLimits:
    max_runs_per_day: Count | None = None
    timeout_ms: Count | None = None


@frozen
class TriggerPayload:
    format: Literal["json"] = "json"
    max_bytes: Annotated[int, between(1, MAX_PAYLOAD_BYTES)] = MAX_PAYLOAD_BYTES
    content_types: Annotated[tuple[Text, ...], Rule("at least one type", len)] = (
        "application/json",
    )
    map: dict[
        str, Annotated[str, pattern("`$`, or a path such as `$.a.b`", r"\$(?:\.[^.\s]+)*")]
    ] = Factory(dict)


@frozen
class _Entry:
    enabled: bool
    source: TriggerSource
    limits: TriggerLimits | None = None
    payload: TriggerPayload | None = None


@frozen
class BoundTrigger:
    trigger: Trigger
    max_runs_per_day: int
    timeout_ms: int
    timezone: str
    payload: TriggerPayload | None
    """Without it, a request's body is not parsed."""
    input_paths: dict[str, FieldPath]
    principal_paths: dict[str, FieldPath]

    @property
    def ref(self) -> Ref:
        return self.trigger.ref


def source_kind(trigger: Trigger) -> Literal["schedule", "request"]:
    return "request" if isinstance(trigger.event, Request) else "schedule"


def is_enabled(ref: Ref, host: HostFiles) -> bool:
    entry = host.manifest.triggers.get(ref) if host.manifest else None
    return bool(entry and entry.enabled)


def triggers_of(program: Program) -> list[Trigger]:
    return [it for it in program.definitions.values() if isinstance(it, Trigger)]


def named_trigger(program: Program, name: str) -> Trigger:
    """By its ref, or by its name alone."""
    triggers = triggers_of(program)
    found = [it for it in triggers if name in (it.ref, name_of(it.ref))]
    if len(found) == 1:
        return found[0]
    refs = [it.ref for it in found or triggers]
    help = did_you_mean(name, refs) or f"It has: {', '.join(refs[:20]) or 'none'}."
    raise ToubaError("TriggerUnknown", f"`{name}` names no one trigger of the program", help=help)


def require_kind(trigger: Trigger, kind: Literal["schedule", "request"]) -> None:
    if source_kind(trigger) != kind:
        message = f"{trigger.ref} is not declared `on {kind}`"
        help = "`touba trigger run` takes schedules, `trigger serve` requests, and `serve` both."
        raise ToubaError("TriggerSourceMismatch", message, help=help)


def bind_trigger(trigger: Trigger, program: Program, host: HostFiles) -> BoundTrigger:
    if not is_enabled(trigger.ref, host):
        help = (
            'Set its "enabled" to true in the manifest\'s "triggers". `touba bind` adds its entry.'
        )
        raise ToubaError("TriggerDisabled", f"{trigger.ref} is not enabled", help=help)
    entry_read, found = _read_entry(trigger, program, host)
    raise_errors(found)
    assert entry_read
    limits = entry_read.limits or TriggerLimits()
    payload = entry_read.payload or (TriggerPayload() if trigger.principal else None)
    mapped = (
        {name: tuple(path.split(".")[1:]) for name, path in payload.map.items()} if payload else {}
    )
    inputs = _input_names(trigger, program)
    return BoundTrigger(
        trigger,
        limits.max_runs_per_day or trigger.max_runs_per_day,
        limits.timeout_ms or trigger.timeout_ms,
        entry_read.source.timezone,
        payload,
        {name: path for name, path in mapped.items() if name in inputs},
        {it.name: it.path for it in trigger.principal},
    )


def trigger_diagnostics(program: Program, host: HostFiles) -> list[Diagnostic]:
    """What would keep a server from starting."""
    enabled = (it for it in triggers_of(program) if is_enabled(it.ref, host))
    return [found for it in enabled for found in _read_entry(it, program, host)[1]]


def _read_entry(
    trigger: Trigger, program: Program, host: HostFiles
) -> tuple[_Entry | None, list[Diagnostic]]:
    document = host.manifest_document
    assert document
    entry, malformed = Shapes().decode(_Entry, document.value["triggers"][trigger.ref])
    faults = [(_code_at(fault.path), fault) for fault in malformed]
    if entry:
        faults += _disagreements(entry, trigger, program)
    return entry, [
        diagnose(document, code, fault._replace(path=("triggers", trigger.ref, *fault.path)))
        for code, fault in faults
    ]


def _code_at(path: JsonPath) -> str:
    return _BAD_PAYLOAD if path[:1] == ("payload",) else INVALID_MANIFEST


def _disagreements(
    entry: _Entry, trigger: Trigger, program: Program
) -> Iterator[tuple[str, Fault]]:
    if entry.source.kind != (kind := source_kind(trigger)):
        message = f"the program declares this trigger `on {kind}`"
        yield "TriggerSourceMismatch", Fault(("source", "kind"), message, f'Write "{kind}".')
    is_cron = not isinstance(trigger.event, Request) and cron_expression(trigger.event.text)
    if is_cron and not _is_time_zone(entry.source.timezone):
        help = 'Write a name from the IANA database, such as "Europe/Paris" or "UTC".'
        fault = Fault(("source", "timezone"), "this machine knows no such time zone", help)
        yield "TriggerScheduleUnsupported", fault
    for name in ("max_runs_per_day", "timeout_ms"):
        allowed, declared = getattr(entry.limits, name, None), getattr(trigger, name)
        if allowed is not None and allowed > declared:
            message = f"this is above the program's own limit, {declared}"
            yield "TriggerLimitExceeded", Fault(("limits", name), message, "Lower or remove it.")
    if kind == "request":
        yield from ((_BAD_PAYLOAD, it) for it in _map_faults(entry.payload, trigger, program))


def _map_faults(
    payload: TriggerPayload | None, trigger: Trigger, program: Program
) -> Iterator[Fault]:
    mapped = payload.map if payload else {}
    for argument in trigger.payload_arguments:
        if argument.name not in mapped:
            message = f"the input `{argument.name}` comes from the payload, and is not mapped"
            help = f'Add "{argument.name}": "$.{".".join(argument.path)}" to this map.'
            yield Fault(("payload", "map"), message, help)
    inputs = _input_names(trigger, program)
    keys = {it.name: ".".join(("$", *it.path)) for it in trigger.principal}
    for name, path in mapped.items():
        if name in inputs or keys.get(name) == path:
            continue
        if name in keys:
            message = f"the program reads this principal from `{keys[name]}`, which cannot change"
            yield Fault(("payload", "map", name), message, "Remove it.")
        else:
            message = f"{name_of(trigger.runs)} takes no such input"
            yield Fault(
                ("payload", "map", name), message, did_you_mean(name, inputs) or "Remove it."
            )


def _input_names(trigger: Trigger, program: Program) -> list[str]:
    strategy = program.definitions[trigger.runs]
    assert isinstance(strategy, Strategy)
    return [it.name for it in strategy.takes]


def _is_time_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True
