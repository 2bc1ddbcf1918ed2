"""Importing from a manifest's folder, so that two hosts may each have their own `tools.py`."""

import builtins
import importlib
import itertools
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_serial = itertools.count(1)


class FolderModules:
    """Loads a folder's modules inside a private package, leaving `sys.path` alone.

    They get an `__import__` that looks in the folder first, as a script's would. A module that
    the application's own imports already find in this folder is shared with it instead.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._package = f"_touba_host_{next(_serial)}"
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._is_private = cache(self._must_be_private)
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[self._package] = module_from_spec(spec)
        sys.meta_path.insert(0, self)
        importlib.invalidate_caches()

    def load(self, name: str) -> ModuleType:
        private = self._is_private(name.partition(".")[0])
        return importlib.import_module(f"{self._package}.{name}" if private else name)

    def public_name(self, name: str) -> str:
        return name.removeprefix(f"{self._package}.")

    async def close(self) -> None:
        self.unload()

    def unload(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for name in list(sys.modules):
            if name.partition(".")[0] == self._package:
                del sys.modules[name]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """The import system's hook."""
        if not name.startswith(f"{self._package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins)
        return spec

    def _import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self._is_private(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def _must_be_private(self, top: str) -> bool:
        here = PathFinder.find_spec(top, [str(self.folder)])
        if here is None:
            return False
        loaded = sys.modules.get(top)
        ordinary = getattr(loaded, "__spec__", None) if loaded else find_spec(top)
        if ordinary is None:
            return True
        if here.origin is None:  # A bare folder gives way to any real module of its name.
            found_here = str(self.folder / top) in (ordinary.submodule_search_locations or ())
            return ordinary.origin is None and not found_here
        return Path(ordinary.origin or "").resolve() != Path(here.origin).resolve()


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)

    def set_data(self, path: str, data: Any, *, _mode: int = 0) -> None:
        """Cache no bytecode: it would hide an edit made within the same second."""
