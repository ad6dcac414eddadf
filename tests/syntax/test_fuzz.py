"""Damaged and random programs give diagnostics, never an exception; those that parse format stably."""

import os
import random
from pathlib import Path

from nesalc.semantics import CompileOptions, Source
from nesalc.semantics.program import Analysis
from nesalc.syntax.formatter import format_source
from nesalc.syntax.lexer import literal_types, tokenize
from nesalc.syntax.words import BUILTIN_NAMES

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "400"))
PROGRAM = """
import classification  # for margin
const w = [[1, 2], [3, 4.5]]
def near(a, b) = norm_inf(a - b) <= 1 / 4
property p(x: real[2], t: real) for i in range(2), r in [0.1]:
  { near(x, w[i, :]) and t<-1 }
  let y = concat(w @ x, [if t > 0 then t else -t])
  { argmax(y) != i -> all(margin(y, j) <= r for j in range(len(y)) if j != i) }
"""
ODD = ["x", "t", "w", "0", "1e400", '"a"', '""', '"\0"', '"', "#\n", "\n", "\0", "é", "²", "\u2028", "\\"]
LEAVES = ["x", "t", "m", "0", "1", "-1", "2", "0.5", "1e30", "1e400", "true", "[]", "[1, 0]", "[[1], [2]]", "range(0)"]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ["+", "-", "*", "/", "@", "<", "==", "!=", "and", "or", "->", "<->"]),
    *(form for name in BUILTIN_NAMES for form in (f"{name}({{}})", f"{name}({{}}, {{}})")),
    *(f"{name}({{}} for i in {{}})" for name in ("all", "any", "sum", "max")),
    *["(-{})", "(not {})", "{}[{}]", "{}[{}, {}]", "{}[{}:{}:{}]", "[{}, {}]", "(if {} then {} else {})"],
    "range({}, {}, {})",
]


def words(text):
    return [token.value.rstrip() for token in tokenize(text.replace("<-", "< -"))]


def examine(text):
    source = Source(text, Path("fuzz.nesal"))
    analysis = Analysis(source, CompileOptions(sample=4))
    assert all(1 <= error.span.line <= len(source.lines) for error in analysis.errors)
    if not analysis.errors:
        analysis.compilation()
    if not analysis.program.errors:
        formatted = format_source(source)
        assert words(formatted) == words(text)
        assert format_source(Source(formatted, source.path)) == formatted


def test_damaged_programs():
    rng, vocabulary = random.Random(0), [*literal_types(), *BUILTIN_NAMES, *ODD]
    original = [token.value + "\n" * (token.type == "COMMENT") for token in tokenize(PROGRAM)]
    for _ in range(ROUNDS):
        tokens = list(original)
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randrange(3)] = rng.choices(vocabulary, k=rng.randrange(3))
        examine("".join(token + rng.choice([" "] * 9 + ["\n", "\n\n", " # note\n", "\n# note\n"]) for token in tokens))


def test_random_expressions():
    rng = random.Random(1)

    def expression(depth):
        if depth == 0 or rng.random() < 0.25:
            return rng.choice(LEAVES)
        form = rng.choice(FORMS)
        return form.format(*(expression(depth - 1) for _ in range(form.count("{}"))))

    for _ in range(ROUNDS):
        lets = " ".join(f"let v{i} = {expression(rng.randint(1, 3))}" for i in range(4))
        examine(f"property p(x: real[2], m: real[2, 2], t: real): {{ true }} {lets} {{ v0 == v0 }}")
