"""Connects the protocol's messages to the workspace."""

from collections.abc import Callable, Sequence
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from touba.diagnostics import ToubaError
from touba.documents.collector import collector_paused
from touba.lsp import edits
from touba.lsp.completion import completions
from touba.lsp.diagnostics import Publisher
from touba.lsp.hover import describe
from touba.lsp.navigation import Target, references, target_at
from touba.lsp.outline import outline
from touba.lsp.workspace import Analysis, Workspace, path_of

F = TypeVar("F", bound=Callable[..., Any])

_FEATURES: list[tuple[str, Any, Callable[..., Any]]] = []


class Server(LanguageServer):
    def __init__(self, roots: Sequence[Path]) -> None:
        # Whole texts: pygls would misplace a partial change that comes after a U+2028.
        super().__init__("touba", version("touba"), types.TextDocumentSyncKind.Full)
        self.sources = Workspace(roots)
        self.publisher = Publisher(self.sources, self.text_document_publish_diagnostics)
        self.was_shut_down = False
        for method, options, handler in _FEATURES:
            self.feature(method, options)(handler)

    def supports(self, capability: str) -> bool:
        found: object = self.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return bool(found)

    @property
    def folders(self) -> list[Path]:
        uris = [it.uri for it in self.workspace.folders.values()] or [self.workspace.root_uri]
        return [Path(path_of(uri)) for uri in uris if uri]

    def refresh(self, uri: str) -> None:
        self.publisher.refresh(self.sources.file(uri))

    def target(self, params: Any) -> tuple[Analysis, Target | None]:
        file = self.sources.file(params.text_document.uri)
        analysis = self.sources.analysis(file)
        return analysis, target_at(analysis, self.sources.text(file).place(params.position))


def serve(roots: Sequence[Path]) -> int:
    """Until the editor leaves. Gives the exit status that the protocol asks for."""
    server = Server(roots)
    server.start_io()
    return 0 if server.was_shut_down else 1


def _on(method: str, options: Any = None) -> Callable[[F], F]:
    def register(handler: F) -> F:
        @wraps(handler)
        def answer(ls: Server, params: Any) -> Any:
            try:
                with collector_paused():
                    return handler(ls, params)
            except ToubaError:
                return None  # A closed file that cannot be read, or one past a limit.

        _FEATURES.append((method, options, answer))
        return handler

    return register


@_on(types.INITIALIZE)
def _initialize(ls: Server, params: types.InitializeParams) -> None:
    encoding = ls.workspace.position_encoding or types.PositionEncodingKind.Utf16
    ls.sources.encoding = types.PositionEncodingKind(encoding).value


@_on(types.INITIALIZED)
def _initialized(ls: Server, params: types.InitializedParams) -> None:
    if ls.supports("workspace.did_change_watched_files.dynamic_registration"):
        watch = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher("**/*.tb")])
        request = types.Registration("sources", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, watch)
        ls.client_register_capability(types.RegistrationParams([request]))


@_on(types.SHUTDOWN)
def _shutdown(ls: Server, params: None) -> None:
    ls.was_shut_down = True


@_on(types.TEXT_DOCUMENT_DID_OPEN)
@_on(types.TEXT_DOCUMENT_DID_CHANGE)
def _edited(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    document = ls.workspace.get_text_document(params.text_document.uri)
    ls.sources.put(document.uri, document.source, document.version)
    ls.refresh(document.uri)


@_on(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.sources.close(params.text_document.uri)
    ls.refresh(params.text_document.uri)


@_on(types.TEXT_DOCUMENT_DID_SAVE)
def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    # For editors that watch no files, this is when changes on disk are noticed.
    ls.sources.changed([params.text_document.uri])
    ls.refresh(params.text_document.uri)


@_on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _changed_on_disk(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    ls.sources.changed(change.uri for change in params.changes)
    ls.publisher.refresh()


@_on(types.TEXT_DOCUMENT_DEFINITION)
def _definition(ls: Server, params: types.DefinitionParams) -> list[types.Location] | None:
    analysis, target = ls.target(params)
    if target is None or target.declared is None:
        return None
    return ls.sources.locations([analysis.located(target.declared)])


@_on(types.TEXT_DOCUMENT_REFERENCES)
def _references(ls: Server, params: types.ReferenceParams) -> list[types.Location] | None:
    analysis, target = ls.target(params)
    if target is None or target.declared is None:
        return None
    declared = [analysis.located(target.declared)] * params.context.include_declaration
    return ls.sources.locations(declared + references(ls.sources, ls.folders, analysis, target))


@_on(types.TEXT_DOCUMENT_HOVER)
def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    analysis, target = ls.target(params)
    if target is None or (markdown := describe(analysis, target)) is None:
        return None
    [name] = ls.sources.locations([analysis.located(target.token.span)])
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, markdown), name.range)


@_on(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def _outline(
    ls: Server, params: types.DocumentSymbolParams
) -> list[types.DocumentSymbol] | list[types.SymbolInformation]:
    uri = params.text_document.uri
    file = ls.sources.file(uri)
    symbols = outline(ls.sources.tree(file), ls.sources.text(file))
    if ls.supports("text_document.document_symbol.hierarchical_document_symbol_support"):
        return symbols
    return [
        types.SymbolInformation(name=it.name, kind=it.kind, location=types.Location(uri, it.range))
        for it in symbols
    ]


@_on(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["."]))
def _completion(ls: Server, params: types.CompletionParams) -> types.CompletionList:
    file = ls.sources.file(params.text_document.uri)
    place = ls.sources.text(file).place(params.position)
    return types.CompletionList(False, completions(ls.sources, file, place))


@_on(types.TEXT_DOCUMENT_FORMATTING)
def _formatting(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    return edits.formatting(ls.sources, ls.sources.file(params.text_document.uri))


@_on(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([types.CodeActionKind.QuickFix]))
def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    # A fix grants authority, so it must never be among the actions that run on save.
    if params.context.only and types.CodeActionKind.QuickFix not in params.context.only:
        return []
    return edits.quick_fixes(ls.sources, ls.sources.file(params.text_document.uri), params.range)
