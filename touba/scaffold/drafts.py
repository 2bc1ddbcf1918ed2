"""A host file with entries added to it, and a record of each."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from touba.air.refs import Ref, name_of
from touba.documents.files import MIB
from touba.documents.json_text import Document
from touba.scaffold.json_edits import extended, fresh
from touba.scaffold.needs import Grants

Action = Literal["added", "widened", "withheld", "surplus", "kept"]

BLANK_MANIFEST = {"manifest_version": "touba-manifest-v1"}
BLANK_RESOURCES = {"resource_bindings_schema_version": "touba-resource-bindings-v1"}
NEW_BINDING_LIMITS = {"timeout_ms": 30_000, "max_payload_bytes": MIB}


class Change(NamedTuple):
    action: Action
    file: Path
    subject: str
    detail: str


class Draft:
    def __init__(
        self, path: Path, document: Document | None, blank: dict[str, Any], *, widen: bool
    ) -> None:
        self.path = path
        self.changes: list[Change] = []
        self._document = document
        self._value = json.loads(document.text) if document else blank
        self._widen = widen

    def entry(self, section: str, ref: Ref) -> Any:
        return self._value.get(section, {}).get(ref)

    def add(self, section: str, ref: Ref, entry: Any, summary: str) -> None:
        self._value.setdefault(section, {})[ref] = entry
        self.changes.append(Change("added", self.path, ref, summary))

    def require(self, ref: Ref, holder: dict[str, Any], key: str, needed: list[Any]) -> None:
        """The one place where an existing entry can gain a grant."""
        held, wanted = _by_identity(holder.get(key, ())), _by_identity(needed)
        place = f' in "{key}"'
        if missing := [item for identity, item in wanted.items() if identity not in held]:
            if self._widen:
                holder.setdefault(key, []).extend(missing)
            action: Action = "widened" if self._widen else "withheld"
            self.changes.append(Change(action, self.path, ref, _listed(missing) + place))
        if surplus := [item for identity, item in held.items() if identity not in wanted]:
            self.changes.append(Change("surplus", self.path, ref, _listed(surplus) + place))

    def text(self) -> str | None:
        """None if the file is to stay as it is."""
        if self._document is None:
            return fresh(self._value)
        same = self._value == self._document.value
        return None if same else extended(self._document.text, self._value)


def summary(grants: Grants) -> str:
    words = [
        *grants.get("grants", ()),
        *(f"{name_of(it['ref'])} {it['access']}" for it in grants.get("memories", ())),
        *(f"secret {handle}" for handle in grants.get("secrets", ())),
    ]
    return ", ".join(words) or "no grants"


def _by_identity(items: Iterable[Any]) -> dict[Any, Any]:
    # An entry of "memories" is the same grant with or without its "content".
    return {it if isinstance(it, str) else (it["ref"], it["access"]): it for it in items}


def _listed(items: list[Any]) -> str:
    return ", ".join(json.dumps(it, ensure_ascii=False) for it in items)
