import asyncio
import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcException

import nesalc
from tests.support.programs import write_hard_program, write_network

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROGRAM = """import classification
network f = "net.onnx"
# The radius.
const 𝜀 = 1 / 4

property lead(x):
  { -𝜀 <= x <= 𝜀 }
  y <- f(x)
  { margin(y, 2) >= -𝜀 }
"""
SERVER = pytest_lsp.ClientServerConfig(
    [sys.executable, "-m", "nesalc", "lsp"], server_env={"PYTHONPATH": str(Path(nesalc.__file__).parent.parent)}
)


@pytest_lsp.fixture(config=SERVER, scope="module", loop_scope="module")
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code")))
    yield
    await lsp_client.shutdown_session()


class Editor:
    def __init__(self, client, folder):
        write_network(folder)
        self.client, self.path = client, folder / "a b.nesal"
        self.document = types.TextDocumentIdentifier(self.path.as_uri())

    async def open(self, text=PROGRAM):
        self.text = text
        self.path.write_text(text, encoding="utf-8")
        item = types.TextDocumentItem(self.document.uri, "nesal", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self._diagnostics()

    async def change(self, text):
        self.text = text
        version = types.VersionedTextDocumentIdentifier(version=2, uri=self.document.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(version, [change]))
        return await self._diagnostics()

    async def _diagnostics(self):
        return list((await self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)).diagnostics)

    def after(self, text):
        *above, line = self.text[: self.text.index(text) + len(text)].split("\n")
        return types.Position(len(above), len(line.encode("utf-16-le")) // 2)

    async def hover(self, text):
        params = types.HoverParams(self.document, self.after(text))
        return (await self.client.text_document_hover_async(params)).contents.value

    async def complete(self, text):
        await self.change(text)
        params = types.CompletionParams(self.document, self.after(text))
        return {item.label for item in await self.client.text_document_completion_async(params)}

    async def rename(self, text, name):
        params = types.RenameParams(text_document=self.document, position=self.after(text), new_name=name)
        return (await self.client.text_document_rename_async(params)).changes[self.document.uri]


@pytest.fixture
def editor(client, tmp_path):
    return Editor(client, tmp_path)


async def test_diagnostics_follow_the_text(editor):
    (error,) = await editor.open(PROGRAM.replace("margin", "margn"))
    assert error.range.end == editor.after("margn")
    assert "did you mean `margin`" in error.message
    assert await editor.change(PROGRAM) == []


async def test_hover(editor):
    await editor.open()
    assert "network f(input: real[2]) -> output: real[3]" in await editor.hover("<- f")
    assert "y: real[3]" in await editor.hover("margin(y")
    assert await editor.hover("x <= 𝜀") == "```nesal\nconst 𝜀 = 0.25\n```\nThe radius."
    assert "def margin(y, c)" in await editor.hover("margin")


async def test_definition_and_references(editor, client):
    await editor.open()
    own = await client.text_document_definition_async(types.DefinitionParams(editor.document, editor.after("f(x")))
    assert own.range.end == editor.after("lead(x")
    other = await client.text_document_definition_async(types.DefinitionParams(editor.document, editor.after("marg")))
    assert other.uri.endswith("/classification.nesal")
    params = types.ReferenceParams(types.ReferenceContext(False), editor.document, editor.after("lead(x"))
    assert [each.range.start.line for each in await client.text_document_references_async(params)] == [6, 7]


async def test_completion(editor):
    await editor.open()
    assert "hidden_0" in await editor.complete('network f = "net.onnx" to "hi')
    assert await editor.complete('network f = "absent.onnx" to "') == set()
    assert "robustness" in await editor.complete("import ")
    assert {"x", "y", "𝜀", "margin", "argmax", "not"} <= await editor.complete(PROGRAM[: PROGRAM.index("margin")])


async def test_rename(editor):
    await editor.open()
    ends = [edit.range.end for edit in await editor.rename("const 𝜀", "radius")]
    assert ends == [editor.after(text) for text in ("const 𝜀", "{ -𝜀", "x <= 𝜀", ">= -𝜀")]
    for place, name in [("const 𝜀", "x"), ("lead(x", "𝜀"), ("lead(x", "for"), ("margin", "other")]:
        with pytest.raises(JsonRpcException):
            await editor.rename(place, name)


async def test_symbols_and_formatting(editor, client):
    await editor.open(PROGRAM.replace(" <= ", "<="))
    symbols = await client.text_document_document_symbol_async(types.DocumentSymbolParams(editor.document))
    assert [symbol.name for symbol in symbols] == ["f", "𝜀", "lead"]
    params = types.DocumentFormattingParams(editor.document, types.FormattingOptions(2, True))
    (edit,) = await client.text_document_formatting_async(params)
    assert (edit.new_text, edit.range.end) == (PROGRAM, editor.after(editor.text))


async def test_the_lens_checks_a_property_without_blocking(editor, client):
    await editor.open()
    (lens,) = await client.text_document_code_lens_async(types.CodeLensParams(editor.document))
    command = types.ExecuteCommandParams(lens.command.command, lens.command.arguments)
    checking = asyncio.create_task(client.workspace_execute_command_async(command))
    await asyncio.sleep(0)
    assert await editor.hover("margin")
    assert not checking.done()
    assert await checking == "lead: holds"
    await editor.change(PROGRAM + "\n")
    assert "save" in await client.workspace_execute_command_async(command)


@pytest.mark.parametrize("odd", ["\u2028", "\f", "\x85"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
async def test_an_edit_lands_where_the_editor_made_it(editor, client, odd, line_end):
    await editor.open(f"# a{odd}b{line_end}const 𝜀 = 1{line_end}const b = 2")

    def change(line, start, end, text):
        where = types.Range(types.Position(line, start), types.Position(line, end))
        return types.TextDocumentContentChangePartial(where, text)

    changes = [change(1, 11, 12, "7"), change(1, 99, 99, "5"), change(2, 99, 99, "3"), change(9, 0, 0, "4")]
    version = types.VersionedTextDocumentIdentifier(version=2, uri=editor.document.uri)
    client.text_document_did_change(types.DidChangeTextDocumentParams(version, changes))
    assert await editor._diagnostics() == []
    editor.text = "\nconst 𝜀 = 75\nconst b = 234"
    assert "= 75" in await editor.hover("const 𝜀")
    assert "= 234" in await editor.hover("const b")


async def test_a_cancelled_check_ends(editor, client):
    async def until(condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.02)

    await editor.open(write_hard_program(editor.path.parent).read_text())
    server = psutil.Process(client._server.pid)
    command = types.ExecuteCommandParams("nesalc.check", [editor.document.uri, "hard"])
    checking = asyncio.wrap_future(client.protocol.send_request(types.WORKSPACE_EXECUTE_COMMAND, command, msg_id="it"))
    await until(server.children)
    client.protocol.notify(types.CANCEL_REQUEST, types.CancelParams("it"))
    with pytest.raises(JsonRpcException, match="cancel"):
        await checking
    assert not server.children()


@pytest.mark.parametrize(("requests", "status"), [([], 1), (["shutdown", "shutdown"], 0)])
async def test_the_exit_status_says_whether_it_was_shut_down(requests, status):
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        *({"id": number, "method": method} for number, method in enumerate(requests, 1)),
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **message}) for message in messages]
    script = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    done = subprocess.run(SERVER.server_command, input=script.encode(), env=SERVER.server_env, capture_output=True)
    assert done.returncode == status
    assert done.stdout.count(b'"id"') == 1 + len(requests)
