"""Finding a `python` handler's function, and saying what is wrong when it does not fit."""

import inspect
import opcode
import pkgutil
import re
import traceback
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from touba.air.definitions import Tool
from touba.diagnostics import did_you_mean
from touba.dispatch.ports import HandlerFault
from touba.handlers.faults import cannot_start
from touba.handlers.modules import FolderModules
from touba.sdk import Context

_NAMES_CONTEXT = re.compile(r"\bContext\b")


class Function(NamedTuple):
    run: Callable[..., Any]
    context_parameters: tuple[str, ...]
    is_async: bool
    never_suspends: bool
    """It is `async` with no `await`, so it needs no task to run in and no timer to stop it."""


def load_function(path: str, tool: Tool, modules: FolderModules) -> Function:
    """Runs the module's own code, so it may take long."""
    module_name, _, name = path.partition(":")
    try:
        module = modules.load(module_name)
        run = getattr(module, name, None)
        signature = inspect.signature(run) if callable(run) else None
    except BaseException as error:
        raise _import_fault(error, module_name, modules) from None
    if run is None or signature is None:
        functions = [key for key, value in vars(module).items() if callable(value)]
        help = did_you_mean(name, functions) or "Define it, or correct `function` in the manifest."
        raise cannot_start(f"the module `{module_name}` has no function `{name}`", help)
    takes = [parameter.name for parameter in tool.takes]
    parameters = list(signature.parameters.values())
    contexts = tuple(it.name for it in parameters if it.name not in takes and _is_context(it))
    _check_fit(path, parameters, [*takes, *contexts])
    is_async = inspect.iscoroutinefunction(run)
    return Function(run, contexts, is_async, is_async and _has_no_await(run))


def describe_exception(error: BaseException, folder: Path) -> str:
    """Its type and place. Its text may hold data, and is left out."""
    places = [(it.f_code.co_filename, line) for it, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        places.append((error.filename, error.lineno or 1))
    own = [it for it in places if Path(it[0]).is_relative_to(folder) and "-packages" not in it[0]]
    file, line = (own or places)[-1]
    return f"{type(error).__name__} at {file}, line {line}"


def _import_fault(error: BaseException, wanted: str, modules: FolderModules) -> HandlerFault:
    what = describe_exception(error, modules.folder)
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        help = f'To see the whole error: cd "{modules.folder}" && python -c "import {wanted}"'
        return cannot_start(f"importing `{wanted}` raised {what}", help)
    missing = modules.public_name(error.name)
    if missing == "touba_sdk":
        message = f"importing `{wanted}` raised {what}: there is no `touba_sdk`"
        help = "Import `touba.sdk` instead."
        return HandlerFault("ToolHandlerSdkMissing", message, help=help, started=False)
    *packages, last = missing.split(".")
    nearby = pkgutil.iter_modules([str(modules.folder.joinpath(*packages))])
    guess = did_you_mean(last, [it.name for it in nearby])
    if f"{wanted}.".startswith(f"{missing}."):
        help = guess or "Create it there, or correct `function` in the manifest."
        return cannot_start(f"there is no module `{missing}` in {modules.folder}", help)
    help = guess or "Install it where Touba is installed."
    return cannot_start(f"importing `{wanted}` raised {what}: no module `{missing}`", help)


def _is_context(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):  # Matched by name, since it may be imported for typing alone.
        return bool(_NAMES_CONTEXT.search(annotation))
    return annotation is Context or Context in typing.get_args(annotation)


def _check_fit(path: str, parameters: list[inspect.Parameter], given: list[str]) -> None:
    named = [it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    accepted = [it.name for it in named if it.kind is not it.POSITIONAL_ONLY]
    for parameter in named:
        name = parameter.name
        if parameter.default is not parameter.empty:
            continue
        if name not in accepted:
            help = "Arguments go by keyword: remove the `/`."
            raise cannot_start(f"the parameter `{name}` of `{path}` is positional-only", help)
        if name not in given:
            help = did_you_mean(name, [it for it in given if it not in accepted]) or (
                "Name it after one of the tool's `takes`, give it a default, or annotate it "
                "`touba.sdk.Context` to get the call's context."
            )
            raise cannot_start(f"`{path}` needs `{name}`, which the tool does not take", help)
    if not any(it.kind is it.VAR_KEYWORD for it in parameters):
        for name in given:
            if name not in accepted:
                reason = f"the tool takes `{name}`, but `{path}` has no such parameter"
                raise cannot_start(reason, "Add it, or accept `**arguments`.")


def _has_no_await(function: Callable[..., Any]) -> bool:
    # Every `await`, `async for` and `async with` compiles to a yield.
    return (
        inspect.isfunction(function)
        and bool(function.__code__.co_flags & inspect.CO_COROUTINE)
        and opcode.opmap["YIELD_VALUE"] not in function.__code__.co_code[::2]
    )
