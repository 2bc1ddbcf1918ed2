"""Whether the names in a host's files are those of a program."""

from collections.abc import Iterator
from itertools import islice

from touba.air.definitions import Memory, Program, Tool
from touba.air.refs import Ref, kind_of
from touba.diagnostics import Diagnostic, did_you_mean
from touba.documents.json_text import JsonPath
from touba.documents.shapes import MAX_FAULTS, Fault
from touba.host.content import BadContentPath, content_path
from touba.host.files import INVALID_MANIFEST, HostFiles, diagnose
from touba.host.manifest import Manifest
from touba.host.resources import Resources

# Each gets a search for its nearest match among all the program's names.
_MOST_UNKNOWN = 20


def mismatches(program: Program, host: HostFiles) -> list[Diagnostic]:
    found = []
    if host.resources and host.resources_document:
        unknown = (ref for ref in host.resources.resources if ref not in program.definitions)
        for ref in islice(unknown, _MOST_UNKNOWN):
            fault = _unknown(ref, ("resources", ref), program)
            found.append(diagnose(host.resources_document, "ResourceBindingUnknownResource", fault))
        for fault in islice(_partitioned_paths(host.resources, program), MAX_FAULTS):
            found.append(diagnose(host.resources_document, "ResourceBindingsSchemaMismatch", fault))
    if host.manifest and host.manifest_document:
        for fault in islice(_bad_content_paths(host.manifest, program), MAX_FAULTS):
            found.append(diagnose(host.manifest_document, INVALID_MANIFEST, fault))
        # Only a warning: one manifest may serve several programs, and a grant that names
        # nothing permits nothing.
        strays = (it for it in _manifest_refs(host.manifest) if it[0] not in program.definitions)
        for ref, path in islice(strays, _MOST_UNKNOWN):
            fault = _unknown(ref, path, program)._replace(tolerated=True)
            found.append(diagnose(host.manifest_document, "ManifestReferenceUnknown", fault))
    return found


def _unknown(ref: Ref, path: JsonPath, program: Program) -> Fault:
    kind = kind_of(ref)
    known = (it for it in program.definitions if kind_of(it) == kind)
    way_out = "Remove it, declare it in the program, or give this program its own host folder."
    help = did_you_mean(ref, known) or way_out
    return Fault(path, f"the program has no such {kind}", help)


def _partitioned_paths(resources: Resources, program: Program) -> Iterator[Fault]:
    for ref, resource in resources.resources.items():
        memory = program.definitions.get(ref)
        if resource.paths and isinstance(memory, Memory) and memory.per:
            message = (
                f"a memory `per {memory.per}` has no paths: a handler would see every partition"
            )
            yield Fault(("resources", ref, "paths"), message, "Remove them, or use the store.")


def _manifest_refs(manifest: Manifest) -> Iterator[tuple[Ref, JsonPath]]:
    for ref, binding in manifest.bindings.items():
        yield ref, ("bindings", ref)
        for index, grant in enumerate(binding.memories):
            yield grant.ref, ("bindings", ref, "memories", index, "ref")
    yield from ((ref, ("agent_secret_scopes", ref)) for ref in manifest.agent_secret_scopes)
    yield from ((ref, ("triggers", ref)) for ref in manifest.triggers)


def _bad_content_paths(manifest: Manifest, program: Program) -> Iterator[Fault]:
    for ref, binding in manifest.bindings.items():
        tool = program.definitions.get(ref)
        for index, grant in enumerate(binding.memories):
            if isinstance(tool, Tool) and grant.content:
                try:
                    content_path(grant.content, tool, program)
                except BadContentPath as bad:
                    yield Fault(("bindings", ref, "memories", index, "content"), *bad.args)
