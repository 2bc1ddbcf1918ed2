"""A typed Python function for each tool that has no handler yet."""

import os
import textwrap
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref, module_of, name_of
from touba.diagnostics import printable
from touba.host.files import HostFiles
from touba.host.handler_specs import PythonSpec, WorkerSpec
from touba.scaffold.declarations import lower_name
from touba.scaffold.drafts import Change
from touba.scaffold.python_file import PythonFile, numbered
from touba.scaffold.python_types import WIDTH, PythonTypes, bracketed, is_plain


class Skeletons(NamedTuple):
    path: Path
    text: str | None
    """None if the file is to stay as it is."""
    functions: dict[Ref, str]
    """`module:function`, for each tool that has no binding."""
    changes: list[Change]


def skeletons_for(tools: list[Tool], program: Program, host: HostFiles, folder: Path) -> Skeletons:
    # A file and a folder of one name would hide each other from `import`.
    module = "touba_handlers" if os.path.isdir(folder / "handlers") else "handlers"
    path = folder / f"{module}.py"
    serving = _functions_in(module, host)
    tools = [it for it in tools if it.ref in serving or not host.binding(it.ref)]
    if not tools:
        return Skeletons(path, None, {}, [])
    file = PythonFile(path)
    fresh = _function_names([it for it in tools if it.ref not in serving], file, serving)
    file.names |= set(fresh.values())  # No import may take a name that a function is about to.
    types, changes = PythonTypes(program, file), []
    for tool in tools:
        name = fresh.get(tool.ref) or serving[tool.ref]
        if tool.ref in fresh and name in file.functions:
            changes.append(Change("kept", path, f"{name}()", f"yours, now serves {tool.ref}"))
        elif tool.ref in fresh or (_can_name_function(name) and not file.may_define(name)):
            file.names.add(name)
            file.append(_skeleton(name, tool, types, file))
            changes.append(Change("added", path, f"{name}()", "a skeleton to fill in"))
    functions = {ref: f"{module}:{name}" for ref, name in fresh.items()}
    return Skeletons(path, file.text(), functions, changes)


def _functions_in(module: str, host: HostFiles) -> dict[Ref, str]:
    bindings = host.manifest.bindings if host.manifest else {}
    return {
        ref: binding.handler.function.partition(":")[2]
        for ref, binding in bindings.items()
        if isinstance(binding.handler, PythonSpec | WorkerSpec)
        and binding.handler.function
        and binding.handler.function.startswith(f"{module}:")
    }


def _function_names(tools: list[Tool], file: PythonFile, serving: dict[Ref, str]) -> dict[Ref, str]:
    """A `def` of the tool's name is taken as its handler, unless it serves another tool."""
    namesakes = Counter(lower_name(name_of(it.ref)) for it in tools)
    taken, names = set(serving.values()), {}
    for tool in tools:
        short = lower_name(name_of(tool.ref))
        long = f"{lower_name(module_of(tool.ref))}_{short}"
        names[tool.ref] = next(
            name
            for name in (numbered(long) if namesakes[short] > 1 else numbered(short, long))
            if name not in taken and (name in file.functions or file.is_free(name))
        )
        taken.add(names[tool.ref])
    return names


def _can_name_function(name: str) -> bool:
    return name.isidentifier() and is_plain(name)


def _skeleton(name: str, tool: Tool, types: PythonTypes, file: PythonFile) -> str:
    takes = {it.name for it in tool.takes}
    context_name = next(it for it in numbered("context", "touba_context") if it not in takes)
    context = f"{context_name}: {file.imported('touba.sdk', 'Context')}"
    if all(map(is_plain, takes)):
        parameters = [*(f"{it.name}: {types.annotation(it.type)}" for it in tool.takes), context]
    else:
        arguments = types.arguments(f"{name_of(tool.ref)}Arguments", tool.takes)
        parameters = [context, f"**arguments: {arguments}"]
    header = bracketed(f"def {name}(", parameters, f") -> {types.annotation(tool.gives)}:")
    body = [*_docstring(tool), f'raise NotImplementedError("{tool.ref}")']
    return "\n".join([header, *(f"    {line}".rstrip() for line in body)])


def _docstring(tool: Tool) -> list[str]:
    lines = textwrap.wrap(tool.description or "", WIDTH - 10)
    # The description must stay text, whatever quotes or control characters it holds.
    lines = [printable(line.replace("\\", "\\\\").replace('"', '\\"')) for line in lines]
    if len(lines) < 2:
        return [f'"""{line}"""' for line in lines]
    return [f'"""{lines[0]}', *lines[1:], '"""']
