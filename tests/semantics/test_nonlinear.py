from fractions import Fraction

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate
from nesalc.ir.box import split_box
from nesalc.syntax.formatter import format_source
from nesalc.syntax.source import Source
from tests.support.programs import compiled, errors, instances_of, is_true

M = np.array([[1.5, -2.5, 3], [-4, 5, 0.5]])
V = np.array([2, -1, 4.0])

LIKE_NUMPY = {
    "m * v * m": M * V * M,
    "v / m": V / M,
    "m @ v": M @ V,
    "v[:2] @ m": V[:2] @ M,
    "v @ v": V @ V,
    "[m, -m] @ reshape(m, [3, 2])": np.array([M, -M]) @ M.reshape(3, 2),
    "m ** 3 + m ** 0 + m ** 1": M**3 + 1 + M,
    "-v ** -2": -(V**-2),
    "sqrt(abs(m)) + log(v * v) + exp(m)": np.sqrt(abs(M)) + np.log(V * V) + np.exp(M),
    "sin(m) * cos(v) - tanh(m)": np.sin(M) * np.cos(V) - np.tanh(M),
    "sigmoid(m) + softsign(m)": 1 / (1 + np.exp(-M)) + M / (1 + abs(M)),
    "[floor(m), round(m), sign(m - 3)]": np.array([np.floor(M), np.round(M), np.sign(M - 3)]),
    "softmax(m)": np.exp(M) / np.exp(M).sum(axis=1, keepdims=True),
    "norm_2(m)": np.linalg.norm(M),
}


@pytest.mark.parametrize("text", LIKE_NUMPY)
def test_inputs_and_constants_follow_numpy(text):
    expected = np.asarray(LIKE_NUMPY[text])
    (instance,) = instances_of(f"property p(m: real[2, 3], v: real[3]): {{ true }} let r = {text} {{ r <= 0 }}")
    shown, (m, v) = instance.clauses[0].values["r"], instance.query.inputs
    found = evaluate([shown.node], {m: M.reshape(-1, 1), v: V[:, None]})[shown.node]
    assert shown.shape == expected.shape
    assert found.ravel() == pytest.approx(expected.ravel())
    assert is_true(f"abs({text} - {expected.tolist()}) < 1e-9", f"const m = {M.tolist()} const v = {V.tolist()}")


@pytest.mark.parametrize(
    "formula",
    [
        "2 ** 3 ** 2 == 512 and -2 ** 2 == -4 and 2 ** -1 * 4 == 2 and 0 ** 0 == 1 and (-1) ** 1e400 == 1",
        "sqrt(0.25) == 0.5 and exp(0) == 1 and log(1) == 0",
        "round([0.5, 1.5, 2.5, -0.5]) == [0, 2, 2, 0] and floor(-0.1) == -1",
        "len(range(floor(sqrt(10)))) == 3 and [5, 6][argmax(sin([1, 2]))] == 6",
        "all(i < 2 for i in range(9) if i < sqrt(2))",
        "all((if n > 0 then 1 / n else 0) <= 1 for n in range(3))",
    ],
)
def test_constant_formulas(formula):
    assert is_true(formula)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("sqrt(-1)", "undefined"),
        ("log([1, 0])", "undefined"),
        ("log(1 - sqrt(2))", "undefined"),
        ("0 ** -1", "division by zero"),
        ("x / sin(0)", "division by zero"),
        ("(if x > 0 then log(0) else 1)", "undefined"),
        ("(if true then 1 else x + 1 / 0)", "division by zero"),
        ("x ** 0.5", "must be an integer"),
        ("2 ** x", "must be a constant"),
        ("x ** 1e9", "limit"),
        ("10 ** 1e9", "limit"),
        ("[1, 2][sqrt(2)]", "must be rational"),
        ("softmax(x)", "last axis"),
    ],
)
def test_misuse(expression, message):
    (error,) = errors(f"property p(x: real): {{ true }} {{ {expression} > 0 }}")
    assert message in error.message


def test_an_irrational_bound_gives_a_box():
    query = compiled("property p(x: real): { -exp(1) <= x <= sqrt(2) } { true }").instances[0].query
    box, _ = split_box(query.precondition, query.inputs)
    assert 2 < Fraction(box.upper[0]) ** 2 < 2.0001
    assert -2.7183 < box.lower[0] <= -np.e


def test_powers_are_formatted():
    assert format_source(Source("const a=-2**-3**2", "a.nesal")) == "const a = -2 ** -3 ** 2\n"
