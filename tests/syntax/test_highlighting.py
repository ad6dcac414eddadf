"""Each highlighter, run by its real tokeniser, against the words of the Lark grammar."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from nesalc.semantics.builtins import BUILTINS
from nesalc.syntax import words
from nesalc.syntax.highlight import NesalLexer
from nesalc.syntax.lexer import literal_types
from nesalc.syntax.resources import GRAMMAR

KEYWORDS = {word for word in literal_types() if word.isalpha()}
OPERATORS = set(literal_types()) - KEYWORDS - set("()[]{},:.")
# A line, the part of it to look at, and the kind of that part.
CASES = [
    *((word, word, "keyword") for word in sorted(KEYWORDS - set(words.SOFT_KEYWORDS))),
    *((f"a {sign} b", sign, "operator") for sign in sorted(OPERATORS)),
    *((f"{name}(x)", name, "builtin") for name in BUILTINS),
    *((f"x + {number}", number, "number") for number in ("3", "0.05", ".5", "1e-3")),
    *((name, name, "plain") for name in (*words.SOFT_KEYWORDS, "format", "within", "x1", "εor", "sum")),
    ('"m" from "a"', "from", "keyword"),
    ('"m" to "a"', "to", "keyword"),
    ("x: real[2]", "real", "keyword"),
    *((f"x: {word}", word, "keyword") for word in ("int", "bool")),
    ("record A { n: bool }", "record", "keyword"),
    ('n as "N": bool', "as", "keyword"),
    *(("n: int from -LEAST to most,", word, "keyword") for word in ("int", "from", "to")),
    ("n: real to 1, k: bool", "to", "keyword"),
    ("n: real from 0 to 1, from: bool", "1", "number"),
    ("a with n = 1", "with", "keyword"),
    ("not with or n == 1", "with", "plain"),
    ("a.age", "age", "plain"),
    ('x "a # if"', '"a # if"', "string"),
    ('x # "a" if', '# "a" if', "comment"),
]
TEXT = "\n".join(line for line, _, _ in CASES)
KINDS = {
    "keyword": ("keyword.operator.word", "keyword.other", "keyword.control", "constant.language", "storage.type"),
    "operator": ("keyword.operator", "Token.Operator", "nesalOperator"),
    "builtin": ("support.function", "Token.Name.Builtin", "nesalBuiltin"),
    "number": ("constant.numeric", "Token.Literal.Number", "nesalNumber"),
    "string": ("string", "Token.Literal.String", "nesalString"),
    "comment": ("comment", "Token.Comment", "nesalComment"),
}
KINDS["keyword"] += ("Token.Keyword", "nesalKeyword", "nesalBoolean", "nesalType")


def assert_kinds(styles_by_line):
    for (line, part, expected), styles in zip(CASES, styles_by_line, strict=True):
        marked = styles[line.index(part) :][: len(part)]
        kinds = [next((kind for kind in KINDS if style.startswith(KINDS[kind])), "plain") for style in marked]
        assert kinds == [expected] * len(part), line


@pytest.fixture
def sample(tmp_path):
    path = tmp_path / "sample.nesal"
    path.write_text(TEXT, encoding="utf-8")
    return path


def test_the_vocabulary_is_the_grammars():
    assert {*words.RESERVED, *words.SOFT_KEYWORDS} == KEYWORDS
    assert set(words.ASCII_FORMS) == {sign for sign in OPERATORS if not sign.isascii()}
    assert set(words.BUILTIN_NAMES) == set(BUILTINS)


def test_pygments():
    lexer = NesalLexer()
    assert_kinds([str(style) for style, text in lexer.get_tokens(line) for _ in text] for line, _, _ in CASES)


@pytest.mark.skipif(not shutil.which("vim"), reason="needs vim")
def test_vim(sample):
    style = "synIDattr(synID(n + 1, byteidx(line, i) + 1, 1), 'name')"
    styles = f"map(getline(1, '$'), {{n, line -> map(range(strchars(line)), {{i -> {style}}})}})"
    setup = f"set encoding=utf-8 | let &runtimepath .= ',{GRAMMAR.parent / 'vim'}' | filetype plugin on | syntax on"
    write = f"call writefile([json_encode({styles})], 'styles.json')"
    command = ["vim", "-Nesn", "-u", "NONE", "-i", "NONE", "--cmd", setup, "-c", write, "-c", "q", sample.name]
    subprocess.run(command, cwd=sample.parent, stdin=subprocess.DEVNULL, check=True)
    assert_kinds(json.loads(sample.with_name("styles.json").read_text()))


def test_textmate(sample):
    probe = ["node", "-e", "require('vscode-textmate'); require('vscode-oniguruma')"]
    if not shutil.which("node") or subprocess.run(probe, cwd=sample.parent, capture_output=True).returncode:
        pytest.skip("needs node, with vscode-textmate and vscode-oniguruma on NODE_PATH")
    extension = GRAMMAR.parent / "vscode"
    (grammar,) = json.loads((extension / "package.json").read_text())["contributes"]["grammars"]
    command = ["node", Path(__file__).with_name("tokenize_textmate.js"), extension / grammar["path"], sample]
    assert_kinds(json.loads(subprocess.run(command, capture_output=True, check=True).stdout))
