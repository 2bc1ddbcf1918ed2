"""Which provider each agent has: from the resources file, `--model` or a Python function."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from attrs import field, frozen

from touba.air.definitions import Agent, Program
from touba.air.refs import Ref, name_of
from touba.diagnostics import Diagnostic, ToubaError, did_you_mean
from touba.documents.json_text import JsonPath
from touba.documents.shapes import Fault, Shapes
from touba.host.files import HostFiles, diagnose, raise_errors
from touba.host.resources import Resource
from touba.providers.functions import FunctionModel
from touba.providers.provider import Provider
from touba.providers.scripted import Script
from touba.providers.settings import (
    DEFAULT_TIMEOUT_MS,
    KEY_VARIABLES,
    SERVER_URL,
    SETTINGS,
    ScriptSettings,
    ServerSettings,
)

_INVALID = "DecisionProviderInvalid"
_USAGE = "ArgumentsInvalid"
_shapes = Shapes()

_FromFile = tuple[Ref, Resource, Script | ServerSettings]


@frozen
class Binding:
    name: str
    provider: Provider
    model: str | None = None
    timeout_ms: int = DEFAULT_TIMEOUT_MS
    max_retries: int = 0
    handles: tuple[str, ...] = ()
    """The secrets that must be usable at each call."""
    missing_variable: str | None = None
    key: str | None = field(default=None, repr=False)


def binding_diagnostics(program: Program, host: HostFiles) -> list[Diagnostic]:
    """The faults in the agents' resource bindings and scripts. No server is contacted."""
    return _read(_agents(program), host)[1]


def bind_agents(
    program: Program,
    host: HostFiles,
    default: str | None,
    base_url: str | None,
    callables: Mapping[str, Callable[..., Any]],
) -> dict[Ref, Binding]:
    agents = _agents(program)
    shorthand = _shorthand(default, base_url)
    bindings = dict(_functions(program, agents, callables))
    from_file, found = _read([ref for ref in agents if ref not in bindings], host)
    raise_errors(found)
    for ref, resource, source in from_file:
        if isinstance(source, Script):
            bindings[ref] = Binding("scripted", source, handles=resource.secrets)
        else:
            secret = host.vault.get(resource.secrets[0]) if resource.secrets else None
            key = secret.value if secret else None
            bindings[ref] = _server(
                program, agents[ref], resource.provider, source, key, handles=resource.secrets
            )
    if shorthand:
        for ref in agents.keys() - bindings.keys():
            bindings[ref] = _default(program, agents[ref], *shorthand)
    return bindings


def _agents(program: Program) -> dict[Ref, Agent]:
    return {ref: it for ref, it in program.definitions.items() if isinstance(it, Agent)}


def _read(refs: Collection[Ref], host: HostFiles) -> tuple[list[_FromFile], list[Diagnostic]]:
    usable: list[_FromFile] = []
    found: list[Diagnostic] = []
    document = host.resources_document
    for ref in refs:
        resource = host.resource(ref)
        if resource is None or document is None:
            continue
        settings, faults = _settings(resource)
        for fault in faults:
            path: JsonPath = ("resources", ref, *fault.path)
            found.append(diagnose(document, _INVALID, fault._replace(path=path)))
        if isinstance(settings, ScriptSettings):
            try:
                usable.append((ref, resource, Script(Path(document.name).parent / settings.file)))
            except ToubaError as error:
                fault = Fault(("resources", ref, "config", "file"), error.message, error.help)
                found += error.diagnostics or [diagnose(document, error.code, fault)]
        elif settings:
            usable.append((ref, resource, settings))
    return usable, found


def _settings(resource: Resource) -> tuple[ScriptSettings | ServerSettings | None, list[Fault]]:
    if resource.provider not in SETTINGS:
        help = did_you_mean(resource.provider, SETTINGS) or (
            'Use "anthropic", "scripted" or "openai", which also serves any compatible server.'
        )
        return None, [Fault(("provider",), "there is no such decision provider", help)]
    settings, faults = _shapes.decode(SETTINGS[resource.provider], resource.config or {})
    faults = [it._replace(path=("config", *it.path)) for it in faults]
    if isinstance(settings, ServerSettings):
        if resource.provider == "anthropic":
            faults += _not_for_anthropic(settings)
        if len(resource.secrets) > 1:
            faults.append(Fault(("secrets",), "expected one handle", "Keep only the API key's."))
        elif not resource.secrets and not settings.base_url:
            handle = KEY_VARIABLES[resource.provider]
            help = f'Add "secrets": ["{handle}"], or the "base_url" of a server that needs none.'
            faults.append(Fault((), "this model has no API key", help))
    return settings, faults


def _not_for_anthropic(settings: ServerSettings) -> Iterator[Fault]:
    if settings.temperature is not None:
        yield Fault(("config", "temperature"), "Anthropic has none", "Remove it.")
    if settings.api != "chat":
        yield Fault(("config", "api"), "only `openai` has that API", "Remove it.")
    if settings.reasoning_effort in ("none", "minimal"):
        yield Fault(("config", "reasoning_effort"), "Anthropic has no such effort", 'Use "low".')


def _shorthand(default: str | None, base_url: str | None) -> tuple[str, ServerSettings] | None:
    if default is None:
        if base_url is not None:
            help = "Add `--model openai:NAME`. A binding has its own `base_url`."
            raise ToubaError(_USAGE, "--base-url needs --model", help=help)
        return None
    vendor, _, model = (part.strip() for part in default.partition(":"))
    if vendor not in KEY_VARIABLES or not model or not model.isprintable():
        meant = did_you_mean(vendor, KEY_VARIABLES) if vendor not in KEY_VARIABLES else None
        help = meant or "For a local server, write `--model openai:NAME --base-url URL`."
        raise ToubaError(_USAGE, "--model must be openai:NAME or anthropic:NAME", help=help)
    if base_url is not None and not SERVER_URL.holds(base_url):
        raise ToubaError(_USAGE, f"--base-url must be {SERVER_URL.expected}")
    return vendor, ServerSettings(model, base_url)


def _default(program: Program, agent: Agent, vendor: str, settings: ServerSettings) -> Binding:
    if settings.base_url:  # The vendor's key is not for somebody else's server.
        return _server(program, agent, vendor, settings, None)
    variable = KEY_VARIABLES[vendor]
    key = os.environ.get(variable)
    return _server(program, agent, vendor, settings, key, missing=None if key else variable)


def _server(
    program: Program,
    agent: Agent,
    vendor: str,
    settings: ServerSettings,
    key: str | None,
    *,
    handles: tuple[str, ...] = (),
    missing: str | None = None,
) -> Binding:
    if find_spec(vendor) is None:
        message = f"the model of agent {name_of(agent.ref)} needs the `{vendor}` package"
        help = f'Run `pip install "touba[{vendor}]"`.'
        raise ToubaError("DecisionProviderExtraMissing", message, help=help)
    from touba.providers.servers import ServerModel

    # A key that was pasted or read from a file often ends in a line break.
    key = key and key.strip()
    provider = ServerModel(program, agent, vendor, settings, key)
    return Binding(
        vendor,
        provider,
        settings.model,
        settings.timeout_ms,
        settings.max_retries,
        handles,
        missing,
        key,
    )


def _functions(
    program: Program, agents: dict[Ref, Agent], callables: Mapping[str, Callable[..., Any]]
) -> Iterator[tuple[Ref, Binding]]:
    if not isinstance(callables, Mapping):
        raise ToubaError(_USAGE, "`models` must map each agent's name to a function")
    for name, function in callables.items():
        refs = [ref for ref in agents if name in (ref, name_of(ref))]
        if not refs:
            help = did_you_mean(str(name), [*agents, *map(name_of, agents)])
            raise ToubaError(_USAGE, f"`models`: the program has no agent `{name}`", help=help)
        if len(refs) > 1:
            help = f"Use one of: {', '.join(refs)}."
            raise ToubaError(_USAGE, f"`models`: several agents are named `{name}`", help=help)
        if not callable(function):
            help = "Pass a function, or bind a provider in the resources file."
            raise ToubaError(_USAGE, f"`models`: the value for `{name}` is not callable", help=help)
        model = FunctionModel(function, program, agents[refs[0]])
        yield refs[0], Binding("python", model, timeout_ms=DEFAULT_TIMEOUT_MS)
