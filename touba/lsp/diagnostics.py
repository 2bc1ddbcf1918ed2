"""Keeps the editor's diagnostics in step with the buffers."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from lsprotocol import types

from touba.diagnostics import Diagnostic, Label
from touba.lsp.text import Text
from touba.lsp.workspace import Workspace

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
        self._shown: dict[str, list[types.Diagnostic]] = {}
        """By URI, what the editor is showing."""
        self._owed: dict[str, None] = {}
        """The open files to publish, the latest edited last."""
        self._task: asyncio.Task[None] | None = None

    def refresh(self, edited: str) -> None:
        """Start again after a change to the file `edited`."""
        workspace = self._workspace
        self._owed |= dict.fromkeys(it for it in workspace.buffers if it not in workspace.analyses)
        self._owed.pop(edited, None)
        self._owed[edited] = None
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        while self._owed:
            file, _ = self._owed.popitem()
            if file in self._workspace.buffers:
                self._workspace.analysis(file)
                self._publish(self._workspace.uri(file), self._gathered(file).get(file, []))
                await asyncio.sleep(_PAUSE_SECONDS / 10)
        by_uri = {self._workspace.uri(file): it for file, it in self._gathered().items()}
        for uri in {**self._shown, **by_uri}:
            if by_uri.get(uri, []) != self._shown.get(uri, []):
                self._publish(uri, by_uri.get(uri, []))

    def _gathered(self, only: str | None = None) -> dict[str, list[types.Diagnostic]]:
        """By file. A fault that several open programs share is there once, at its worst."""
        convert = Converter(self._workspace)
        faults: dict[str, dict[object, Diagnostic]] = defaultdict(dict)
        for analysis in self._workspace.analyses.values():
            for found in analysis.compilation.diagnostics:
                file = convert.file(found.file)
                key = found.code, found.primary.span[1:], found.message
                if only in (None, file) and (key not in faults[file] or found.severity == "error"):
                    faults[file][key] = found
        return {
            file: [convert.diagnostic(it) for it in [*found.values()][:_MOST_IN_A_FILE]]
            for file, found in faults.items()
        }

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        self._shown[uri] = diagnostics
        if not diagnostics:
            del self._shown[uri]
        buffer = self._workspace.buffers.get(self._workspace.file(uri))
        version = buffer.version if buffer else None
        self._send(types.PublishDiagnosticsParams(uri, diagnostics, version))
