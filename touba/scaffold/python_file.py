"""A user's Python file, read without running it, to which definitions can be added."""

import ast
import builtins
import keyword
import os
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path

from touba.diagnostics import ToubaError
from touba.documents.files import MIB, read_text

INVALID = "HandlerFileInvalid"
_HEADER = '"""The handlers of the tools. `touba bind` adds to this file, and keeps your edits."""\n'
_RESERVED = {*keyword.kwlist, *dir(builtins), "touba", "typing"}
_WHOLE_MODULE = ""
_ALIAS = "as"
"""The whole module, under its name with a leading underscore."""
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class PythonFile:
    def __init__(self, path: Path) -> None:
        exists = os.path.lexists(path)
        self._text = read_text(path, code=INVALID, max_bytes=16 * MIB) if exists else _HEADER
        self._body, self.names = _parse(self._text, path)
        functions = (ast.FunctionDef, ast.AsyncFunctionDef)
        self.functions = {it.name for it in self._body if isinstance(it, functions)}
        self.type_keys = dict(_type_keys(self._body))
        """The keys of each TypedDict and the members of each Literal."""
        self._imported = set(_imports(self._body))
        self._new_imports: dict[str, set[str]] = {}
        self._blocks: list[str] = []

    def may_define(self, name: str) -> bool:
        return name in self.names or any(it == "*" for _, it in self._imported)

    def is_free(self, name: str) -> bool:
        return name not in self.names and name not in _RESERVED

    def imported(self, module: str, name: str) -> str:
        """How to write `module.name` here. The import is added if it is missing."""
        is_usable = (module, name) in self._imported or self.is_free(name)
        # The module's own name may be taken too, as by `from datetime import datetime`.
        is_reserved = module.partition(".")[0] in _RESERVED
        whole = (
            _WHOLE_MODULE if is_reserved or (module, _WHOLE_MODULE) in self._imported else _ALIAS
        )
        bound = name if is_usable else whole
        if (module, bound) not in self._imported:
            self._imported.add((module, bound))
            self._new_imports.setdefault(module, set()).add(bound)
        self.names.add(name)
        return name if is_usable else f"{'_' * (whole == _ALIAS)}{module}.{name}"

    def append(self, block: str) -> None:
        self._blocks.append(block)

    def text(self) -> str | None:
        """None if nothing was added."""
        if not self._blocks:
            return None
        newline = "\r\n" if "\r\n" in self._text else "\n"
        lines = _LINE.findall(self._text)
        if lines and lines[-1][-1] not in "\r\n":
            lines[-1] += newline
        at = _last_line_of_imports(self._body)
        imports = "".join(self._import_lines())
        if imports and not at:
            at = len(list(takewhile(lambda line: line.startswith("#"), lines)))
            imports = imports.removeprefix("\n") + "\n\n"
        lines.insert(at, imports.replace("\n", newline))
        lines += (f"\n\n{block}\n".replace("\n", newline) for block in self._blocks)
        return "".join(lines)

    def _import_lines(self) -> Iterator[str]:
        modules = sorted(self._new_imports, key=lambda it: (it.startswith("touba"), it))
        for module in modules:
            names = self._new_imports[module]
            if module == modules[0] or module.startswith("touba"):
                yield "\n"
            if _WHOLE_MODULE in names:
                yield f"import {module}\n"
            if _ALIAS in names:
                yield f"import {module} as _{module}\n"
            if listed := sorted(names - {_WHOLE_MODULE, _ALIAS}, key=str.lower):
                yield f"from {module} import {', '.join(listed)}\n"


def numbered(*names: str) -> Iterator[str]:
    """The names, then the last one with 2, 3 and so on."""
    yield from names
    yield from (f"{names[-1]}{number}" for number in count(2))


def _parse(text: str, path: Path) -> tuple[list[ast.stmt], set[str]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            names = symtable.symtable(text, str(path), "exec").get_identifiers()
            return ast.parse(text).body, set(names)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        help = "Correct it, and run `touba bind` again. Nothing was written."
        raise ToubaError(INVALID, f"{path}, line {line}: not valid Python", help=help) from None


def _imports(body: list[ast.stmt]) -> Iterator[tuple[str | None, str]]:
    for statement in body:
        if isinstance(statement, ast.ImportFrom):
            yield from ((statement.module, it.name) for it in statement.names if not it.asname)
        elif isinstance(statement, ast.Import):
            yield from ((it.name, _WHOLE_MODULE) for it in statement.names if not it.asname)
            yield from ((it.name, _ALIAS) for it in statement.names if it.asname == f"_{it.name}")


def _last_line_of_imports(body: list[ast.stmt]) -> int:
    last = 0
    for statement in body:
        is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        if not (is_docstring or is_import or statement.lineno == last):
            break
        last = statement.end_lineno or statement.lineno
    return last


def _type_keys(body: list[ast.stmt]) -> Iterator[tuple[str, set[object]]]:
    for statement in body:
        match statement:
            case ast.ClassDef(name, [base, *_]) if ast.unparse(base).endswith("TypedDict"):
                fields = (it for it in statement.body if isinstance(it, ast.AnnAssign))
                yield name, {ast.unparse(it.target) for it in fields}
            case ast.Assign([ast.Name(name)], ast.Call(_, [_, ast.Dict(keys)])):
                yield name, _constants(keys)
            case ast.Assign([ast.Name(name)], ast.Subscript(_, members)):
                yield name, _constants(ast.walk(members))


def _constants(nodes: Iterable[ast.AST | None]) -> set[object]:
    return {it.value for it in nodes if isinstance(it, ast.Constant)}
