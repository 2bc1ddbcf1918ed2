"""What the seals say about the traces that an answer is drawn from."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from attrs import Factory, define

from touba.audit.lines import Line
from touba.diagnostics.phrases import counted
from touba.trace.reading import SEAL_LOG_NAME

_MOST_FAULTS = 200


@define
class SealReport:
    faults: list[str] = Factory(list)
    fault_count: int = 0
    heads: dict[str, str] = Factory(dict)
    """By folder."""

    @property
    def warnings(self) -> list[str]:
        said = [f"seal check: {fault}" for fault in self.faults]
        if left := self.fault_count - len(self.faults):
            said.append(
                f"seal check: {counted(left, 'more fault')}, which `touba seal check` names"
            )
        return said

    @property
    def verdict(self) -> str:
        if self.fault_count:
            return f"The seals show {counted(self.fault_count, 'fault')}."
        return "No sealed trace is changed or missing."

    def to_json(self) -> dict[str, Any]:
        return {"fault_count": self.fault_count, "faults": self.faults, "heads": self.heads}


def seal_line(report: SealReport) -> Line:
    return [("bad" if report.fault_count else "good", f"- seals: {report.verdict}")]


def check_seals(key_path: Path, files: Iterable[Path], folders: Iterable[Path] = ()) -> SealReport:
    """Each of `files` needs a seal, and so does every trace in `folders`."""
    from touba.trace.seal_check import FolderCheck
    from touba.trace.seal_keys import read_public

    key, report = read_public(key_path), SealReport()
    whole = {_shortest(it) for it in folders}
    names: dict[Path, set[str]] = defaultdict(set, {folder: set() for folder in whole})
    for file in files:
        real = _shortest(file)
        names[real.parent].add(real.name)
        # A link may stand where a sealed trace was.
        if os.path.islink(file) and os.path.lexists(file.with_name(SEAL_LOG_NAME)):
            names.setdefault(_shortest(file.parent), set())
    for folder in sorted(names):
        check = FolderCheck(folder, key)
        for fault in check.faults(required=names[folder]):
            if fault.kind != "unsealed" or folder in whole or fault.path.name in names[folder]:
                report.fault_count += 1
                if report.fault_count <= _MOST_FAULTS:
                    report.faults.append(str(fault))
        if check.head:
            report.heads[str(folder)] = check.head
    return report


def _shortest(path: Path) -> Path:
    """One spelling for each file. A trace is sealed where it really is, and not at a link to it."""
    real = Path(os.path.realpath(path))
    return real.relative_to(Path.cwd()) if real.is_relative_to(Path.cwd()) else real
