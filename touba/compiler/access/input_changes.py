"""Inputs that a new version passes on without the `untrusted` parameter that labelled them."""

from collections import defaultdict
from collections.abc import Iterator

from touba.air.definitions import Callee
from touba.air.refs import Ref
from touba.compiler.access.changes import Change
from touba.compiler.access.versions import WalkedProgram
from touba.compiler.graphs import closure, inverted

Input = tuple[Ref, str]
"""A declaration, and a name among the `inputs` of its walk."""


def input_changes(old: WalkedProgram, new: WalkedProgram) -> Iterator[Change]:
    before, is_untrusted = _passed_on(old), _untrusted(new)
    was_labelled = closure(_untrusted(old), inverted(before))
    for (who, name), parameters in _passed_on(new).items():
        if (who, name) in was_labelled and (who, name) not in is_untrusted:
            for callee, _ in sorted(parameters - before[who, name] - is_untrusted):
                if callee in new.leads_on:
                    detail = f"{name} now counts as clean"
                    yield Change("untrusted_lost", who, callee=callee, detail=detail)


def _passed_on(version: WalkedProgram) -> dict[Input, set[Input]]:
    """The parameters to which each input is passed, or something computed from it."""
    passed = defaultdict(set)
    for ref, walked in version.walks.items():
        for site in walked.sites:
            for parameter, value in site.arguments.items():
                for name in walked.inputs[value]:
                    passed[ref, name].add((site.target, parameter))
    return passed


def _untrusted(version: WalkedProgram) -> set[Input]:
    return {
        (callee.ref, version.symbols.parameter_names(callee)[it.name])
        for callee in version.program.definitions.values()
        if isinstance(callee, Callee)
        for it in callee.takes
        if it.untrusted
    }
