"""Small programs and their networks: writing them, compiling them, and evaluating what they compile to."""

from pathlib import Path

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate_exactly
from nesalc.diagnostics import InputError
from nesalc.ir.exact import Exact
from nesalc.semantics import CompileOptions, Source, compile_program
from tests.support.models import write_dense

# Both use the network of `write_gap_network`.
GAP = """network f = "f.onnx"
const limit = 2

property small(x):
  { 0 <= x <= 1 }
  y <- f(x)
  { y[0] >= -1 and y[0] <= limit }
"""
FAMILY = """network f = "f.onnx"

property bounded(x) for side in [0.25, 0.5, 1], top in [0.3, 0.6, 2]:
  { 0 <= x <= side }
  y <- f(x)
  { y[0] <= top }
"""
FAMILY_VERDICTS = ["holds", "holds", "holds", "violated", "holds", "holds", "violated", "violated", "holds"]

_HARD = """network f = "wide.onnx"

property easy(t: real): { 0 <= t <= 1 } { t <= 2 }

property hard(x):
  { -1 <= x <= 1 }
  y <- f(x)
  { y[0] <= 40 }
"""


def compiled(text, folder=Path(), **options):
    return compile_program(Source(text, folder / "main.nesal"), CompileOptions(**options))


def instances_of(text, folder=Path()):
    return list(compiled(text, folder).instances)


def errors(text, folder=Path(), **options):
    with pytest.raises(InputError) as caught:
        compiled(text, folder, **options)
    return caught.value.diagnostics


def value_at(term, query, **point):
    values = {each: Exact.of(point[each.name]).reshape(-1) for each in query.inputs}
    evaluate_exactly([term], values)
    return values[term]


def is_true(formula, header="", **point):
    """The truth of a formula whose inputs have these values."""
    shapes = {name: list(np.shape(value)) or "" for name, value in point.items()}
    inputs = ", ".join(f"{name}: real{shape}" for name, shape in shapes.items())
    query = compiled(f"{header} property p({inputs}): {{ {formula} }} {{ true }}").instances[0].query
    return value_at(query.precondition, query, **point)


def write_network(folder):
    """`net.onnx` maps [a, b] to [relu(a), relu(b), relu(a) + relu(b)]."""
    hidden = np.eye(2, dtype=np.float32), np.zeros(2, np.float32)
    last = np.array([[1, 0], [0, 1], [1, 1]], np.float32), np.zeros(3, np.float32)
    write_dense(folder / "net.onnx", [hidden, last])


def write_gap_network(path, scale=1):
    """It maps [a, b] to [scale * |a - b|]."""
    write_dense(path, [([[1, -1], [-1, 1]], [0, 0]), ([[scale, scale]], [0])])


def write_program(folder, text=GAP, name="p.nesal"):
    """With the network that `GAP` and `FAMILY` name beside it."""
    if not (folder / "f.onnx").exists():
        write_gap_network(folder / "f.onnx")
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def write_hard_program(folder):
    """One easy property, and one that is far from any counterexample and far beyond any proof."""
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=(rows, 64)) / 6, np.zeros(rows)) for rows in [64] * 9 + [1]]
    write_dense(folder / "wide.onnx", layers)
    return write_program(folder, _HARD, "hard.nesal")
