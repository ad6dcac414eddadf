"""The requests that the server answers."""

import contextlib
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from nesalc.diagnostics import InputError
from nesalc.lsp import navigation
from nesalc.lsp.checking import check_property
from nesalc.lsp.completion import completions
from nesalc.lsp.document import Document
from nesalc.lsp.hover import documentation, signature
from nesalc.lsp.protocol import Protocol
from nesalc.semantics import Source
from nesalc.syntax import ast
from nesalc.syntax.formatter import format_source, with_line_ends_of
from nesalc.version import VERSION

CHECK_COMMAND = "nesalc.check"


class Server(LanguageServer):
    protocol: Protocol

    def __init__(self) -> None:
        super().__init__("nesalc", VERSION, protocol_cls=Protocol)
        self.documents: dict[str, Document] = {}

    def refresh(self, uri: str) -> None:
        opened = self.workspace.get_text_document(uri)
        document = Document(uri, Source(opened.source, Path(opened.path)), opened.position_codec)
        self.documents[uri] = document
        self.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, document.diagnostics(), opened.version)
        )


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    ls.refresh(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    ls.refresh(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    for uri in ls.documents:  # Any of them may import the saved file.
        ls.refresh(uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    ls.documents.pop(params.text_document.uri, None)
    ls.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    document = ls.documents[params.text_document.uri]
    if (found := document.reference_at(params.position)) is None:
        return None
    text = f"```nesal\n{signature(found.symbol)}\n```\n{documentation(found.symbol)}".rstrip()
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, text), document.range(found.place))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def definition(ls: Server, params: types.DefinitionParams) -> types.Location | None:
    document = ls.documents[params.text_document.uri]
    found = document.reference_at(params.position)
    if found is None or found.symbol.source is None or found.symbol.place is None:
        return None
    return document.location(found.symbol.source, found.symbol.place)


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
def references(ls: Server, params: types.ReferenceParams) -> list[types.Location] | None:
    document = ls.documents[params.text_document.uri]
    if (found := document.reference_at(params.position)) is None:
        return None
    return [
        document.location(document.source, place)
        for place in navigation.uses(document, found.symbol)
        if params.context.include_declaration or place is not found.symbol.place
    ]


@server.feature(types.TEXT_DOCUMENT_RENAME)
def rename(ls: Server, params: types.RenameParams) -> types.WorkspaceEdit | None:
    document = ls.documents[params.text_document.uri]
    found = document.reference_at(params.position)
    return None if found is None else navigation.rename(document, found.symbol, params.new_name)


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=['"', "."]))
def complete(ls: Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    return completions(ls.documents[params.text_document.uri], params.position)


@server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def symbols(ls: Server, params: types.DocumentSymbolParams) -> list[types.DocumentSymbol]:
    return navigation.outline(ls.documents[params.text_document.uri])


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def formatting(ls: Server, params: types.DocumentFormattingParams) -> list[types.TextEdit] | None:
    document = ls.documents[params.text_document.uri]
    if document.analysis.program.errors:
        return None
    text, formatted = document.source.text, format_source(document.source)
    replacement = with_line_ends_of(ls.workspace.get_text_document(document.uri).source, formatted)
    return [] if formatted == text else [types.TextEdit(document.range(ast.Node(0, len(text))), replacement)]


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
def lenses(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens]:
    document = ls.documents[params.text_document.uri]
    return [
        types.CodeLens(
            document.range(node.name), types.Command("Check", CHECK_COMMAND, arguments=[document.uri, node.name.text])
        )
        for node in document.analysis.program.declarations
        if isinstance(node, ast.Property)
    ]


@server.command(CHECK_COMMAND)
async def check(ls: Server, uri: str, name: str) -> str:
    source = ls.documents[uri].source
    kind, message = types.MessageType.Warning, f"save the file to check {name}"
    with contextlib.suppress(InputError):
        if Source.read(source.path).text == source.text:
            kind, message = await check_property(source.path, name)
    ls.window_show_message(types.ShowMessageParams(kind, message))
    return message
