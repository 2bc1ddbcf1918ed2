"""Gathering the traces in files and folders."""

import os
from collections.abc import Iterable
from pathlib import Path

from attrs import Factory, define

from touba.audit.influence import Influence
from touba.diagnostics import ToubaError
from touba.trace.reading import SEAL_LOG_NAME, holds_trace, read_json, trace_from, trace_within


@define
class Collection:
    influence: Influence = Factory(Influence)
    passed_over: list[Path] = Factory(list)
    """What a folder holds besides traces."""
    faults: list[ToubaError] = Factory(list)
    """Traces that could not be read, or only in part. Each may hide a link."""
    sealed_folders: list[Path] = Factory(list)
    """Those that hold a `seals.log`."""

    def find(self, paths: Iterable[Path]) -> dict[Path, bool]:
        """The files to read, each with whether it was named outright."""
        found: dict[Path, bool] = {}
        for path in paths:
            if os.path.isdir(path):
                found |= {it: found.get(it, False) for it in self._files_under(path)}
            else:
                found[path] = True
        return found

    def _files_under(self, root: Path) -> list[Path]:
        def unreadable(error: OSError) -> None:
            message = f"cannot read {error.filename}: {error.strerror}"
            self.faults.append(ToubaError("AuditFileUnreadable", message))

        files: list[Path] = []
        visited = {os.path.realpath(root)}
        for folder, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
            for name in sorted(names):
                path = Path(folder, name)
                # Opening a pipe would wait for ever. A broken link is read, to be reported.
                regular = os.path.isfile(path) or not os.path.exists(path)
                wanted = regular and (name.lower().endswith(".json") or holds_trace(path))
                if name == SEAL_LOG_NAME:
                    self.sealed_folders.append(path.parent)
                else:
                    (files if wanted else self.passed_over).append(path)
            real = {os.path.realpath(Path(folder, name)): name for name in folders}
            folders[:] = sorted(name for path, name in real.items() if path not in visited)
            visited.update(real)
        return files

    def read(self, path: Path, *, named: bool) -> None:
        try:
            value = read_json(path)
            if not named and trace_within(value) is None:
                self.passed_over.append(path)
                return
            trace = trace_from(value, str(path))
        except ToubaError as error:
            self.faults.append(error.with_traceback(None))
            return
        self.influence.add(trace)
        self.faults += [ToubaError("TraceInvalid", f"{path}: {note}") for note in trace.notes]
