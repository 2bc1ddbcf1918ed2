"""The entries of a stored journal: reading them, and the edits made while no run is under way.

A key is `KIND POSITION`.
"""

import sys
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import count, takewhile
from typing import Any, TypeVar, cast

import orjson
from attrs import define, evolve, frozen

from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure, Fault
from touba.dispatch.effects import Intent, ModelOutcome, Resolution, ToolOutcome, from_json, to_json
from touba.dispatch.ports import Store
from touba.trace.events import Event, EventKind

T = TypeVar("T")

_FAILED = "failed run"
"""Holds the keys of the effects whose failure ended the run."""

_shared_payload = lru_cache(1024)(orjson.loads)


@define
class ToolEntry:
    events: Any
    outcome: ToolOutcome
    call_digest: str | None = None
    """Of the tool and its arguments, so that a replay never gives this outcome to another call."""


@frozen
class IntentEntry:
    """Stands until a ToolEntry at the same position says how the write ended."""

    events: Any
    intent: Intent
    call_digest: str | None = None


@define
class ModelEntry:
    outcome: ModelOutcome


def tool_key(position: str, round: int) -> str:
    """`round` counts the approvals that the call has been sent back for."""
    return f"retry {position}!{round}" if round else f"tool {position}"


def set_aside(store: Store, events: Any) -> None:
    """Keep events for the trace, in an entry that no call replays."""
    entry = to_json(ToolEntry(events, ToolOutcome(0)))
    store.put(_aside_key(entry), entry)


def open_intents(entries: dict[str, bytes]) -> Iterator[tuple[str, IntentEntry]]:
    """The positions of the writes whose outcome is not recorded."""
    for key, stored in entries.items():
        kind, _, position = key.partition(" ")
        if kind == "intent" and not _outcome_at(entries, position):
            yield position, parse_entry(IntentEntry, stored)


def has_written(entries: dict[str, bytes]) -> bool:
    """Whether any write is recorded as a success."""
    positions = (key.removeprefix("intent ") for key in entries if key.startswith("intent "))
    outcomes = (_outcome_at(entries, it) for it in positions)
    return any(it and it.failure is None for it in outcomes)


def without_refusals(added: dict[str, bytes], code: str) -> dict[str, bytes] | None:
    """What to keep of a start that dispatched nothing, and was refused a call with `code`.

    The refusals stay in the trace, but the next start judges those calls anew.
    """
    kept, codes = {}, set()
    for key, stored in added.items():
        kind = key.partition(" ")[0]
        if kind in ("intent", "model", "refusal"):
            return None
        if kind in ("tool", "retry"):
            entry = parse_entry(ToolEntry, stored)
            if any(it == "tool_binding_authorized" for _, it, *_ in entry.events):
                return None
            if failure := entry.outcome.failure:
                codes.add(failure.code)
                key = _aside_key(stored)
        if kind != "ending":
            kept[key] = stored
    return kept if code in codes else None


def resolve_intent(store: Store, position: str, resolution: Resolution) -> None:
    key = f"intent {position}"
    entry = parse_entry(IntentEntry, store.entries()[key])
    resolved = evolve(entry, intent=evolve(entry.intent, resolution=resolution))
    store.put(key, resolved)


def prepare_retry(store: Store, reason: str) -> bool:
    """Let the next start make again the calls whose failure ended the run, if it may."""
    entries = store.entries()
    keys = parse(entries[_FAILED]) if _FAILED in entries else _last_failure(entries, reason)
    if not keys or not all(_can_retry(key, _failure_in(entries, key)) for key in keys):
        return False
    positions = [key.partition(" ")[2].partition("!")[0] for key in keys]
    for key, position in zip(keys, positions, strict=True):
        if key.startswith("model "):
            store.put(f"retried {position}", True)
        else:
            _reopen_call(store, key, position, parse_entry(ToolEntry, entries[key]))
    for key in entries:
        group = key.removeprefix("ending ")
        if group != key and any(it.startswith(f"{group}.") for it in positions):
            store.remove(key)
    store.remove(_FAILED)
    return True


def parse_entry(shape: type[T], entry: bytes) -> T:
    return from_json(shape, parse(entry))


def diverged(position: str) -> ToubaError:
    message = f"the replay reached {position} with other values than the run had there"
    help = "Resume with the limits and the version of Touba that started the run."
    return ToubaError("ReplayDiverged", message, help=help)


def _outcome_at(entries: dict[str, bytes], position: str) -> ToolOutcome | None:
    rounds = takewhile(bool, (entries.get(tool_key(position, it), b"") for it in count()))
    outcomes = (parse_entry(ToolEntry, it).outcome for it in rounds)
    return next((it for it in outcomes if it.approval_subject is None), None)


def _aside_key(entry: bytes) -> str:
    return f"aside {sha256(entry).hexdigest()[:32]}"


def _failure_in(entries: dict[str, bytes], key: str) -> Failure | None:
    kind = key.partition(" ")[0]
    if key not in entries or kind not in ("model", "tool", "retry"):
        return None
    if kind == "model":
        return parse_entry(ModelEntry, entries[key]).outcome.failure
    return parse_entry(ToolEntry, entries[key]).outcome.failure


def _last_failure(entries: dict[str, bytes], code: str) -> list[str]:
    """For a journal that does not say which effect ended its run."""
    for key in reversed(entries):
        if failure := _failure_in(entries, key):
            return [key] if failure.code == code else []
    return []


def _can_retry(key: str, failure: Failure | None) -> bool:
    if failure is None or failure.written != "nothing":
        return False
    is_handlers = Fault.of(failure).family == "handler" or failure.code == "EffectNotApplied"
    return is_handlers or key.startswith("model ")


def _reopen_call(store: Store, key: str, position: str, entry: ToolEntry) -> None:
    failure = entry.outcome.failure
    assert failure is not None
    tool_ref = next((it["tool_ref"] for _, _, it, _ in entry.events if "tool_ref" in it), "")
    set_aside(store, entry.events)
    store.put(f"retried {position}", failure.code)
    store.remove(key)
    store.remove(f"intent {position}")
    if failure.may_have_acted:  # From here on it is a write in doubt, which a person resolves.
        store.put(f"intent {position}", IntentEntry((), Intent(tool_ref), entry.call_digest))


def parse(entry: bytes) -> Any:
    try:
        return orjson.loads(entry)
    except orjson.JSONDecodeError:
        raise ToubaError("JournalInvalid", "a stored run is damaged") from None


def restored_events(stored: Any) -> Iterator[Event]:
    """They share their repeated parts again, as they did in the run's memory."""
    for at, kind, shared, own in stored:
        yield at, cast(EventKind, sys.intern(kind)), _shared_payload(orjson.dumps(shared)), own
