"""The summary of a file that is not a trace: a few facts, then the items that it declares."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from attrs import frozen

from touba.air.definitions import Agent, Definition, Program, Skill, Strategy, Tool, Trigger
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
                    yield [("faint", f"  {key:<17}"), ("plain", _words(value))]


def _words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)


def program_listing(program: Program, version: str, *, artifact: str) -> Listing:
    kinds = Counter(map(kind_of, program.definitions))
    facts = {"module": program.module, **{f"{kind}_count": kinds[kind] for kind in sorted(kinds)}}
    items = {
        ref: details for ref, it in program.definitions.items() if (details := dict(_authority(it)))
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
