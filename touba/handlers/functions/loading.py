"""Finding a tool's function, and saying what is wrong when it does not fit the tool."""

import inspect
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from touba.air.definitions import Program, Tool
from touba.diagnostics import did_you_mean
from touba.handlers.functions.calling import Fault, ToolFunction, describe_exception, not_started
from touba.handlers.functions.modules import FolderModules

MIN_IMPORT_SECONDS = 30
"""Importing happens once and may load large libraries, so a short timeout does not bound it."""


def load_function(
    path: str,
    tool: Tool,
    program: Program,
    modules: FolderModules,
    on_crash: Callable[[BaseException], None] = lambda error: None,
) -> ToolFunction | Fault:
    """Runs the module's own code, so it may take long."""
    module_name, _, name = path.partition(":")
    try:
        module = modules.load(module_name)
        run = getattr(module, name, None)
    except BaseException as error:
        on_crash(error)
        return not_started(
            *import_problem(error, module_name, modules, "`function` in the manifest")
        )
    if not callable(run):
        functions = [key for key, value in vars(module).items() if callable(value)]
        help = did_you_mean(name, functions) or "Define it, or correct `function` in the manifest."
        return not_started(f"the module `{module_name}` has no function `{name}`", help)
    function = fit_function(run, path, tool, program, modules.folder)
    if isinstance(function, ToolFunction):
        function.on_crash = on_crash
    return function


def fit_function(
    run: Callable[..., Any], name: str, tool: Tool, program: Program, folder: Path
) -> ToolFunction | Fault:
    try:
        function = ToolFunction(run, name, tool, program, folder)
    except BaseException as error:
        reason = f"reading the signature of `{name}` raised {describe_exception(error, folder)}"
        return not_started(reason, "Call it from a plain function, and bind that one.")
    given = [*(it.name for it in tool.takes), *function.contexts]
    return _misfit(name, list(function.signature.parameters.values()), given) or function


def slow_import(path: str, seconds: float) -> Fault:
    help = "Move slow or blocking work out of the module's top level."
    return not_started(f"importing `{path}` took over {seconds:g} seconds", help)


def import_problem(
    error: BaseException, wanted: str, modules: FolderModules, named_by: str
) -> tuple[str, str]:
    """Why a module could not be imported, and what to do."""
    what = describe_exception(error, modules.folder)
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        help = f'To see the whole error: cd "{modules.folder}" && python -c "import {wanted}"'
        return f"importing `{wanted}` raised {what}", help
    missing = modules.public_name(error.name)
    *packages, last = missing.split(".")
    nearby = pkgutil.iter_modules([str(modules.folder.joinpath(*packages))])
    guess = did_you_mean(last, [it.name for it in nearby])
    if f"{wanted}.".startswith(f"{missing}."):
        help = guess or f"Create it there, or correct {named_by}."
        return f"there is no module `{missing}` in {modules.folder}", help
    help = guess or "Install it where Touba is installed."
    return f"importing `{wanted}` raised {what}: no module `{missing}`", help


def _misfit(path: str, parameters: list[inspect.Parameter], given: list[str]) -> Fault | None:
    named = [it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    accepted = [it.name for it in named if it.kind is not it.POSITIONAL_ONLY]
    for parameter in named:
        name = parameter.name
        if parameter.default is not parameter.empty:
            continue
        if name not in accepted:
            help = "Arguments go by keyword: remove the `/`."
            return not_started(f"the parameter `{name}` of `{path}` is positional-only", help)
        if name not in given:
            help = did_you_mean(name, [it for it in given if it not in accepted]) or (
                "Name it after one of the tool's `takes`, give it a default, or annotate it "
                "`touba.sdk.Context` to get the call's context."
            )
            return not_started(f"`{path}` needs `{name}`, which the tool does not take", help)
    if not any(it.kind is it.VAR_KEYWORD for it in parameters):
        for name in given:
            if name not in accepted:
                reason = f"the tool takes `{name}`, but `{path}` has no such parameter"
                return not_started(reason, "Add it, or accept `**arguments`.")
    return None
