"""Asking an MCP server for its tools, and adding them to a project."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve

from touba.diagnostics import ToubaError
from touba.dispatch.ports import HandlerFault
from touba.documents.files import write_atomically
from touba.documents.json_text import Document, path_text
from touba.documents.leaks import holds_any, looks_secret
from touba.documents.shapes import Shapes
from touba.handlers.launching import Launcher
from touba.handlers.mcp import McpServers
from touba.host.files import MANIFEST_NAME, RESOURCES_NAME, HostPaths, load_host
from touba.host.handler_specs import McpSpec
from touba.scaffold import json_edits
from touba.scaffold.mcp_draft import Draft, Listing, Wiring, draft
from touba.scaffold.mcp_types import lower_name

LISTING_SECONDS = 120

_OPTION_FORMS = {
    "--module": (r"[a-z_]\w*(?:\.[a-z_]\w*)*", "lower-case names joined by dots, like `team.wiki`"),
    "--memory": (r"[A-Z]\w*", "a name that starts with a capital, like `Graph`"),
    "--secret": (r"[A-Z][A-Z0-9_]*", "only the name of a variable, like `API_KEY`"),
    "--env": (r"(?s)[^=]+=.*", "NAME=VALUE"),
}


class Imported(NamedTuple):
    tool_refs: list[str]
    files: list[Path]
    reports: list[str]


def import_server(
    command: Sequence[str],
    folder: Path,
    *,
    module: str | None = None,
    memory: str | None = None,
    env: Sequence[str] = (),
    secrets: Sequence[str] = (),
) -> Imported:
    """Write the server's module into `folder`, and add its bindings to the host files there."""
    _check_options({"--module": [module], "--memory": [memory], "--secret": secrets, "--env": env})
    values = {handle: _secret_value(handle) for handle in secrets}
    handler = _handler(command, folder, env)
    if holds_any(handler, list(values.values())):
        raise _failed("the command or `--env` holds a secret's value", "Use only `--secret`.")
    server_name, listings = asyncio.run(_list_tools(_spec_of(handler), values))
    module = module or lower_name(server_name or "mcp_tools")
    found = draft(listings, Wiring(module, handler, memory, tuple(values)))
    if not found.bindings:
        raise _failed("the server has no tool that Touba can express", "\n".join(found.reports))
    if any(map(looks_secret, command)):
        found.reports.append("the command seems to hold a credential, and is now in the manifest")
    source = folder.joinpath(*module.split(".")).with_suffix(".tb")
    files = _files(source, found, folder)
    for path, text in files.items():
        write_atomically(path, [text.encode()])
    return Imported(list(found.bindings), list(files), found.reports)


def _failed(message: str, help: str | None = None) -> ToubaError:
    return ToubaError("McpImportFailed", message, help=help)


def _check_options(given: Mapping[str, Sequence[str | None]]) -> None:
    for option, (form, expected) in _OPTION_FORMS.items():
        if any(it is not None and not re.fullmatch(form, it, re.ASCII) for it in given[option]):
            raise _failed(f"`{option}` takes {expected}")


def _secret_value(handle: str) -> str:
    if value := os.environ.get(handle):
        return value
    raise _failed(f"the environment variable {handle} is not set", "Set it for this command.")


def _handler(command: Sequence[str], folder: Path, env: Sequence[str]) -> dict[str, Any]:
    handler: dict[str, Any] = {"kind": "mcp", "command": command[0], "args": list(command[1:])}
    if (cwd := os.path.relpath(Path.cwd(), folder.resolve())) != ".":
        handler["cwd"] = cwd
    if env:
        handler["env"] = dict(it.split("=", 1) for it in env)
    return handler


def _spec_of(handler: dict[str, Any]) -> McpSpec:
    fields = {key: value for key, value in handler.items() if key != "kind"}
    spec, faults = Shapes().decode(McpSpec, {**fields, "tool": "any"})
    if spec is None:
        message = f"{path_text(faults[0].path).removeprefix('$.')}: {faults[0].message}"
        raise _failed(message, "`--env` is for plain settings, and `--secret NAME` for secrets.")
    return evolve(spec, cwd=None)


async def _list_tools(spec: McpSpec, secrets: Mapping[str, str]) -> tuple[str, list[Listing]]:
    launcher = Launcher(Path.cwd())
    servers = McpServers(launcher)
    try:
        server = await servers.serving(spec, secrets)
        await asyncio.wait_for(server.connected(), LISTING_SECONDS)
    except HandlerFault as fault:
        raise _failed(fault.message.replace("the handler", "the server"), fault.help) from None
    except TimeoutError:
        help = "The command must serve MCP on its stdin and stdout."
        raise _failed(f"the server listed no tools in {LISTING_SECONDS} seconds", help) from None
    finally:
        await servers.close()
        await launcher.close()
    return server.name, [
        Listing(
            tool.name,
            tool.description or "",
            tool.input_schema,
            tool.output_schema,
            bool(tool.annotations and tool.annotations.read_only_hint),
        )
        for tool in server.tools.values()
    ]


def _files(source: Path, found: Draft, folder: Path) -> dict[Path, str]:
    """The text of every file to write, worked out first so that a refusal writes none."""
    if os.path.lexists(source):
        raise _failed(f"{source} already exists", "Choose another `--module`, or move it away.")
    paths = HostPaths.find(folder) if folder.exists() else HostPaths()
    host = load_host(evolve(paths, secrets=None))
    blank = {"manifest_version": "touba-manifest-v1"}
    files = {
        source: found.source,
        folder / MANIFEST_NAME: _adding(host.manifest_document, blank, "bindings", found.bindings),
    }
    if found.resources:
        blank = {"resource_bindings_schema_version": "touba-resource-bindings-v1"}
        text = _adding(host.resources_document, blank, "resources", found.resources)
        files[folder / RESOURCES_NAME] = text
    return files


def _adding(
    document: Document | None, blank: dict[str, str], key: str, entries: dict[str, Any]
) -> str:
    value: dict[str, Any] = document.value if document else blank
    kept = value.get(key, {})
    for ref in entries:
        if document and ref in kept:
            help = "Choose another `--module`, or remove that module's entries."
            raise _failed(f"{document.name} already binds {ref}", help)
    grown = {**value, key: kept | entries}
    return json_edits.extended(document.text, grown) if document else json_edits.fresh(grown)
