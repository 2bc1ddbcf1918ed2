"""Each public name, as one line. `python -m tests.product.surface` prints them."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import typer.main

import touba
import touba.sdk
from touba.cli import PROGRAMS, application
from touba.diagnostics.catalogue import CATALOGUE

REQUIRED = " required"
INTERNAL = {f"touba.Diagnostic.{name}" for name in ("primary", "related", "to_json")}
MADE_BY_TOUBA = {"touba.Program", "touba.Result", "touba.Diagnostic", "touba.Session"}


def commands(path, command):
    yield path
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    for it in command.params:
        is_argument = it in arguments
        names = [f"#{arguments.index(it) + 1}"] if is_argument else it.opts + it.secondary_opts
        for name in names:
            yield f"{path}: {name}{REQUIRED if it.required else ''}"
            yield from (f"{path}: {name} {choice}" for choice in getattr(it.type, "choices", ()))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", inner)


def parameters(path, function):
    given = [it for it in inspect.signature(function).parameters.values() if it.name != "self"]
    for place, it in enumerate(given, 1):
        name = it.name if it.kind == it.KEYWORD_ONLY else f"#{place} {it.name}"
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            yield f"{path}: {it.replace(annotation=it.empty)}"
        elif it.default is it.empty:
            yield f"{path}: {name}{REQUIRED}"
        else:
            yield f"{path}: {name} = {it.default!r}"


def python_names(path, thing):
    yield path
    is_built = inspect.isclass(thing) and inspect.isfunction(thing.__init__)
    if inspect.isfunction(thing) or (is_built and path not in MADE_BY_TOUBA):
        yield from parameters(path, thing)
    members = inspect.get_annotations(thing) | dict(vars(thing)) if inspect.isclass(thing) else {}
    for name, member in members.items():
        if not name.startswith("_") and f"{path}.{name}" not in INTERNAL:
            yield from python_names(f"{path}.{name}", member if name in vars(thing) else None)


def public_modules():
    yield from (touba, touba.sdk)
    for path in Path(touba.__file__).parent.glob("integrations/[!_]*.py"):
        yield import_module(f"touba.integrations.{path.stem}")


def surface():
    for program in PROGRAMS:
        yield from commands(program, typer.main.get_command(application(program)))
    for module in public_modules():
        for name in module.__all__:
            yield from python_names(f"{module.__name__}.{name}", getattr(module, name))
    declared = Path(touba.sdk.__file__).with_name("javascript").joinpath("index.d.ts").read_text()
    yield from (f"javascript {it}" for it in re.findall(r"^export \w+ (\w+)", declared, re.M))
    yield from (f"code {code} {entry.family}" for code, entry in CATALOGUE.items())


if __name__ == "__main__":
    print(*sorted(set(surface())), sep="\n")
