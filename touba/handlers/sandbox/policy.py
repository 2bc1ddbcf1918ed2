"""What a tool's binding allows its sandboxed handler, and what no binding can."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from touba.air.definitions import Tool
from touba.handlers.sandbox.bubblewrap import refusal
from touba.handlers.sandbox.confinement import Confinement, Listed
from touba.handlers.sandbox.mounts import Mode
from touba.host.files import PEOPLE_NAME, SECRETS_NAME, HostFiles
from touba.host.handler_specs import OWN_PYTHON, CommandSpec, WorkerSpec
from touba.host.manifest import Binding

_GRANT_OF = {
    "read_paths": "filesystem_read",
    "write_paths": "filesystem_write",
    "local_sockets": "network_local",
}
_MODE_OF: dict[str, Mode] = {
    "code_paths": "read",
    "read_paths": "read",
    "write_paths": "write",
    "local_sockets": "read",
}


def confinement_of(
    tool: Tool, binding: Binding, host: HostFiles, folder: Path, private: Sequence[Path]
) -> Confinement | None:
    """None if Touba starts no child for it, which the guard refuses. Raises HandlerFault.

    `folder` is the manifest's.
    """
    spec, sandbox = binding.handler, binding.sandbox
    function = spec.function if isinstance(spec, WorkerSpec) else None
    if not isinstance(spec, CommandSpec) or not (spec.command or function):
        return None
    for key, grant in _GRANT_OF.items():
        if getattr(sandbox, key) and grant not in binding.grants:
            help = f'Add "{grant}" to the binding\'s `grants`, or empty `{key}`.'
            raise refusal("HandlerSandboxGrantMissing", f"`{key}` needs the grant `{grant}`", help)
    cwd = folder / (spec.cwd or ".")
    listed = (
        Listed(cwd / path, mode, key)
        for key, mode in _MODE_OF.items()
        for path in getattr(sandbox, key)
    )
    return Confinement(
        executable=_executable(spec.command or "python"),
        arguments=spec.args,
        cwd=cwd,
        function=function,
        listed=frozenset(listed),
        memories=frozenset(_memories(tool, host)),
        private=frozenset(it.absolute() for it in (*private, *_private_files(host, folder))),
        host_files=frozenset(
            it.absolute() for it in (host.paths.manifest, host.paths.resources) if it
        ),
        writable_by_any=frozenset(_writable_by_any(host, folder)),
        folder=folder,
        network="network" in binding.grants,
        processes="process" in binding.grants,
    )


def _executable(command: str) -> Path:
    found = shutil.which(command) if command == "node" else command
    found = sys.executable if command in OWN_PYTHON else found
    if found is None or not (command == "node" or os.path.isabs(found)):
        problem = "`node` is not on PATH" if found is None else "its `command` is not absolute"
        help = "In a sandbox, `command` is an absolute path, `python` or `node`."
        raise refusal("HandlerSandboxPathInvalid", problem, help)
    return Path(found).absolute()


def _memory_paths(host: HostFiles) -> Iterator[tuple[str, Path]]:
    folder = (host.paths.resources or Path("")).absolute().parent
    for ref, resource in host.resources.resources.items() if host.resources else ():
        yield from ((ref, folder / path) for path in resource.paths)


def _memories(tool: Tool, host: HostFiles) -> Iterator[Listed]:
    for ref, path in _memory_paths(host):
        accesses = {it.access for it in tool.memory_accesses if it.ref == ref}
        mode: Mode = "hidden" if not accesses else "read" if accesses == {"read"} else "write"
        yield Listed(path, mode, "paths")


def _private_files(host: HostFiles, folder: Path) -> Iterator[Path]:
    paths = host.paths
    for parent in {folder, *(it.parent for it in (paths.resources, paths.secrets) if it)}:
        yield from (parent / PEOPLE_NAME, parent / SECRETS_NAME)
    yield from [paths.secrets] if paths.secrets else []
    yield from host.vault.files
    yield from filter(
        None, map(host.store_file, host.resources.resources if host.resources else ())
    )


def _writable_by_any(host: HostFiles, folder: Path) -> Iterator[Path]:
    yield from (path for _, path in _memory_paths(host))
    for binding in host.manifest.bindings.values() if host.manifest else ():
        if isinstance(spec := binding.handler, CommandSpec):
            yield from (folder / (spec.cwd or ".") / it for it in binding.sandbox.write_paths)
