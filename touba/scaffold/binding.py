"""`touba bind`: bringing a host's files up to what a program needs, by additions alone."""

import os
from pathlib import Path
from typing import NamedTuple

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref
from touba.documents.files import write_atomically
from touba.documents.json_text import read_document
from touba.host import secrets
from touba.host.files import MANIFEST_NAME, RESOURCES_NAME, HostFiles, HostPaths, load_host
from touba.host.resources import SQLITE_STORE
from touba.host.triggers import source_kind, triggers_of
from touba.scaffold.drafts import (
    BLANK_MANIFEST,
    BLANK_RESOURCES,
    NEW_BINDING_LIMITS,
    Change,
    Draft,
    summary,
)
from touba.scaffold.needs import Needs, needs_of
from touba.scaffold.skeletons import Skeletons, skeletons_for
from touba.scaffold.store_choices import Operations, StoreChoices, store_choices

_STORE_FILE = "memory.db"
_OUTWARD = {"external_api", "filesystem_write", "network", "network_local", "process"}


class Bound(NamedTuple):
    changes: list[Change]
    written: list[Path]
    unreached: list[Ref]
    """Tools that nothing calls, and that have no binding."""
    may_have_effects: list[Ref]
    """Newly bound tools for which `"effect_contract": {"kind": "none"}` is a doubtful guess."""
    store_offers: Operations
    """Newly bound tools that got a skeleton, though the bundled store could serve them."""


def bind(program: Program, folder: Path, *, widen: bool = False, store: bool = False) -> Bound:
    """Every file is read and worked out first, so that a fault in one leaves all untouched."""
    host = load_host(HostPaths.find(folder) if os.path.lexists(folder) else HostPaths())
    needs = needs_of(program, host)
    skeletons = skeletons_for(needs.tools, program, host, folder)
    choices = store_choices(needs.tools, program, host, written=_own(skeletons), asked=store)
    if choices.chosen:
        needs = needs_of(program, host, stored=choices.chosen)
        unserved = [it for it in needs.tools if it.ref not in choices.chosen]
        skeletons = skeletons_for(unserved, program, host, folder)
    manifest = _manifest(needs, _handlers(skeletons, choices), host, folder, widen)
    drafts = [
        _with_triggers(manifest, program),
        _resources(needs, choices, host, folder, widen),
        *([_secret_sources(needs, host.paths.secrets)] if host.paths.secrets else []),
    ]
    # The manifest goes last: if a write fails, no binding names what is not there yet.
    texts = {skeletons.path: skeletons.text} | {it.path: it.text() for it in reversed(drafts)}
    written = {path: text for path, text in texts.items() if text is not None}
    for path, text in written.items():
        write_atomically(path, [text.encode()])
    tools = (ref for ref, it in program.definitions.items() if isinstance(it, Tool))
    return Bound(
        [*(change for draft in drafts for change in draft.changes), *skeletons.changes],
        list(written),
        [ref for ref in tools if ref not in needs.bindings and not host.binding(ref)],
        [ref for ref in skeletons.functions if _OUTWARD & {*needs.bindings[ref]["grants"]}],
        choices.offered,
    )


def _own(skeletons: Skeletons) -> set[Ref]:
    """The new tools whose function the user has already written."""
    kept = {it.subject for it in skeletons.changes if it.action == "kept"}
    return {ref for ref, it in skeletons.functions.items() if f"{it.partition(':')[2]}()" in kept}


def _handlers(skeletons: Skeletons, choices: StoreChoices) -> dict[Ref, dict[str, str]]:
    return {
        **{ref: {"kind": "python", "function": it} for ref, it in skeletons.functions.items()},
        **{ref: {"kind": "store", "operation": it} for ref, it in choices.chosen.items()},
    }


def _manifest(
    needs: Needs, handlers: dict[Ref, dict[str, str]], host: HostFiles, folder: Path, widen: bool
) -> Draft:
    blank = {**BLANK_MANIFEST, "bindings": {}}
    draft = Draft(folder / MANIFEST_NAME, host.manifest_document, blank, widen=widen)
    for ref, grants in needs.bindings.items():
        if existing := draft.entry("bindings", ref):
            for key, needed in grants.items():
                draft.require(ref, existing, key, needed)
            continue
        binding = {
            "handler": handlers[ref],
            **{key: needed for key, needed in grants.items() if needed or key == "grants"},
            "effect_contract": {"kind": "none"},
            **NEW_BINDING_LIMITS,
        }
        operation = handlers[ref].get("operation")
        served = f", by the store's {operation}" if operation else ""
        draft.add("bindings", ref, binding, summary(grants) + served)
    for ref, handles in needs.agent_secrets.items():
        if (scope := draft.entry("agent_secret_scopes", ref)) is None:
            draft.add("agent_secret_scopes", ref, handles, summary({"secrets": handles}))
        else:
            draft.require(ref, {"agent_secret_scopes": scope}, "agent_secret_scopes", handles)
    return draft


def _with_triggers(manifest: Draft, program: Program) -> Draft:
    """Each starts disabled, since it lets whoever reaches the server start runs."""
    for trigger in (it for it in triggers_of(program) if not manifest.entry("triggers", it.ref)):
        entry = {"enabled": False, "source": {"kind": source_kind(trigger)}}
        if paths := {it.name: ".".join(["$", *it.path]) for it in trigger.payload_arguments}:
            entry["payload"] = {"map": paths}
        manifest.add("triggers", trigger.ref, entry, 'off until you set "enabled" to true')
    return manifest


def _resources(
    needs: Needs, choices: StoreChoices, host: HostFiles, folder: Path, widen: bool
) -> Draft:
    blank = {**BLANK_RESOURCES, "resources": {}}
    draft = Draft(folder / RESOURCES_NAME, host.resources_document, blank, widen=widen)
    for ref, grants in needs.resources.items():
        if existing := draft.entry("resources", ref):
            draft.require(ref, existing, "grants", grants["grants"])
        elif ref in choices.new_memories:
            backend = {"provider": SQLITE_STORE, "config": {"path": _STORE_FILE}}
            resource = {"kind": "memory_backend", **backend, **grants}
            draft.add("resources", ref, resource, f"{summary(grants)}, in {_STORE_FILE}")
        else:
            resource = {"kind": "memory_backend", "provider": "host", "config": {}, **grants}
            draft.add("resources", ref, resource, summary(grants))
    return draft


def _secret_sources(needs: Needs, path: Path) -> Draft:
    """A handle that the file lacks gets the source that it would have with no file at all."""
    draft = Draft(path, read_document(path, code=secrets.INVALID), {}, widen=False)
    for handle in (handle for it in needs.bindings.values() for handle in it["secrets"]):
        if not draft.entry("secrets", handle):
            draft.add("secrets", handle, {"source": "env", "name": handle}, "from the environment")
    return draft
