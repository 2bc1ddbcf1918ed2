"""Where a run's host and models came from, so that its id is enough to resume it."""

import os
import time
from os import PathLike
from pathlib import Path
from typing import Any

from attrs import astuple, evolve, frozen

from touba.air.definitions import Program, Routine, Tool
from touba.air.statements import Approve, Ask
from touba.air.walk import walk
from touba.diagnostics import ToubaError
from touba.host.files import HostFiles, HostPaths, load_host
from touba.host.manifest import ExternalWrite
from touba.host.source import FollowedHost, HostSource

_PATHS = ("folder", "manifest", "resources", "secrets", "decision_provider")


@frozen
class Setup:
    """Stored with a run, so a field is never renamed and a new one has a default."""

    folder: str | None = None
    manifest: str | None = None
    resources: str | None = None
    secrets: str | None = None
    model: str | None = None
    base_url: str | None = None
    has_callables: bool = False
    """An application supplied models as Python functions, which no command can find again."""
    usable_handles: tuple[str, ...] = ()
    """The secrets that had a value when the run was last driven."""
    has_tools: bool = False
    """An application supplied tools as Python functions."""
    decision_provider: str | None = None
    """A Python file that decides for every agent."""

    @classmethod
    def of(cls, *host: str | PathLike[str] | None) -> "Setup":
        """From the host's folder, manifest, resources and secrets, any of which may be None."""
        folder, manifest, resources, secrets = (os.fspath(it) if it else None for it in host)
        return cls(folder, manifest, resources, secrets)

    def with_model(
        self, model: str | None, base_url: str | None, decision_provider: Path | None = None
    ) -> "Setup":
        if model and decision_provider:
            raise ToubaError(
                "ArgumentsInvalid", "pass --model or --agent-decision-provider, not both"
            )
        file = str(decision_provider) if decision_provider else None
        return evolve(self, model=model, base_url=base_url, decision_provider=file)

    def anchored(self) -> "Setup":
        """The same from any working folder."""
        paths = {name: getattr(self, name) for name in _PATHS}
        absolute: dict[str, Any] = {
            name: it and str(Path(it).absolute()) for name, it in paths.items()
        }
        return evolve(self, **absolute)

    def over(self, stored: "Setup") -> "Setup":
        """Whatever is named now takes the place of what the run had. A folder replaces it all."""
        if self.folder:
            stored = evolve(stored, manifest=None, resources=None, secrets=None)
        if self.model or self.decision_provider:
            stored = evolve(
                stored, model=None, base_url=None, has_callables=False, decision_provider=None
            )
        return Setup(*(new or old for new, old in zip(astuple(self), astuple(stored), strict=True)))

    def host(self) -> HostFiles:
        """The files as they are now."""
        return load_host(HostPaths.find(*self._named()))

    def known_secrets(self) -> tuple[str, ...]:
        """For a command that needs no host, and may well be unable to read its files."""
        try:
            return self.host().vault.values
        except ToubaError:
            return ()

    def source(self, *, follow: bool = False) -> HostSource:
        """With `follow`, the files are read again whenever they change."""
        return FollowedHost(*self.anchored()._named()) if follow else HostSource(self.host())

    def require_no_application(self) -> None:
        """For a command, which cannot find an application's functions again."""
        if self.has_callables or self.has_tools:
            what = "tools" if self.has_tools else "models"
            message = f"the run's {what} are functions of the application that started it"
            other_way = "" if self.has_tools else ", or name a model with `--model`"
            help = f"Resume it there, with `Runtime.resume`{other_way}."
            raise ToubaError("RunConflict", message, help=help)

    def key_variable(self) -> str | None:
        """The environment variable from which `model` takes its API key."""
        if self.model is None or self.base_url:
            return None
        from touba.providers.settings import KEY_VARIABLES

        return KEY_VARIABLES.get(self.model.partition(":")[0].strip())

    def _named(self) -> list[Path | None]:
        named = (self.folder, self.manifest, self.resources, self.secrets)
        return [Path(it) if it else None for it in named]


def usable_handles(setup: Setup, host: HostFiles) -> tuple[str, ...]:
    usable = {it for it in _handles(host) if host.vault.fault(it, time.time()) is None}
    if (variable := setup.key_variable()) and os.environ.get(variable):
        usable.add(variable)
    return tuple(sorted(usable))


def require_secrets(stored: Setup, now: Setup, host: HostFiles) -> None:
    """A refusal could end the run for good, when the likely cause is only another shell."""
    resources = host.resources.resources.values() if host.resources else ()
    for handle in stored.usable_handles:
        if origin := _unset_origin(handle, now, host):
            is_required = any(handle in it.required_secrets for it in resources)
            raise ToubaError(
                "ResourceBindingSecretMissing" if is_required else "SecretNotResolved",
                f"the secret {handle} had a value earlier in this run, and has none now",
                help=f"The run is unchanged. Set {origin}, and resume it again.",
            )


def _handles(host: HostFiles) -> set[str]:
    bindings = host.manifest.bindings.values() if host.manifest else ()
    resources = host.resources.resources.values() if host.resources else ()
    named = {it for binding in bindings for it in binding.secrets}
    return named | {it for resource in resources for it in resource.secrets}


def _unset_origin(handle: str, setup: Setup, host: HostFiles) -> str | None:
    """Where to set a secret that is still wanted, and has no value."""
    if handle == setup.key_variable() and not os.environ.get(handle):
        return handle
    secret = host.vault.get(handle) if handle in _handles(host) else None
    is_unset = secret and host.vault.fault(handle, time.time()) == "unresolved"
    return secret.origin if secret and is_unset else None


def needs_state(program: Program, host: HostFiles) -> bool:
    """Whether the program can wait for a person, or write externally, on this host."""
    for definition in program.definitions.values():
        if isinstance(definition, Tool):
            binding = host.binding(definition.ref)
            if definition.approval or (binding and binding.approval_policy):
                return True
            if binding and isinstance(binding.effect_contract, ExternalWrite):
                return True
        elif isinstance(definition, Routine) and any(
            isinstance(it, Ask | Approve) for it in walk(definition.body)
        ):
            return True
    return False
