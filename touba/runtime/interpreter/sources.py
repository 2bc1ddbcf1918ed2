"""What may have influenced a value: the ids of calls, and the sources of untrusted data.

One set holds both, so whatever carries influence carries labels too. A source is a ref behind a
prefix that no call's id has.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from touba.air.refs import Ref

Sources = frozenset[str]

NOTHING: Sources = frozenset()
_UNTRUSTED = "!"


class TrackedValue(NamedTuple):
    value: Any
    sources: Sources


class Arguments(NamedTuple):
    values: dict[str, Any]
    sources: dict[str, Sources]


def untrusted(refs: Iterable[Ref]) -> Sources:
    return frozenset([_UNTRUSTED + ref for ref in refs])


def labels_in(sources: Iterable[str]) -> Sources:
    return frozenset([it for it in sources if it[0] == _UNTRUSTED])


def calls_in(sources: Iterable[str]) -> Sources:
    return frozenset([it for it in sources if it[0] != _UNTRUSTED])


def refs_in(sources: Iterable[str]) -> tuple[Ref, ...]:
    """Where its untrusted data came in."""
    return tuple(sorted([it[1:] for it in sources if it[0] == _UNTRUSTED]))
