"""Infers the memory access that each owner can reach, and demands a scope for all of it.

A skill or strategy answers for the tools that it calls itself. An agent answers for every tool
that its catalogue reaches through skills and strategies, up to but not into another agent.
"""

from collections.abc import Container, Iterator
from itertools import islice, pairwise

from touba.air.definitions import Agent, Owner, Skill, Strategy, Tool
from touba.air.refs import UNRESOLVED, MemoryAccess, Ref, kind_of, module_of, name_of, title
from touba.compiler.callers import Calls
from touba.compiler.declarations import Declarations
from touba.compiler.graphs import Graph, components, shortest_path
from touba.compiler.report import Report
from touba.diagnostics import Label
from touba.diagnostics.phrases import route

# Finding a path takes a search, and owners times needs can be millions. These keep both in check.
_SEARCHED_EDGES = 2_000_000
_MOST_FAULTS_OF_AN_OWNER = 100
_MOST_FAULTS = 10_000
"""Past this many in all, each owner reports only its first."""
_MOST_STEPS_QUOTED = 8


def check_scopes(
    declarations: Declarations, calls: Calls, linked: Container[Ref], report: Report
) -> None:
    inference = _Inference(declarations, calls, report)
    for ref in calls:
        owner = declarations[ref].definition
        assert isinstance(owner, Skill | Strategy | Agent)
        # A scope line that is itself at fault may be the one that seems to be missing.
        if all(scope.ref != UNRESOLVED for scope in owner.memory_scopes):
            inference.check(owner, ref in linked)


class _Inference:
    """Sets of needs are the bits of an int, so that a union costs almost nothing."""

    def __init__(self, declarations: Declarations, calls: Calls, report: Report) -> None:
        self._declarations, self._calls, self._report = declarations, calls, report
        definitions = [declaration.definition for declaration in declarations.values()]
        self._tools = {it.ref: it for it in definitions if isinstance(it, Tool)}
        every_need = (need for tool in self._tools.values() for need in tool.memory_accesses)
        self._needs = list(dict.fromkeys(every_need))
        self._positions = {need: position for position, need in enumerate(self._needs)}
        self._graph: Graph = {
            ref: [target for target in targets if kind_of(target) in ("tool", "skill", "strategy")]
            for ref, targets in calls.items()
        }
        self._reach = {ref: self._bits(tool.memory_accesses) for ref, tool in self._tools.items()}
        self._held = {
            it.ref: self._bits(it.memory_scopes) for it in definitions if isinstance(it, Owner)
        }
        self._search_left, self._faults_left = _SEARCHED_EDGES, _MOST_FAULTS
        for component in components(self._graph):
            if component[0] not in self._tools:
                reached = self._union([it for ref in component for it in self._graph[ref]])
                self._reach.update(dict.fromkeys(component, reached))

    def _bits(self, accesses: tuple[MemoryAccess, ...]) -> int:
        bits = 0
        for access in accesses:
            if (position := self._positions.get(access)) is not None:
                bits |= 1 << position
        return bits

    def _union(self, refs: list[Ref]) -> int:
        bits = 0
        for ref in refs:
            reached = self._reach.get(ref, 0)
            bits = bits | reached if bits else reached
        return bits

    def check(self, owner: Owner, is_linked: bool) -> None:
        targets = self._graph[owner.ref]
        tools = [target for target in targets if target in self._tools]
        covered = self._demand(owner, tools, self._held[owner.ref])
        if isinstance(owner, Agent):
            # An agent that the entry module never links cannot run.
            with self._report.only_warning(not is_linked):
                self._demand(owner, targets, covered)

    def _demand(self, owner: Owner, targets: list[Ref], covered: int) -> int:
        """Report what `targets` reach beyond `covered`, and return the two together."""
        most = _MOST_FAULTS_OF_AN_OWNER if self._faults_left > 0 else 1
        for target, need in islice(self._missing(targets, covered), most):
            self._faults_left -= 1
            self._report_missing(owner, target, need)
        return covered | self._union(targets)

    def _missing(self, targets: list[Ref], covered: int) -> Iterator[tuple[Ref, MemoryAccess]]:
        for target in targets:
            missing = self._reach[target] & ~covered
            covered |= missing
            while missing:
                lowest = missing & -missing
                missing ^= lowest
                yield target, self._needs[lowest.bit_length() - 1]

    def _path(self, start: Ref, need: MemoryAccess) -> list[Ref]:
        """From `start` to a tool that has the need, or only `start` after too many searches."""
        if start in self._tools or self._search_left <= 0:
            return [start]
        bit = 1 << self._positions[need]
        path, visited = shortest_path(
            self._graph, start, lambda ref: ref in self._tools and bool(self._reach[ref] & bit)
        )
        self._search_left -= visited
        return path

    def _report_missing(self, owner: Owner, target: Ref, need: MemoryAccess) -> None:
        path = [owner.ref, *self._path(target, need)]
        clause = f"memory {name_of(need.ref)} {need.access}"
        related = [
            Label(self._calls[caller][callee], f"{title(caller)} calls `{name_of(callee)}`")
            for caller, callee in pairwise(path[1:])
            if len(path) <= _MOST_STEPS_QUOTED
        ]
        names = [name_of(ref) for ref in path]
        if tool := self._tools.get(path[-1]):
            declared = tool.memory_accesses[tool.memory_accesses.index(need)]
            related.append(Label(declared.span, f"{title(tool.ref)} needs this access"))
        else:
            names.append("...")
        declaration = self._declarations[owner.ref]
        visible = declaration.names.visible.get(name_of(need.ref))
        advice = self._advice(owner, need, visible.ref if visible else None, path)
        self._report.error(
            "OwnerMemoryScopeMissing",
            f"{title(owner.ref)} lacks the scope `{clause}`",
            Label(self._calls[owner.ref][target], f"needed by {route(names)}"),
            *related,
            help=f"Add `{clause}` to {title(owner.ref)}.{advice}",
        )
        imports = declaration.names.module.imports
        if visible is None and imports:
            # The memory's module is already imported, if only through another: no cycle comes.
            line = f"import memory {name_of(need.ref)} from {module_of(need.ref)}"
            self._report.offer_line(imports[-1], line)
        if visible is None or visible.ref == need.ref:
            self._report.offer_clause(declaration.node, clause)

    def _advice(
        self, owner: Owner, need: MemoryAccess, visible: Ref | None, path: list[Ref]
    ) -> str:
        """Further lines of help, each only where its misunderstanding may be the cause."""
        name, lines = name_of(need.ref), [""]
        if visible != need.ref:
            lines.append(f"It also needs `import memory {name} from {module_of(need.ref)}`.")
            if visible:
                lines.append(f"The `{name}` of this module is another thing: rename or remove it.")
        held = (it for it in owner.memory_scopes if it.ref == need.ref)
        if any(not self._reach[owner.ref] & self._bits((it,)) for it in held):
            lines.append("No mode implies another.")  # It holds a mode that nothing needs.
        elif len(lines) == 1 and len(path) > 2 and self._held[path[-2]] & self._bits((need,)):
            lines.append(f"It cannot borrow the scope of {title(path[-2])}: both need it.")
        return "\n".join(lines)
