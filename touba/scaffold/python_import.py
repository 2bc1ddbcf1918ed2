"""`touba python import`: tools from the signatures and docstrings of existing functions."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_args, get_origin

import docstring_parser

from touba.diagnostics import ToubaError, did_you_mean, printable
from touba.handlers.functions.annotations import names_seen_by, resolved
from touba.handlers.functions.calling import is_context, signature_of
from touba.handlers.functions.loading import import_problem
from touba.handlers.functions.modules import FolderModules
from touba.scaffold.declarations import ImportedTool, Member, Module, lower_name
from touba.scaffold.importing import Imported, add_to_project, check_options, draft_of
from touba.scaffold.python_annotations import Inexpressible, ToubaTypes, checked_name, or_absent

FAILED = "PythonImportFailed"
_TARGET = re.compile(r"\w+(?:\.\w+)*(?::\w+)?")
_HEADER = "Written by `touba python import`. Add what each tool reads, writes and requires."


def import_functions(targets: Sequence[str], folder: Path, module_name: str | None) -> Imported:
    check_options({"--module": [module_name]}, FAILED)
    for target in targets:
        if not _TARGET.fullmatch(target) or target.endswith(".py"):
            message = f"`{printable(target)}` is not MODULE or MODULE:FUNCTION"
            help = "Write it as Python imports it, from the host's folder: `shop.orders:find`."
            raise ToubaError(FAILED, message, help=help)
    module = Module(module_name or lower_name(targets[0].partition(":")[0].rpartition(".")[2]))
    reader, modules = _Reader(module), FolderModules(folder.absolute())
    try:
        functions = {path: it for target in targets for path, it in _functions(target, modules)}
        tools = [tool for path, it in functions.items() if (tool := reader.tool(path, it))]
    finally:
        modules.unload()
    if not tools:
        help = "\n".join(map(printable, reader.reports)) or "Name one, as MODULE:FUNCTION."
        raise ToubaError(FAILED, "there is no function that can be a tool", help=help)
    return add_to_project(draft_of(module, tools, _HEADER, reader.reports), folder, FAILED)


def _functions(target: str, modules: FolderModules) -> Iterator[tuple[str, Callable[..., Any]]]:
    module_name, _, name = target.partition(":")
    try:
        module = modules.load(module_name)
    except (Exception, SystemExit) as error:
        problem, help = import_problem(error, module_name, modules, "the name")
        raise ToubaError(FAILED, problem, help=help) from None
    if name and not callable(getattr(module, name, None)):
        message = f"the module `{module_name}` has no function `{name}`"
        raise ToubaError(FAILED, message, help=did_you_mean(name, _public_functions(module)))
    for it in [name] if name else _public_functions(module):
        yield f"{module_name}:{it}", getattr(module, it)


def _public_functions(module: ModuleType) -> list[str]:
    functions = {name: it for name, it in vars(module).items() if _is_function(it)}
    if hasattr(module, "__all__"):
        return [name for name in module.__all__ if name in functions]
    return [
        name
        for name, it in functions.items()
        if not name.startswith("_") and it.__module__ == module.__name__
    ]


def _is_function(value: Any) -> bool:
    with suppress(Exception):  # A lazy proxy may raise at any attribute.
        return callable(value) and inspect.isfunction(inspect.unwrap(value))
    return False


class _Reader:
    def __init__(self, module: Module) -> None:
        self.reports: list[str] = []
        self._module = module
        self._types = ToubaTypes(module)

    def tool(self, path: str, function: Callable[..., Any]) -> ImportedTool | None:
        try:
            return self._tool(path, function)
        except Inexpressible as error:
            why = str(error)
        except RecursionError:
            why = "its types nest too deeply"
        except Exception as error:  # Any attribute of it may run the user's code.
            why = f"looking at it raised {type(error).__name__}"
        self.reports.append(f"`{path}` is not imported: {why}")
        return None

    def _tool(self, path: str, function: Callable[..., Any]) -> ImportedTool:
        bare = inspect.unwrap(function)
        if inspect.isgeneratorfunction(bare) or inspect.isasyncgenfunction(bare):
            raise Inexpressible("it is a generator")
        if inspect.isclass(bare):
            raise Inexpressible("it is a class. Name a function that calls its method")
        documented = docstring_parser.parse(inspect.getdoc(function) or "")
        about = {it.arg_name: it.description or "" for it in documented.params}
        signature, names = signature_of(function), names_seen_by(function)
        name, notes = path.partition(":")[2], list[str]()
        takes = [
            self._parameter(it, names, about.get(it.name, ""), notes)
            for it in signature.parameters.values()
            if not is_context(it)
        ]
        gives = self._gives(resolved(signature.return_annotation, names), name)
        self.reports += (f"`{path}`: {note}" for note in notes)
        description = " ".join(
            filter(None, [documented.short_description, documented.long_description])
        )
        handler = {"kind": "python", "function": path}
        name = self._module.claim(name)
        return ImportedTool(
            name, description, tuple(filter(None, takes)), gives, handler, notes=notes
        )

    def _gives(self, annotation: Any, function: str) -> str:
        try:
            return self._types.written(annotation, f"{function}_result")
        except Inexpressible as why:
            raise Inexpressible(f"in its result, {why}") from None

    def _parameter(
        self, parameter: inspect.Parameter, names: dict[str, Any], about: str, notes: list[str]
    ) -> Member | None:
        name, annotation = parameter.name, resolved(parameter.annotation, names)
        has_default = parameter.default is not parameter.empty
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            notes.append(f"nothing is passed in `{name}`, which takes any number of arguments")
            return None
        try:
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise Inexpressible("arguments go by keyword, and it is positional-only")
            written = self._types.written(annotation, checked_name(name))
        except Inexpressible as why:
            if not has_default:
                raise Inexpressible(f"in `{name}`, {why}") from None
            notes.append(f"the parameter `{name}` keeps its default, since {why}")
            return None
        if annotation is Any and parameter.annotation not in (Any, "Any", parameter.empty):
            notes.append(f"the annotation of `{name}` cannot be resolved, so it is Json")
        if has_default and (optional := or_absent(written, annotation)):
            written = optional
        elif has_default:
            notes.append(f"`{name}` is required, since its annotation has no `| None`")
        return Member(name, written, about or _description_in(annotation))


def _description_in(annotation: Any) -> str:
    """From `Annotated[str, "..."]`, or pydantic's `Annotated[str, Field(description="...")]`."""
    extras = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    texts = (getattr(it, "description", it) for it in extras)
    return next((it for it in texts if isinstance(it, str)), "")
