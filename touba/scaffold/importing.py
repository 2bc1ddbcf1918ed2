"""Adding imported tools to a project: their module, and a draft binding for each."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from touba.air.refs import Ref
from touba.diagnostics import ToubaError, printable
from touba.documents.files import write_atomically
from touba.documents.json_text import Document
from touba.host.files import MANIFEST_NAME, RESOURCES_NAME, HostPaths, load_host
from touba.scaffold import json_edits
from touba.scaffold.declarations import ImportedTool, Module
from touba.scaffold.drafts import BLANK_MANIFEST, BLANK_RESOURCES, NEW_BINDING_LIMITS

_OPTION_FORMS = {
    "--module": (r"[a-z_]\w*(?:\.[a-z_]\w*)*", "lower-case names joined by dots, like `team.wiki`"),
    "--memory": (r"[A-Z]\w*", "a name that starts with a capital, like `Graph`"),
    "--secret": (r"[A-Z][A-Z0-9_]*", "only the name of a variable, like `API_KEY`"),
    "--bearer": (r"[A-Z][A-Z0-9_]*", "only the name of a variable, like `API_TOKEN`"),
    "--env": (r"(?s)[^=]+=.*", "NAME=VALUE"),
}


class Draft(NamedTuple):
    module: str
    source: str
    bindings: dict[Ref, Any]
    resources: dict[Ref, Any]
    reports: list[str]
    """What the user should know about what was left out or changed."""


class Imported(NamedTuple):
    tool_refs: list[str]
    files: list[Path]
    reports: list[str]


def check_options(given: Mapping[str, Sequence[str | None]], code: str) -> None:
    for option, values in given.items():
        form, expected = _OPTION_FORMS[option]
        if any(it is not None and not re.fullmatch(form, it, re.ASCII) for it in values):
            raise ToubaError(code, f"`{option}` takes {expected}")


def draft_of(
    module: Module, tools: Sequence[ImportedTool], header: str, reports: Sequence[str]
) -> Draft:
    memory_ref = f"memory:{module.name}/{module.memory}"
    bindings = {f"tool:{module.name}/{it.name}": _binding(it, module, memory_ref) for it in tools}
    resources = {}
    if module.memory and tools:
        grants = sorted({f"memory.{it.access}" for it in tools})
        provider = tools[0].handler["kind"]
        resources[memory_ref] = {"kind": "memory_backend", "provider": provider, "grants": grants}
    source = module.source(header, tools)
    return Draft(module.name, source, bindings, resources, [printable(it) for it in reports])


def _binding(tool: ImportedTool, module: Module, memory_ref: Ref) -> dict[str, Any]:
    binding: dict[str, Any] = {"handler": tool.handler, "grants": module.capabilities(tool)}
    if module.memory:
        binding["memories"] = [{"ref": memory_ref, "access": tool.access}]
    if module.secrets:
        binding["secrets"] = list(module.secrets)
    return {**binding, "effect_contract": None, **NEW_BINDING_LIMITS}


def add_to_project(draft: Draft, folder: Path, code: str) -> Imported:
    """Every file's text is worked out first, so that a refusal, raised as `code`, writes none."""
    source = folder.joinpath(*draft.module.split(".")).with_suffix(".tb")
    if os.path.lexists(source):
        help = "Choose another `--module`, or move it away."
        raise ToubaError(code, f"{source} already exists", help=help)
    paths = HostPaths.find(folder) if folder.exists() else HostPaths()
    host = load_host(evolve(paths, secrets=None))
    manifest = _adding(host.manifest_document, BLANK_MANIFEST, "bindings", draft.bindings, code)
    files = {source: draft.source, folder / MANIFEST_NAME: manifest}
    if draft.resources:
        resources = _adding(
            host.resources_document, BLANK_RESOURCES, "resources", draft.resources, code
        )
        files[folder / RESOURCES_NAME] = resources
    for path, text in files.items():
        write_atomically(path, [text.encode()])
    return Imported(list(draft.bindings), list(files), draft.reports)


def _adding(
    document: Document | None, blank: dict[str, str], key: str, entries: dict[str, Any], code: str
) -> str:
    value: dict[str, Any] = document.value if document else blank
    kept = value.get(key, {})
    for ref in entries:
        if document and ref in kept:
            help = "Choose another `--module`, or remove that module's entries."
            raise ToubaError(code, f"{document.name} already binds {ref}", help=help)
    grown = {**value, key: kept | entries}
    return json_edits.extended(document.text, grown) if document else json_edits.fresh(grown)
