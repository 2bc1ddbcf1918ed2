"""A fact's lineage as W3C PROV-JSON."""

from collections import defaultdict
from hashlib import sha256
from typing import Any

from touba.audit.influence import Step, Stored
from touba.audit.lineage import Lineage
from touba.audit.lines import iso_time, pairs

_TYPES = {
    "tool": "ToolCall",
    "model": "ModelCall",
    "approval": "Approval",
    "question": "Question",
    "join": "Join",
}


def prov_json(lineage: Lineage) -> dict[str, Any]:
    document = _Document()
    reached = set(lineage.reached)
    for step in lineage.reached:
        document.add_step(step)
        for feeder in step.fed_by:
            if feeder in reached:
                document.inform(step, feeder)
    for finding in lineage.origins:
        if finding.via and finding.through:
            document.inform(finding.via.step, finding.step)
    for finding in lineage.impact:
        if finding.via and finding.through:
            document.inform(finding.step, finding.via.step)
    return {"prefix": {"touba": "urn:touba:"}, **document.records}


def _name(kind: str, *parts: str) -> str:
    """A qualified name, which cannot hold most of what a run id or a ref may."""
    return f"touba:{kind}-{sha256(ascii(parts).encode()).hexdigest()[:24]}"


def _activity(step: Step) -> str:
    return _name("step", *_place(step))


def _place(step: Step) -> tuple[str, ...]:
    run = step.run
    return (run.run_id, step.call_id, *([str(run.number)] if run.number else []))


def _parts(stored: Stored) -> list[str]:
    return list(stored.to_json().values())


def _type(name: str) -> dict[str, str]:
    return {"$": name, "type": "xsd:QName"}


class _Document:
    def __init__(self) -> None:
        self.records: dict[str, dict[str, Any]] = defaultdict(dict)

    def add_step(self, step: Step) -> None:
        activity = _activity(step)
        attributes = {
            "prov:type": _type(f"touba:{_TYPES[step.kind]}"),
            "prov:label": step.ref or step.kind,
            "prov:startTime": iso_time(step.at),
            "touba:run_id": step.run.run_id,
            "touba:principal": pairs(step.run.principal),
            "touba:call_id": step.call_id,
            "touba:source": step.source,
            "touba:status": step.kind != "join" and step.status,
            "touba:reported_source": sorted(
                {it["source_ref"] for it in step.reported_sources if "source_ref" in it}
            ),
        }
        self.records["activity"][activity] = {key: it for key, it in attributes.items() if it}
        if step.agent_ref:
            self._associate(activity, step.agent_ref, "SoftwareAgent", "agent")
        for person in step.people if step.kind != "join" else ():
            role = "respondent" if step.kind == "question" else "approver"
            self._associate(activity, person, "Person", role)
        for stored in step.reads:
            self._relate("used", activity=activity, entity=self._text(stored))
        for stored in step.writes:
            self._add_write(step, stored)

    def inform(self, informed: Step, informant: Step) -> None:
        self._relate("wasInformedBy", informed=_activity(informed), informant=_activity(informant))

    def _add_write(self, step: Step, stored: Stored) -> None:
        # Each write has an entity of its own. If they shared the text's, every read of it would
        # seem to come from every write, even a later one.
        written = _name("write", *_place(step), *_parts(stored))
        attributes = {"prov:type": _type("touba:Write"), "touba:uncertain": step.uncertain}
        self.records["entity"][written] = attributes
        self._relate("wasGeneratedBy", entity=written, activity=_activity(step))
        self._relate("specializationOf", specificEntity=written, generalEntity=self._text(stored))

    def _text(self, stored: Stored) -> str:
        name = _name("text", *_parts(stored))
        self.records["entity"][name] = {
            "prov:type": _type("touba:Text"),
            **{f"touba:{key}": value for key, value in stored.to_json().items()},
        }
        return name

    def _associate(self, activity: str, label: str, kind: str, role: str) -> None:
        agent = _name("agent", kind, label)
        self.records["agent"][agent] = {"prov:type": _type(f"prov:{kind}"), "prov:label": label}
        self._relate("wasAssociatedWith", activity=activity, agent=agent, role=role)

    def _relate(self, relation: str, **ends: str) -> None:
        attributes = {f"prov:{key}": value for key, value in ends.items()}
        self.records[relation][_name(relation, *ends.values()).replace("touba:", "_:")] = attributes
