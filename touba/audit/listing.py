"""The summary of a file that is not a trace: a few facts, then the items that it declares."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from attrs import frozen

from touba.air.definitions import (
    Agent,
    Definition,
    Function,
    Memory,
    Program,
    Protection,
    Skill,
    Strategy,
    Tool,
    Trigger,
)
from touba.air.refs import kind_of
from touba.audit.lines import Line, heading, plain
from touba.audit.summary import INSPECT_VERSION


@frozen
class Listing:
    artifact: str
    title: str
    version: str
    facts: Mapping[str, object]
    items: Mapping[str, Mapping[str, Any]]

    def to_json(self) -> dict[str, Any]:
        head = {"schema_version": INSPECT_VERSION, "artifact": self.artifact}
        return {**head, "version": self.version, **self.facts, "items": self.items}

    def lines(self) -> Iterator[Line]:
        yield heading(f"{self.title} {self.version}")
        yield plain("- " + " ".join(f"{key}={value}" for key, value in self.facts.items()))
        for ref, details in self.items.items():
            yield from ([], heading(ref))
            for key, value in details.items():
                if value not in (None, []):
                    yield [("faint", f"  {key:<16} "), ("plain", _words(value))]


def _words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)


def present(details: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """For what a file has only if it opts in."""
    return {key: value for key, value in details if value}


def program_listing(program: Program, version: str, *, artifact: str) -> Listing:
    kinds = Counter(map(kind_of, program.definitions))
    facts = {"module": program.module, **{f"{kind}_count": kinds[kind] for kind in sorted(kinds)}}
    items = {
        ref: details
        for ref, it in program.definitions.items()
        if (details := dict(_authority(it)) | present(_data_rules(it)))
    }
    return Listing(artifact, "AIR" if artifact == "air" else "Source", version, facts, items)


def _authority(definition: Definition) -> Iterator[tuple[str, Any]]:
    if isinstance(definition, Tool):
        yield "memories", [f"{it.access} {it.ref}" for it in definition.memory_accesses]
        yield "requires", list(definition.requires)
        yield "secrets", list(definition.secrets)
        yield "needs_approval", definition.approval is not None
    if isinstance(definition, Skill | Strategy | Agent):
        yield "uses", list(definition.uses)
        yield "memory_scopes", [f"{it.access} {it.ref}" for it in definition.memory_scopes]
    if isinstance(definition, Agent):
        yield "callable_by", list(definition.callable_by)
    if isinstance(definition, Trigger):
        yield "runs", definition.runs


def _data_rules(definition: Definition) -> Iterator[tuple[str, Any]]:
    if isinstance(definition, Memory):
        yield "per", definition.per
    if isinstance(definition, Memory | Tool):
        yield "untrusted", definition.untrusted
    if isinstance(definition, Function | Tool | Skill | Strategy | Agent):
        yield "untrusted_inputs", [it.name for it in definition.takes if it.untrusted]
    if isinstance(definition, Function | Tool | Skill):
        yield "endorses", definition.endorses
    if isinstance(definition, Tool):
        yield "approval_when", definition.approval_when and "a condition holds"
        yield "pins", [f"{it.parameter} as {it.key}" for it in definition.pins]
        yield "protects", [name for it in definition.protects for name in _protected(it)]
    if isinstance(definition, Agent):
        yield "continues_after", list(definition.continues_after)
    if isinstance(definition, Trigger):
        yield "for", [it.name for it in definition.principal]


def _protected(protection: Protection) -> list[str]:
    names = protection.parameters or ("the whole call",)
    return [f"{name} known" if protection.known else name for name in names]
