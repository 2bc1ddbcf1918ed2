"""Asking an MCP server for its tools, and adding them to a project."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from touba.diagnostics import ToubaError
from touba.dispatch.ports import HandlerFault
from touba.documents.json_text import path_text
from touba.documents.leaks import holds_any, looks_secret
from touba.documents.shapes import Shapes
from touba.handlers.launching import Launcher
from touba.handlers.mcp import McpServers
from touba.host.handler_specs import CheckedMcpSpec, McpSpec
from touba.scaffold.declarations import Module, lower_name
from touba.scaffold.importing import Imported, add_to_project, check_options
from touba.scaffold.mcp_draft import Listing, draft

LISTING_SECONDS = 120
_FAILED = "McpImportFailed"


def import_server(
    command: Sequence[str],
    folder: Path,
    *,
    module: str | None = None,
    memory: str | None = None,
    env: Sequence[str] = (),
    secrets: Sequence[str] = (),
    url: str | None = None,
    bearer: str | None = None,
) -> Imported:
    """Write the server's module into `folder`, and add its bindings to the host files there."""
    given = {"--module": [module], "--memory": [memory], "--bearer": [bearer]}
    check_options({**given, "--secret": secrets, "--env": env}, _FAILED)
    if bool(command) == (url is not None):
        help = "Write `-- COMMAND...` last to start a server, or `--url URL` to reach one."
        raise _failed("name the server in exactly one way", help)
    if bearer if command else env or secrets:
        raise _failed("`--env` and `--secret` are for a command, and `--bearer` is for `--url`")
    values = {handle: _secret_value(handle) for handle in ([bearer] if bearer else secrets)}
    handler = _started(command, folder, env) if command else _reached(url, bearer)
    if holds_any(handler, list(values.values())):
        help = "Use only `--secret` or `--bearer`."
        raise _failed("the command, the URL or `--env` holds a secret's value", help)
    server_name, listings = asyncio.run(_list_tools(_spec_of(handler), values))
    if holds_any([server_name, *map(list, listings)], list(values.values())):
        raise _failed("the server's list of tools holds a secret's value")
    module = module or lower_name(server_name or "mcp_tools")
    found = draft(listings, Module(module, memory, tuple(values)), handler)
    if not found.bindings:
        raise _failed("the server lists no tool", "\n".join(found.reports) or None)
    if any(map(looks_secret, command)):
        found.reports.append("the command seems to hold a credential, and is now in the manifest")
    return add_to_project(found, folder, _FAILED)


def _failed(message: str, help: str | None = None) -> ToubaError:
    return ToubaError(_FAILED, message, help=help)


def _secret_value(handle: str) -> str:
    if value := os.environ.get(handle):
        return value
    raise _failed(f"the environment variable {handle} is not set", "Set it for this command.")


def _started(command: Sequence[str], folder: Path, env: Sequence[str]) -> dict[str, Any]:
    handler: dict[str, Any] = {"kind": "mcp", "command": command[0], "args": list(command[1:])}
    if (cwd := os.path.relpath(Path.cwd(), folder.resolve())) != ".":
        handler["cwd"] = cwd
    if env:
        handler["env"] = dict(it.split("=", 1) for it in env)
    return handler


def _reached(url: str | None, bearer: str | None) -> dict[str, Any]:
    return {"kind": "mcp", "url": url, **({"bearer": bearer} if bearer else {})}


def _spec_of(handler: dict[str, Any]) -> McpSpec:
    fields = {key: value for key, value in handler.items() if key != "kind"}
    spec, faults = Shapes().decode(CheckedMcpSpec, {**fields, "tool": "any"})
    if spec is None:
        message = f"{path_text(faults[0].path).removeprefix('$.')}: {faults[0].message}"
        raise _failed(message, "Pass a secret by its name, with `--secret` or `--bearer`.")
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
        help = None if spec.url else "The command must serve MCP on its stdin and stdout."
        raise _failed(f"the server listed no tools in {LISTING_SECONDS} seconds", help) from None
    finally:
        await servers.close()
        await launcher.close()
    return server.name, [
        Listing(
            tool.name,
            tool.description or tool.title or "",
            tool.input_schema,
            tool.output_schema,
            claims_read_only=bool(tool.annotations and tool.annotations.read_only_hint),
            claims_closed_world=bool(
                tool.annotations and tool.annotations.open_world_hint is False
            ),
        )
        for tool in server.tools.values()
    ]
