"""What can be typed at the cursor. The text there seldom parses, so this reads tokens."""

import re
from collections.abc import Iterable

from lsprotocol import types
from lsprotocol.types import CompletionItem, CompletionItemKind

from nesalc.diagnostics import InputError
from nesalc.ir.printer import field_text
from nesalc.ir.records import RecordType
from nesalc.lsp.document import Document
from nesalc.lsp.hover import documentation, signature
from nesalc.networks import tensor_names
from nesalc.semantics.symbols import Kind, Symbol
from nesalc.syntax import ast
from nesalc.syntax.lexer import tokenize
from nesalc.syntax.standard import module_names
from nesalc.syntax.words import RESERVED, SOFT_KEYWORDS

_IN_TENSOR_NAME = re.compile(r'network[^"]*"(?P<path>[^"]*)"\s*(?:from\s*"[^"]*"\s*)?(?:from|to)\s*"(?P<typed>[^"\n]*)')
_IN_CATEGORY = re.compile(r'(?:\.|\bwith\s+)(?P<field>\w+)\s*(?:[=!]?=|≠)\s*"(?P<typed>[^"]*)$')
_KINDS = {
    Kind.NETWORK: CompletionItemKind.Class,
    Kind.DATA: CompletionItemKind.Value,
    Kind.RECORD: CompletionItemKind.Struct,
}


def completions(document: Document, position: types.Position) -> list[CompletionItem]:
    offset = document.offset(position)
    declarations = document.analysis.program.declarations
    start = max((each.start for each in declarations if each.start < offset), default=0)
    typed = document.source.text[start:offset]
    if match := _IN_TENSOR_NAME.fullmatch(typed):
        return _tensors(document, match["path"], ast.Node(offset - len(match["typed"]), offset))
    if re.fullmatch(r"import\s+\w*", typed):
        return [CompletionItem(name, kind=CompletionItemKind.Module) for name in module_names() if name != "prelude"]
    line = typed.rpartition("\n")[2]
    records = [each.value for each in document.analysis.symbols.values() if isinstance(each.value, RecordType)]
    fields = [field for record in records for field in record.fields]
    if match := _IN_CATEGORY.search(line):
        texts = dict.fromkeys(text for field in fields if field.name == match["field"] for text in field.categories)
        return _strings(document, texts, ast.Node(offset - len(match["typed"]), offset))
    if "#" in line or line.count('"') % 2:
        return []
    if re.search(r"(?:(?:[^\W\d]\w*|[])])\.|\bwith\s+)\w*$", line):
        details = {field.name: field_text(field) for field in fields}
        return [CompletionItem(name, kind=CompletionItemKind.Field, detail=text) for name, text in details.items()]
    if line.endswith("."):
        return []  # Within a number.
    visible = {
        name: _item(symbol)
        for name, symbol in document.analysis.symbols.items()
        if not (symbol.source is document.source and symbol.place and symbol.place.start >= offset)
    }
    earlier = [token.value for token in tokenize(typed) if token.type == "NAME" and token.end_pos != len(typed)]
    own = {name: CompletionItem(name, kind=CompletionItemKind.Variable) for name in earlier[1:]}
    keywords = {word: CompletionItem(word, kind=CompletionItemKind.Keyword) for word in RESERVED + SOFT_KEYWORDS}
    return list((keywords | own | visible).values())


def _item(symbol: Symbol) -> CompletionItem:
    kind = CompletionItemKind.Function if symbol.is_function else _KINDS.get(symbol.kind, CompletionItemKind.Constant)
    return CompletionItem(symbol.name, kind=kind, detail=signature(symbol), documentation=documentation(symbol) or None)


def _tensors(document: Document, path: str, typed: ast.Node) -> list[CompletionItem]:
    try:
        return _strings(document, tensor_names(document.source.path.parent / path), typed)
    except InputError:
        return []


def _strings(document: Document, names: Iterable[str], typed: ast.Node) -> list[CompletionItem]:
    """They may hold `/` or a space, where an editor would start a new word, so each item says what it replaces."""
    where = document.range(typed)
    return [
        CompletionItem(name, kind=CompletionItemKind.Field, sort_text=f"{i:06}", text_edit=types.TextEdit(where, name))
        for i, name in enumerate(names)
    ]
