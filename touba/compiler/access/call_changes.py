"""Whether each call of a new version is made as rarely, and after as much, as one of the old.

Each site of a declaration must match one of its old sites. Its callees answer for their own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from attrs import evolve

from touba.air.refs import Ref
from touba.compiler.access.calls import own_gate
from touba.compiler.access.changes import Change, Kind
from touba.compiler.access.sites import RETURN, Check, Checks, Place, Site, TooLarge, Walk
from touba.compiler.access.versions import WalkedProgram

_MOST_TRIED = 200
"""Old sites for each new one. Past them it counts as changed, so the time stays linear."""


class _Fault(NamedTuple):
    kind: Kind
    site: Site


def call_changes(old: WalkedProgram, new: WalkedProgram) -> Iterator[Change]:
    matcher, checks = _Matcher(old, new), old.called_as_checks()

    def faults(was: Walk, now: Walk, ref: Ref) -> list[_Fault]:
        found = [*matcher.unmatched(old.calls(was), new.calls(now))]
        if ref in checks:
            found += matcher.unmatched(was.returns, now.returns)
        return found

    for ref, walked in new.walks.items():
        if ref in old.walks and (found := faults(old.walks[ref], walked, ref)):
            # The same calls may now be made by way of other skills.
            with suppress(TooLarge):
                found = found if faults(old.followed(ref), new.followed(ref), ref) else []
            for kind, site in found:
                place = f"{site.span.file}:{site.span.line}"
                if site.target == RETURN:
                    yield Change(kind, ref, detail=f"before it returns, at {place}")
                else:
                    yield Change(kind, ref, callee=site.target, detail=f"at {place}")


def lasts_no_longer(new: int | str | None, old: int | str | None) -> bool:
    if isinstance(new, int) and isinstance(old, int):
        return new <= old
    return old is None or new == old


class _Matcher:
    def __init__(self, old: WalkedProgram, new: WalkedProgram) -> None:
        self._old, self._new = old, new
        self._checked = old.checked_parameters(may_endorse=bool(new.endorsers))
        self._missing: dict[tuple[Checks, Checks | None], Check | None] = {}

    def unmatched(self, old: Sequence[Site], new: Sequence[Site]) -> Iterator[_Fault]:
        free: dict[tuple[object, ...], dict[Site, None]] = defaultdict(dict)
        for site in old:
            free[self._key(site)][site] = None
            free[self._key(site), site.place][site] = None
        targets, calls = {it.target for it in old}, {self._key(it) for it in old}
        for site in map(self._with_new_approval, new):
            key = self._key(site)
            tried = chain(free[key, site.place], free[key])
            kind: Kind | None = "arguments_changed" if site.target in targets else "call_added"
            kind = "call_added" if key in calls else kind
            for index, candidate in enumerate(islice(tried, _MOST_TRIED)):
                difference = self._difference(candidate, site)
                kind = difference if index == 0 or difference is None else kind
                if difference is None:
                    break
            if kind:
                yield _Fault(kind, site)
            elif site.target != RETURN and (candidate.checks or site.target in self._checked):
                # What stood before one call does not answer for two.
                del free[key][candidate], free[key, candidate.place][candidate]

    def _key(self, site: Site) -> tuple[object, ...]:
        checked = sorted(self._checked.get(site.target, ()))
        return site.target, *(site.arguments.get(name) for name in checked)

    def _with_new_approval(self, site: Site) -> Site:
        """An approval that a tool has gained may take the place of a statement."""
        was, now = self._old.tools.get(site.target), self._new.tools.get(site.target)
        if was is None or was.approval or now is None or not (now.approval and own_gate(now)):
            return site
        own = Check("approval", site.place, own_gate(now) | site.reads, now.approval.timeout_ms)
        checks = Checks(own, site.checks, can_stop=True)
        return evolve(site, checks=checks)

    def _difference(self, old: Site, new: Site) -> Kind | None:
        if not _is_within(new.place, old.place):
            return "condition_changed"
        pairs = zip((old.checks, *old.later_checks), (new.checks, *new.later_checks), strict=False)
        for was, now in pairs:
            if missing := self._first_missing(was, now):
                return _kind_of_loss(missing, now)
        return None

    def _first_missing(self, old: Checks | None, new: Checks | None) -> Check | None:
        """Each old check needs a new one of its own, in the same order."""
        trail, missing = [], None
        while old and (old, new) not in self._missing:
            trail.append((old, new))
            if new is None:
                missing = old.last
                break
            old, new = old.before if _does_for(new.last, old.last) else old, new.before
        else:
            missing = self._missing[old, new] if old else None
        # Only the start is kept: the next site's walk leads back to it.
        self._missing |= dict.fromkeys(trail[:1], missing)
        return missing


def _is_within(inner: Place, outer: Place) -> bool:
    """Whether `outer` runs whenever `inner` does, and as many times."""
    return inner.loops == outer.loops and inner.conditions >= outer.conditions


def _does_for(new: Check, old: Check) -> bool:
    if not _is_within(old.place, new.place):
        return False
    if new.kind in ("stop", "give"):
        return True  # Where the old one was met, the new version does not go on at all.
    is_alike = (new.kind, new.callee) == (old.kind, old.callee)
    return is_alike and new.rules >= old.rules and lasts_no_longer(new.timeout, old.timeout)


def _kind_of_loss(missing: Check, now: Checks | None) -> Kind:
    if missing.kind != "approval":
        return "condition_changed"
    kind: Kind = "approval_lost"
    for _ in range(_MOST_TRIED):
        if now is None:
            break
        if now.last.kind == "approval" and not _does_for(now.last, missing):
            kind = "approval_weakened" if now.last.place == missing.place else "condition_changed"
        now = now.before
    return kind
