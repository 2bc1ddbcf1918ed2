"""Reading a host's files, and refusing those that are malformed or hold a secret."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from attrs import field, frozen

from touba.air.refs import Ref
from touba.diagnostics import Diagnostic, Severity, ToubaError
from touba.documents.files import MIB
from touba.documents.json_text import Document, JsonPath, read_document
from touba.documents.shapes import MAX_FAULTS, Fault, Shapes
from touba.host import resource_checks, secrets
from touba.host.manifest import Binding, Manifest
from touba.host.resources import SQLITE_STORE, Resource, Resources
from touba.host.secrets import SecretsFile, Vault

T = TypeVar("T")

MANIFEST_NAME = "touba.manifest.json"
RESOURCES_NAME = "touba.resources.json"
SECRETS_NAME = "touba.secrets.json"
PEOPLE_NAME = "touba.people.json"
INVALID_MANIFEST = "InvalidToolBindingManifest"
MAX_FILE_BYTES = 16 * MIB

_shapes = Shapes()


@frozen
class HostPaths:
    manifest: Path | None = None
    resources: Path | None = None
    secrets: Path | None = None

    @classmethod
    def find(
        cls,
        folder: Path | None,
        manifest: Path | None = None,
        resources: Path | None = None,
        secrets: Path | None = None,
    ) -> "HostPaths":
        """The files that were named, and otherwise those that are present in `folder`."""
        if folder is None:
            return cls(manifest, resources, secrets)
        if not os.path.isdir(folder):
            help = f"Name the folder that holds {MANIFEST_NAME}."
            raise ToubaError("HostFolderNotFound", f"{folder} is not a folder", help=help)

        def present(name: str) -> Path | None:
            return folder / name if os.path.lexists(folder / name) else None

        return cls(
            manifest or present(MANIFEST_NAME),
            resources or present(RESOURCES_NAME),
            secrets or present(SECRETS_NAME),
        )


@frozen
class HostFiles:
    paths: HostPaths
    manifest: Manifest | None
    resources: Resources | None
    vault: Vault
    manifest_document: Document | None
    resources_document: Document | None
    warnings: tuple[Diagnostic, ...]
    secrets_file: SecretsFile | None = None
    has_approvals: bool = field(init=False)

    @has_approvals.default
    def _any_binding_asks(self) -> bool:
        bindings = self.manifest.bindings.values() if self.manifest else ()
        return any(it.approval_policy for it in bindings)

    def binding(self, tool: Ref) -> Binding | None:
        return self.manifest.bindings.get(tool) if self.manifest else None

    def resource(self, ref: Ref) -> Resource | None:
        return self.resources.resources.get(ref) if self.resources else None

    def store_file(self, memory: Ref) -> Path | None:
        """The bundled store's SQLite file, if the memory's resource names one."""
        resource = self.resource(memory)
        if resource is None or resource.provider != SQLITE_STORE or self.paths.resources is None:
            return None
        written = (resource.config or {}).get("path")
        if type(written) is not str or not written.strip() or "\0" in written:
            return None
        return self.paths.resources.absolute().parent / written


def load_host(paths: HostPaths) -> HostFiles:
    def read(path: Path | None, code: str) -> Document | None:
        return read_document(path, code=code, max_bytes=MAX_FILE_BYTES) if path else None

    return assemble_host(
        resources_document=read(paths.resources, "ResourceBindingsReadFailed"),
        manifest_document=read(paths.manifest, INVALID_MANIFEST),
        secrets_document=read(paths.secrets, secrets.INVALID),
    )


def assemble_host(
    *,
    manifest_document: Document | None = None,
    resources_document: Document | None = None,
    secrets_document: Document | None = None,
) -> HostFiles:
    """Every fault of every file is raised at once, under the code of the first."""
    found: list[Diagnostic] = []
    resources = _read_resources(resources_document, found) if resources_document else None
    manifest = _read_manifest(manifest_document, found) if manifest_document else None
    sources = None
    if secrets_document:
        sources = _decode(SecretsFile, secrets_document, secrets.INVALID, found)
    vault = Vault.from_environment(_handles(manifest, resources))
    if secrets_document and sources:
        try:
            vault = Vault.from_file(sources, Path(secrets_document.name).parent)
        except ToubaError as error:
            unreadable = secrets_document.diagnostic(error.code, (), error.message, error.help)
            found += error.diagnostics or [unreadable]
    if resources_document:
        forbidden = resource_checks.forbidden_content(resources_document.value, vault.values)
        found[:0] = (
            diagnose(resources_document, "ResourceBindingPayloadForbidden", fault, vault.values)
            for fault in forbidden
        )
    raise_errors(found)
    documents = (manifest_document, resources_document, secrets_document)
    paths = HostPaths(*(Path(it.name) if it else None for it in documents))
    return HostFiles(
        paths,
        manifest,
        resources,
        vault,
        manifest_document,
        resources_document,
        tuple(found),
        sources,
    )


def raise_errors(found: list[Diagnostic]) -> None:
    for first in found:
        if first.severity == "error":
            raise ToubaError(first.code, f"{first.file} cannot be used", diagnostics=found)


def diagnose(
    document: Document, code: str, fault: Fault, secret_values: Iterable[str] = ()
) -> Diagnostic:
    def hidden(step: str | int) -> bool:
        return isinstance(step, str) and any(value in step for value in secret_values)

    path = tuple("…" if hidden(step) else step for step in fault.path)
    severity: Severity = "warning" if fault.tolerated else "error"
    return document.diagnostic(code, path, fault.message, fault.help, severity)


def _decode(shape: type[T], document: Document, code: str, found: list[Diagnostic]) -> T | None:
    decoded, faults = _shapes.decode(shape, document.value)
    found += (diagnose(document, code, fault) for fault in faults)
    return decoded


def _read_manifest(document: Document, found: list[Diagnostic]) -> Manifest | None:
    manifest = _decode(Manifest, document, INVALID_MANIFEST, found)
    for fault in islice(_configuration_faults(manifest), MAX_FAULTS) if manifest else ():
        found.append(diagnose(document, "HandlerConfigurationInvalid", fault))
    return manifest


def _configuration_faults(manifest: Manifest) -> Iterator[Fault]:
    for ref, binding in manifest.bindings.items():
        for fault in binding.configuration.faults() if binding.configuration else ():
            yield fault._replace(path=("bindings", ref, "configuration", *fault.path))


def _read_resources(document: Document, found: list[Diagnostic]) -> Resources | None:
    resources, faults = _shapes.decode(Resources, document.value)
    for fault in faults:
        found.append(diagnose(document, _resource_code(fault.path), fault))
    if resources:
        inconsistencies = islice(resource_checks.inconsistencies(resources), MAX_FAULTS)
        found += (diagnose(document, *it) for it in inconsistencies)
    return resources


def _resource_code(path: JsonPath) -> str:
    is_kind = len(path) == 3 and path[2] == "kind"
    return "ResourceBindingUnsupportedKind" if is_kind else "ResourceBindingsSchemaMismatch"


def _handles(manifest: Manifest | None, resources: Resources | None) -> Iterator[str]:
    holders: list[Any] = [*manifest.bindings.values()] if manifest else []
    holders += resources.resources.values() if resources else ()
    return (handle for holder in holders for handle in holder.secrets)
