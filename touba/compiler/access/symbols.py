"""Digests that stand for values. Two versions give one digest only if they compute one value.

A digest is taken of how the value is computed, down to constants, defaults and the routines that
it came through, and never of a local's name or of a place in the source.
"""

from collections.abc import Iterator, Mapping
from hashlib import blake2b

from touba.air import expressions as e
from touba.air.definitions import Callee, Constant, Enum, Program
from touba.air.evaluate import free_names
from touba.air.refs import Ref
from touba.air.types import record_of
from touba.air.walk import parts_of
from touba.compiler.access.notation import written

Symbol = str
Names = Mapping[str, Symbol]
"""The symbol of each local in sight."""


def symbol(*parts: object) -> Symbol:
    """The parts must have a `repr` that depends on their value alone."""
    return blake2b(ascii(parts).encode(), digest_size=16).hexdigest()


def values_in(node: e.Expression) -> Iterator[e.Expression]:
    """What a reader of the node is shown, without the fixed words around it."""
    is_wording = (
        isinstance(node, e.Template | e.NewRecord | e.ListOf)
        or (isinstance(node, e.Builtin) and node.name == "text")
        or (isinstance(node, e.Chain) and all(it.operator == "++" for it in node.links))
    )
    if is_wording:
        for part in parts_of(node):
            yield from values_in(part)
    elif any(free_names(node)):
        yield node


class Symbols:
    """`earlier` is the version that this one is compared with, if this is the new one."""

    def __init__(self, program: Program, earlier: Program | None = None) -> None:
        self.program = program
        self._earlier = earlier or program
        self._parameter_names: dict[Ref, dict[str, str]] = {}
        # Any member may be turned into its spelling, by `text`, far from where it was made.
        enums = (it for it in program.definitions.values() if isinstance(it, Enum))
        respelt = [(it.ref, it.members, it.values) for it in enums if self._is_respelt(it)]
        self._spellings = symbol(respelt)

    def parameter_names(self, callee: Callee) -> dict[str, str]:
        """Each parameter's earlier name. A new name in the place of a lost one is a renaming."""
        if callee.ref not in self._parameter_names:
            before = self._earlier.definitions.get(callee.ref)
            old = [it.name for it in before.takes] if isinstance(before, Callee) else []
            new = [it.name for it in callee.takes]
            shared = set(old) & set(new)
            renamed = {b: a for a, b in zip(old, new, strict=False) if not {a, b} & shared}
            self._parameter_names[callee.ref] = {name: renamed.get(name, name) for name in new}
        return self._parameter_names[callee.ref]

    def parameters(self, callee: Callee) -> dict[str, Symbol]:
        return {new: symbol("parameter", old) for new, old in self.parameter_names(callee).items()}

    def of(self, node: e.Expression, names: Names, depth: int = 0) -> Symbol:
        """`depth` counts the comprehensions around the node."""
        known = self.program.definitions.get(node.ref) if type(node) is e.ConstantUse else None
        if isinstance(known, Constant):
            return self.of(known.value, {})
        if isinstance(node, e.Local):
            return names.get(node.name) or symbol("unset", node.name)
        if isinstance(node, e.Comprehension):
            inner = {it: names[it] for it in free_names(node) if it in names}
            inner[node.name] = symbol("item", depth)
            parts = [self.of(it, inner, depth + 1) for it in (node.item, node.condition) if it]
            return symbol("comprehension", self.of(node.source, names, depth), parts)
        if isinstance(node, e.NewRecord) and (record := record_of(self.program, node.type)):
            values = {it.name: it.default for it in record.fields if it.default}
            values |= {it.name: it.value for it in node.fields}
            fields = sorted((name, self.of(it, names, depth)) for name, it in values.items())
            return symbol("record", record.ref, fields)
        spellings = self._spellings if type(node) is e.Builtin and node.name == "text" else None
        return symbol(written(node, lambda part: self.of(part, names, depth)), spellings)

    def _is_respelt(self, enum: Enum) -> bool:
        before = self._earlier.definitions.get(enum.ref)
        if not isinstance(before, Enum):
            return False
        old = dict(zip(before.members, before.values, strict=True))
        return any(
            old.get(it, now) != now for it, now in zip(enum.members, enum.values, strict=True)
        )
