"""Keeps the editor's diagnostics in step with the buffers."""

import asyncio
import os
from collections.abc import Callable, Iterable
from functools import cache

from lsprotocol import types

from touba.diagnostics import Diagnostic, Label
from touba.documents.collector import collector_paused
from touba.lsp.text import Text
from touba.lsp.workspace import Analysis, Workspace

_MOST_IN_A_FILE = 1_000
# Long enough for edits that are already on their way to be read first.
_PAUSE_SECONDS = 0.01
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}

Send = Callable[[types.PublishDiagnosticsParams], None]


class Converter:
    """Reads each file once, however many diagnostics point into it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.file: Callable[[str], str] = cache(os.path.realpath)
        self.text: Callable[[str], Text] = cache(workspace.text)

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        lines = (found.message, found.primary.message, found.help)
        related = [
            types.DiagnosticRelatedInformation(self._location(it), it.message)
            for it in found.related
        ]
        return types.Diagnostic(
            range=self._location(found.primary).range,
            message="\n".join(filter(None, lines)),
            severity=_SEVERITIES[found.severity],
            code=found.code,
            source="touba",
            related_information=related or None,
        )

    def _location(self, label: Label) -> types.Location:
        file = self.file(label.span.file)
        return types.Location(self._workspace.uri(file), self.text(file).range(label.span))


class Publisher:
    def __init__(self, workspace: Workspace, send: Send) -> None:
        self._workspace, self._send = workspace, send
        self._shown: dict[str, types.PublishDiagnosticsParams] = {}
        """By file, the diagnostics that the editor is showing."""
        self._sources: set[Analysis] = set()
        """The analyses that those came from."""
        self._edited: str | None = None
        self._owed: set[str] = set()
        """The files to publish, whether or not their diagnostics have changed."""
        self._touched: set[str] = set()
        """The files to publish if their diagnostics have changed."""
        self._task: asyncio.Task[None] | None = None

    def refresh(self, edited: str | None = None) -> None:
        """Start again after a change. The file that was edited last is published first."""
        if edited:
            self._edited = edited
            self._owed.add(edited)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        workspace = self._workspace
        groups: list[list[str]] = []
        edited = await self._last_edit()
        while stale := workspace.buffers.keys() - workspace.analyses.keys():
            if edited:
                groups = [[edited]] if edited in stale else []
            groups, edited = groups or workspace.groups(sorted(stale)), None
            files = [file for file in groups.pop() if file in stale]
            if files:
                with collector_paused():
                    workspace.analyse(files)
                self._owed.update(files)
                self._publish(files)
                edited = await self._last_edit()
        self._publish()

    async def _last_edit(self) -> str | None:
        """Waits out a burst, so that files which are opened together are checked together."""
        edited = None
        await asyncio.sleep(_PAUSE_SECONDS / 10)
        while self._edited:
            edited, self._edited = self._edited, None
            await asyncio.sleep(_PAUSE_SECONDS)
        return edited

    def _publish(self, only: list[str] | None = None) -> None:
        workspace, convert = self._workspace, Converter(self._workspace)
        analyses = dict.fromkeys(workspace.analyses.values())
        for analysis in self._sources.symmetric_difference(analyses):
            self._touched.update(analysis.faults)
        self._sources = set(analyses)
        for file in only or sorted(self._owed | self._touched):
            faults = _worst_of_each(it for each in analyses for it in each.faults.get(file, ()))
            diagnostics = [convert.diagnostic(it) for it in faults[:_MOST_IN_A_FILE]]
            buffer = workspace.buffers.get(file)
            version = buffer.version if buffer else None
            new = types.PublishDiagnosticsParams(workspace.uri(file), diagnostics, version)
            old = self._shown.pop(file, None)
            if old and old.uri != new.uri:  # It was opened or closed through a link.
                self._send(types.PublishDiagnosticsParams(old.uri, []))
            shown = old.diagnostics if old and old.uri == new.uri else []
            if file in self._owed or diagnostics != shown:
                self._send(new)
            if diagnostics:
                self._shown[file] = new
            self._owed.discard(file)
            self._touched.discard(file)


def _worst_of_each(faults: Iterable[Diagnostic]) -> list[Diagnostic]:
    """A fault that several open programs share is shown once, at its worst."""
    worst: dict[object, Diagnostic] = {}
    for fault in faults:
        key = fault.code, fault.primary.span[1:], fault.message
        if key not in worst or fault.severity == "error":
            worst[key] = fault
    return list(worst.values())
