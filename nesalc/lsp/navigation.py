"""The outline, uses of a name, and renaming."""

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from nesalc.lsp.document import Document
from nesalc.semantics.symbols import Kind, Symbol
from nesalc.syntax import ast
from nesalc.syntax.words import RESERVED

_KINDS = {
    ast.Network: types.SymbolKind.Class,
    ast.Data: types.SymbolKind.Array,
    ast.Const: types.SymbolKind.Constant,
    ast.Definition: types.SymbolKind.Function,
    ast.RecordDeclaration: types.SymbolKind.Struct,
    ast.Property: types.SymbolKind.Property,
}


def outline(document: Document) -> list[types.DocumentSymbol]:
    return [
        types.DocumentSymbol(node.name.text, _KINDS[type(node)], document.range(node), document.range(node.name))
        for node in document.analysis.program.declarations
        if isinstance(node, ast.Named)
    ]


def uses(document: Document, symbol: Symbol) -> list[ast.Name]:
    """With the declaration, in source order."""
    return sorted((each.place for each in document.references if each.symbol is symbol), key=lambda name: name.start)


def rename(document: Document, symbol: Symbol, name: str) -> types.WorkspaceEdit:
    """Refuses where the new name could change what any name means."""
    if symbol.source is not document.source:
        raise JsonRpcInvalidParams(f"`{symbol.name}` is not declared in this file")
    if symbol.kind is Kind.FIELD:
        raise JsonRpcInvalidParams(f"models and tables know the field as `{symbol.value.column}`; keep that with `as`")
    if not name.isidentifier() or name in RESERVED:
        raise JsonRpcInvalidParams(f"`{name}` cannot be a name")
    if document.analysis.program.errors:
        raise JsonRpcInvalidParams("fix the syntax errors first, so that no use is missed")
    if name != symbol.name and _is_taken(document, symbol, name):
        raise JsonRpcInvalidParams(f"`{name}` is already in use")
    edits = [types.TextEdit(document.range(place), name) for place in uses(document, symbol)]
    return types.WorkspaceEdit(changes={document.uri: edits})


def _is_taken(document: Document, symbol: Symbol, name: str) -> bool:
    declarations = document.analysis.program.declarations
    if symbol.kind is Kind.PROPERTY:
        return any(isinstance(node, ast.Property) and node.name.text == name for node in declarations)
    if symbol.kind is Kind.LOCAL and symbol.place is not None:
        return any(node.start <= symbol.place.start < node.end and name in node.names for node in declarations)
    other = document.analysis.symbols.get(name)
    return (other is not None and not other.is_standard) or any(name in node.names for node in declarations)
