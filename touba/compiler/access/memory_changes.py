"""Which memories one version of a program can reach that another could not."""

from collections import defaultdict

from touba.compiler.access.changes import Change, Kind
from touba.compiler.access.reach import Reach, Report, Scope


def memory_changes(old: Report, new: Report) -> list[Change]:
    """One change for each agent or entry, memory and mode."""
    before, after = _by_holder(old), _by_holder(new)
    # A gate counts as lost even where another path never had one.
    opened = {
        Scope(call.who, call.memory, call.access): call.callee
        for call, approved in new.first_calls.items()
        if not approved and old.first_calls.get(call)
    }
    old_gates = old.gates()
    weakened = {
        Scope(call.who, call.memory, call.access): call.callee
        for call, gate in new.gates().items()
        if not gate >= old_gates.get(call, gate)
    }
    changes = []
    for key in {**after, **before, **new.scopes, **old.scopes}:
        was, now = before.get(key, []), after.get(key, [])
        # Compiled programs never lack a scope that they need, but edited AIR may.
        needs_new_scope = new.scopes.get(key, False) and key not in old.scopes
        kind = (
            _widening(was, now, key in opened, needs_new_scope)
            or ("approval_weakened" if key in weakened else None)
            or _narrowing(was, now)
            or _scope_change(key in old.scopes, key in new.scopes)
        )
        if kind == "approval_lost" and key in opened and not all(it.approved for it in was):
            changes.append(Change(kind, *key, callee=opened[key]))
        elif kind == "approval_weakened":
            changes.append(Change(kind, *key, callee=weakened[key]))
        elif kind is not None:
            changes.append(Change(kind, *key, _example(kind, now or was)))
    return changes


def _by_holder(report: Report) -> dict[Scope, list[Reach]]:
    grouped: dict[Scope, list[Reach]] = defaultdict(list)
    for reach in report.reaches:
        grouped[Scope(reach.who, reach.memory, reach.access)].append(reach)
    return grouped


def _widening(was: list[Reach], now: list[Reach], opened: bool, new_scope: bool) -> Kind | None:
    if not was:
        return "access_gained" if now else None
    approved_before = {it.delegated: it.approved for it in was}
    always_before = all(approved_before.values())
    unapproved = [it for it in now if not it.approved]
    if opened or any(approved_before.get(it.delegated, always_before) for it in unapproved):
        return "approval_lost"
    if all(it.delegated for it in was) and not all(it.delegated for it in now):
        return "direct_access_gained"
    return "scope_gained" if new_scope else None


def _narrowing(was: list[Reach], now: list[Reach]) -> Kind | None:
    if not now:
        return "access_lost" if was else None
    if all(it.approved for it in now) and not all(it.approved for it in was):
        return "approval_added"
    routes = [[(it.delegated, it.approved) for it in reaches] for reaches in (was, now)]
    return "route_changed" if routes[0] != routes[1] else None


def _scope_change(was_held: bool, is_held: bool) -> Kind | None:
    if was_held == is_held:
        return None
    return "unused_scope_added" if is_held else "scope_removed"


def _example(kind: Kind, reaches: list[Reach]) -> Reach | None:
    if kind in ("unused_scope_added", "scope_removed"):
        return None
    if kind == "direct_access_gained":
        return min(reaches, key=lambda it: it.delegated)
    return min(reaches, key=lambda it: it.approved)
