"""What is released is permanent. A line may join the snapshot, and none may change or leave."""

import inspect
import os
from pathlib import Path

import typer.main

import touba
import touba.sdk
from touba.cli import PROGRAMS, application
from touba.diagnostics.catalogue import CATALOGUE

SNAPSHOT = Path(__file__).parents[2] / "fixtures/surface.txt"
INTERNAL = {f"touba.Diagnostic.{name}" for name in ("primary", "related", "to_json")}
MADE_BY_TOUBA = (touba.Program, touba.Result, touba.Diagnostic)


def commands(path, command):
    yield path
    for it in command.params:
        names = it.opts if it.param_type_name == "option" else [it.name.upper()]
        choices = getattr(it.type, "choices", None) or [""]
        yield from (f"{path} {name} {choice}".strip() for name in names for choice in choices)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", inner)


def python_names(path, thing):
    is_built = inspect.isclass(thing) and inspect.isfunction(thing.__init__)
    if inspect.isfunction(thing) or (is_built and thing not in MADE_BY_TOUBA):
        parameters = inspect.signature(thing).parameters.values()
        bare = [it.replace(annotation=it.empty) for it in parameters if it.name != "self"]
        yield f"{path}{inspect.Signature(bare)}"
    else:
        yield path
    members = inspect.get_annotations(thing) | dict(vars(thing)) if inspect.isclass(thing) else {}
    for name, member in members.items():
        if not name.startswith("_") and f"{path}.{name}" not in INTERNAL:
            yield from python_names(f"{path}.{name}", member if name in vars(thing) else None)


def surface():
    for program in PROGRAMS:
        yield from commands(program, typer.main.get_command(application(program)))
    for module in (touba, touba.sdk):
        for name in module.__all__:
            yield from python_names(f"{module.__name__}.{name}", getattr(module, name))
    yield from (f"code {code} {entry.family}" for code, entry in CATALOGUE.items())


def test_the_public_surface_is_as_released():
    lines = sorted(set(surface()))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text("".join(f"{line}\n" for line in lines))
    assert lines == SNAPSHOT.read_text().splitlines()
