"""Compiling small programs, and evaluating what they compile to."""

from pathlib import Path

import numpy as np
import pytest

from nesalc.diagnostics import InputError
from nesalc.ir.evaluate import evaluate_exactly
from nesalc.ir.exact import Exact
from nesalc.semantics import CompileOptions, Source, compile_program
from tests.support.models import write_dense


def compiled(text, folder=Path(), **options):
    return compile_program(Source(text, folder / "main.nesal"), CompileOptions(**options))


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
