"""One version of a program, walked for comparing it with another."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from touba.air import statements as s
from touba.air.definitions import Agent, Callee, Definition, Program, Routine, Tool, Trigger
from touba.air.evaluate import free_names
from touba.air.labels import protected
from touba.air.refs import Ref
from touba.air.walk import walk
from touba.compiler.access.calls import callees_of
from touba.compiler.access.flows import endorsers
from touba.compiler.access.sites import Check, Place, Site, Version, Walk
from touba.compiler.access.symbols import Symbol, Symbols, symbol
from touba.compiler.graphs import closure, components, inverted


class WalkedProgram:
    def __init__(self, program: Program, earlier: Program | None = None) -> None:
        self.program = program
        self.symbols = Symbols(program, earlier)
        definitions = program.definitions
        self._starts = {
            ref: it for ref, it in definitions.items() if isinstance(it, Callee | Trigger)
        }
        self._callees = {ref: callees_of(it, program) for ref, it in self._starts.items()}
        callers = inverted(self._callees)
        self.endorsers = set(endorsers(program))
        self.tools = {ref: it for ref, it in definitions.items() if isinstance(it, Tool)}
        self.leads_on = closure([*self.tools, *self.endorsers], callers)
        """All that is, or can reach, a tool or an `endorses`."""
        may_stop = closure((ref for ref, it in definitions.items() if _may_stop(it)), callers)
        self.behaviours = self._behaviours()
        self._version = Version(self.symbols, may_stop, self.behaviours)
        self.walks = {ref: Walk(self._version, it) for ref, it in self._starts.items()}

    def interfaces(self) -> set[Ref]:
        """Those of `leads_on`, and each agent whose answer one of them may act on."""
        below = closure(self.leads_on, self._callees)
        return self.leads_on | {ref for ref in below if isinstance(self._starts[ref], Agent)}

    def calls(self, walked: Walk) -> list[Site]:
        return [site for site in walked.sites if site.target in self.leads_on]

    def followed(self, ref: Ref) -> Walk:
        """With every callee's own sites in the place of the call. Raises TooLarge."""
        return Walk(self._version, self._starts[ref], self._followed)

    @cached_property
    def _followed(self) -> set[Ref]:
        return (self.leads_on | self._version.may_stop) - self.tools.keys()

    def called_as_checks(self) -> set[Ref]:
        """Those whose return some later call waits for, and that may end the run instead."""

        def called(sites: Iterable[Site]) -> list[Ref]:
            return [it.callee for it in _checks_before(sites) if it.callee]

        sites = (site for walked in self.walks.values() for site in self.calls(walked))
        return closure(called(sites), {ref: called(it.returns) for ref, it in self.walks.items()})

    def checked_parameters(self, may_endorse: bool) -> dict[Ref, set[str]]:
        """Each callee that may bear on a check or be what one let through, and by which values."""
        checked: list[Ref] = []
        branching = []
        for ref, walked in self.walks.items():
            checked += _targets_after_checks(self.calls(walked))
            if any(site.place != Place() or site.checks for site in self.calls(walked)):
                branching.append(ref)
        found = {
            ref: names
            for ref, tool in self.tools.items()
            if (names := _judged(tool, self.program, may_endorse))
        }
        # A model may pass anything, so nothing about arguments carries through an agent.
        written = {
            ref: callees
            for ref, callees in self._callees.items()
            if not isinstance(self._starts[ref], Agent)
        }
        below = closure([*checked, *self.endorsers], written)
        above = closure([*below, *branching, *found], inverted(written))
        for ref in below | (above - self.tools.keys()):
            if isinstance(callee := self._starts[ref], Tool | Routine):
                found[ref] = {it.name for it in callee.takes}
        return found

    def _behaviours(self) -> dict[Ref, Symbol]:
        """A symbol for each body and all the bodies that it leads to, cycles included."""
        alone, found = Version(self.symbols), dict[Ref, Symbol]()
        for members in components(self._callees):
            own = {it: symbol(Walk(alone, self._starts[it]).steps) for it in members}
            below = {found.get(callee) or "" for it in members for callee in self._callees[it]}
            found |= dict.fromkeys(members, symbol(sorted(own.items()), sorted(below)))
        return found


def _may_stop(definition: Definition) -> bool:
    if isinstance(definition, Routine):
        return any(isinstance(it, s.Approve | s.Stop | s.Fail) for it in walk(definition.body))
    return isinstance(definition, Tool) and definition.approval is not None


def _judged(tool: Tool, program: Program, may_endorse: bool) -> set[str]:
    names = set(free_names(tool.approval_when) if tool.approval_when else ())
    return names | set(protected(tool, program).parameters if may_endorse else ())


def _checks_before(sites: Iterable[Site]) -> Iterator[Check]:
    """Each only once, however many of the sites it stands before."""
    seen = set()
    for site in sites:
        for checks in (site.checks, *site.later_checks):
            while checks and checks not in seen:
                seen.add(checks)
                yield checks.last
                checks = checks.before


def _targets_after_checks(sites: list[Site]) -> Iterator[Ref]:
    """An early `give` is left out: it is ordinary control, and vouches for no value."""
    return (
        it.target for it in sites if any(c and c.can_stop for c in (it.checks, *it.later_checks))
    )
