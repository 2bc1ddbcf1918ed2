"""`toubac lsp` as a process, spoken to over stdio."""

import asyncio

import pytest
import pytest_lsp
from lsprotocol import types

from tests.lsp.samples import MAIN, STORE, applied, at, write_project
from tests.project import BIN

pytestmark = pytest.mark.asyncio
SERVER = pytest_lsp.ClientServerConfig(server_command=[str(BIN / "toubac"), "lsp", "--stdio"])


@pytest.fixture
def root(tmp_path):
    write_project(tmp_path / "café au lait")
    return tmp_path / "café au lait"


@pytest_lsp.fixture(config=SERVER)
async def client(lsp_client: pytest_lsp.LanguageClient, root):
    await lsp_client.initialize_session(
        types.InitializeParams(types.ClientCapabilities(), root_uri=root.as_uri())
    )
    yield
    await lsp_client.shutdown_session()
    assert lsp_client.messages == []


class Document:
    def __init__(self, client, uri, text):
        self.client, self.uri, self.text, self.version = client, uri, text, 1
        self.id = types.TextDocumentIdentifier(uri)
        item = types.TextDocumentItem(uri, "touba", 1, text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def change(self, text):
        self.text, self.version = text, self.version + 1
        identifier = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(identifier, [change])
        )

    def at(self, marked):
        return {"text_document": self.id, "position": types.Position(*at(self.text, marked))}


async def shown(client, uri, *codes):
    """Wait until the editor shows exactly these codes on a file."""
    async with asyncio.timeout(60):
        while uri not in client.diagnostics or {it.code for it in client.diagnostics[uri]} != {
            *codes
        }:
            await asyncio.sleep(0.005)
    return client.diagnostics[uri]


async def test_diagnostics_follow_edits_across_imports(client, root):
    main, path = Document(client, (root / "main.tb").as_uri(), MAIN), root / "shop" / "store.tb"
    await shown(client, main.uri)

    store = Document(client, path.as_uri(), STORE.replace("item", "name"))
    [fault] = await shown(client, main.uri, "UnknownExpressionField")
    assert (fault.range.start.line, fault.range.start.character) == at(MAIN, "++ |order.item")
    store.change(STORE)
    await shown(client, main.uri)

    store.change(STORE.replace("give found", "give 1"))
    await shown(client, store.uri, "IncompatibleExpressionType")
    client.text_document_did_close(types.DidCloseTextDocumentParams(store.id))
    await shown(client, store.uri)

    def tell_of(kind):
        event = types.FileEvent(store.uri, kind)
        client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    path.unlink()
    tell_of(types.FileChangeType.Deleted)
    await shown(client, main.uri, "ImportModuleNotFound")
    path.write_text(STORE + "memory\n")
    tell_of(types.FileChangeType.Created)
    await shown(client, main.uri)
    await shown(client, store.uri, "ParseError")
    client.text_document_did_close(types.DidCloseTextDocumentParams(main.id))
    await shown(client, store.uri)

    new = Document(client, "untitled:Untitled-1", "memory Notes\n# \ud800")
    await shown(client, new.uri, "MissingModule")


async def test_each_request_on_an_unsaved_buffer(client, root):
    main = Document(client, (root / "new.tb").as_uri(), MAIN.replace("    uses Fetch\n", ""))
    store = (root / "shop" / "store.tb").as_uri()
    [fault] = await shown(client, main.uri, "CapabilityNotDeclaredInUses")
    asked = types.CodeActionParams(main.id, fault.range, types.CodeActionContext([fault]))
    [fix] = await client.text_document_code_action_async(asked)
    asked.context.only = [types.CodeActionKind.SourceFixAll]
    assert not await client.text_document_code_action_async(asked)
    main.change(applied(main.text, fix.edit.changes[main.uri]))
    await shown(client, main.uri)

    item = main.at("order.|item")
    [declared] = await client.text_document_definition_async(types.DefinitionParams(**item))
    assert (declared.uri, declared.range.start) == (store, types.Position(*at(STORE, "|item is")))
    asked = types.ReferenceParams(context=types.ReferenceContext(True), **item)
    uses = await client.text_document_references_async(asked)
    assert [it.uri.rpartition("/")[2] for it in uses] == [
        "store.tb",
        "main.tb",
        "new.tb",
        "store.tb",
    ]
    hover = await client.text_document_hover_async(types.HoverParams(**item))
    assert ("item as Text" in hover.contents.value, hover.range.start) == (True, item["position"])
    offered = await client.text_document_completion_async(types.CompletionParams(**item))
    assert [it.label for it in offered.items] == ["item", "size", "parts"]
    symbols = await client.text_document_document_symbol_async(types.DocumentSymbolParams(main.id))
    assert [it.name for it in symbols] == ["Clerk", "Serve"]

    asked = types.DocumentFormattingParams(main.id, types.FormattingOptions(2, True))
    main.change(MAIN.replace("    ", "\t") + "# 😀")
    assert applied(main.text, await client.text_document_formatting_async(asked)) == MAIN + "# 😀\n"
    main.change(MAIN + "(")
    assert not await client.text_document_formatting_async(asked)
