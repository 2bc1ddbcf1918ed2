"""How labels cross a call. A program that has none never comes here."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from touba.air.definitions import Parameter
from touba.air.refs import OptionalType
from touba.guard.calls import Flow
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.known import leaves
from touba.runtime.interpreter.sites import Site
from touba.runtime.interpreter.sources import (
    NOTHING,
    Arguments,
    Sources,
    calls_in,
    labels_in,
    refs_in,
    untrusted,
)


def declared(site: Site, arguments: Arguments) -> Arguments:
    """An `untrusted` parameter labels its argument, and a pinned one is always clean."""
    if not (site.untrusted_parameters or site.pinned):
        return arguments
    sources, label = dict(arguments.sources), untrusted([site.target.ref])
    for name in site.untrusted_parameters:
        sources[name] = label.union(sources.get(name, ()))
    for name in site.pinned & sources.keys():
        sources[name] = calls_in(sources[name])
    return Arguments(arguments.values, sources)


class Inflow(NamedTuple):
    """The untrusted data that reaches one call."""

    flow: Flow | None = None
    payload: Mapping[str, Any] = {}
    in_arguments: Sources = NOTHING
    known: tuple[str, ...] = ()


NO_INFLOW = Inflow()


def inflow(frame: Frame, site: Site, arguments: Arguments) -> Inflow:
    labelled = [(name, labels_in(it)) for name, it in arguments.sources.items() if it]
    is_decided = frame.control or frame.outer_control or frame.fallback
    found = _inflow(control_of(frame) if is_decided else NOTHING, *labelled)
    if site.takes_known and (known := tuple(_known_arguments(frame, site, arguments))):
        return found._replace(payload={**found.payload, "known": known}, known=known)
    return found


@lru_cache(maxsize=1024)  # A program has few sets of labels, however many calls it makes.
def _inflow(decision: Sources, *labelled: tuple[str, Sources]) -> Inflow:
    arguments = {name: refs_in(labels) for name, labels in labelled if labels}
    if not (arguments or decision):
        return NO_INFLOW
    flow = Flow(arguments, refs_in(decision))
    return Inflow(flow, flow.as_payload(), NOTHING.union(*(labels for _, labels in labelled)))


def _known_arguments(frame: Frame, site: Site, arguments: Arguments) -> Iterator[str]:
    """The untrusted ones whose every leaf the run already had."""
    known, program = frame.branch.known, frame.run.code.program
    assert known is not None
    for it in site.takes_known:
        is_untrusted = labels_in(arguments.sources.get(it.name, NOTHING))
        if is_untrusted and all(
            map(known.knows, leaves(program, arguments.values[it.name], it.type))
        ):
            yield it.name


def control_of(frame: Frame) -> Sources:
    """The labels that have a say in whether a call is made here."""
    return labels_in(frame.control).union(frame.outer_control, frame.fallback or ())


def learn(frame: Frame, site: Site, arguments: Arguments, flow: Flow | None, value: Any) -> None:
    """A clean tool's result is known if untrusted data chose none of its arguments."""
    if (known := frame.branch.known) is None or not site.is_clean_tool:
        return
    chosen = (it for it in site.target.takes if flow and it.name in flow.arguments)
    if all(_is_absent(it, arguments) for it in chosen):
        known.add(leaves(frame.run.code.program, value, site.target.gives))


def _is_absent(parameter: Parameter, arguments: Arguments) -> bool:
    is_optional = isinstance(parameter.type, OptionalType)
    return is_optional and not arguments.values[parameter.name]["present"]
