"""Where pygls departs from the Language Server Protocol."""

import re
from collections.abc import Generator, Iterable
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol, lsp_method
from pygls.workspace import PositionCodec

_LINE_END = re.compile(r"\r\n?|\n")


class Protocol(LanguageServerProtocol):
    @property
    def exit_status(self) -> int:
        """pygls raises this, and then swallows it."""
        return 0 if self._shutdown else 1

    @lsp_method(types.TEXT_DOCUMENT_DID_CHANGE)
    def lsp_text_document__did_change(self, params: types.DidChangeTextDocumentParams) -> Generator[Any, Any, None]:
        """pygls ends a line at U+2028 and at a form feed too, so it is given whole texts only."""
        document = self.workspace.get_text_document(params.text_document.uri)
        text = _edited(document.source, params.content_changes, document.position_codec)
        whole = [types.TextDocumentContentChangeWholeDocument(text)]
        yield from super().lsp_text_document__did_change(types.DidChangeTextDocumentParams(params.text_document, whole))

    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(self, params: types.ExecuteCommandParams) -> Any:  # type: ignore[override]
        """pygls runs a command in a second task, which cancelling the request does not reach."""
        if (command := self.fm.commands.get(params.command)) is None:
            raise JsonRpcInvalidParams(f"there is no command `{params.command}`")
        try:
            running = command(*params.arguments or ())
        except TypeError as error:
            raise JsonRpcInvalidParams(str(error)) from None
        return await running

    def handle_message(self, message: Any) -> None:
        """pygls leaves a request after `shutdown` unanswered."""
        if self._shutdown and hasattr(message, "id") and hasattr(message, "method"):
            self._send_response(message.id, error=JsonRpcInvalidRequest("the server is shut down").to_response_error())
        else:
            super().handle_message(message)


def _edited(text: str, changes: Iterable[types.TextDocumentContentChangeEvent], codec: PositionCodec) -> str:
    for change in changes:
        if isinstance(change, types.TextDocumentContentChangePartial):
            lines = [(0, 0), *(match.span() for match in _LINE_END.finditer(text)), (len(text), len(text))]
            start, end = (_offset(text, lines, each, codec) for each in (change.range.start, change.range.end))
            text = text[:start] + change.text + text[end:]
        else:
            text = change.text
    return text


def _offset(text: str, breaks: list[tuple[int, int]], position: types.Position, codec: PositionCodec) -> int:
    if position.line + 1 >= len(breaks):
        return len(text)
    start, end = breaks[position.line][1], breaks[position.line + 1][0]
    return start + column_of(text[start:end], position.character, codec)


def column_of(line: str, units: int, codec: PositionCodec) -> int:
    """The characters before a place that the editor counts in its own units. Past the end means the end."""
    within = codec.position_from_client_units([f"{line}\n"], types.Position(0, units))
    return min(within.character, len(line))
