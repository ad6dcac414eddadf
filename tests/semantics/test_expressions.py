from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from nesalc.ir import logic
from tests.support.programs import compiled, is_true, value_at

M = np.array([[1, -2, 3], [-4, 5, 0]])
V = np.array([2, -1, 4])

LIKE_NUMPY = {
    "m + v": M + V,
    "m - v - 1 + m": 2 * M - V - 1,
    "-m * [1, 2, 3] / 2": -M * [1, 2, 3] / 2,
    "m / [[2], [4]]": M / [[2], [4]],
    "m @ [1, 0, 2]": M @ [1, 0, 2],
    "[1, 2] @ m": [1, 2] @ M,
    "[[1, 2], [3, 4]] @ m": [[1, 2], [3, 4]] @ M,
    "v @ [[1, 2], [3, 4], [5, 6]]": V @ [[1, 2], [3, 4], [5, 6]],
    "m[-1]": M[-1],
    "m[1, -3]": M[1, -3],
    "m[1][2]": M[1][2],
    "m[:, 1]": M[:, 1],
    "m[0, 1:99]": M[0, 1:],
    "m[::-1, ::2]": M[::-1, ::2],
    "v[0:-1]": V[:-1],
    "v[[2, 0]]": V[[2, 0]],
    "[v, m[0]]": np.stack([V, M[0]]),
    "[v[0], 7]": np.array([2, 7]),
    "abs(m)": abs(M),
    "relu(m)": np.maximum(M, 0),
    "[sum(m), max(m), min(m), len(m)]": np.array([3, 5, -4, 2]),
    "max(m, v)": np.maximum(M, V),
    "min(1, m)": np.minimum(M, 1),
    "concat(v, 1, range(0), m[0])": np.concatenate([V, [1], M[0]]),
    "concat(m, [v])": np.concatenate([M, [V]]),
    "reshape(m, [-1, 2])": M.reshape(-1, 2),
    "sum(m[i] * i for i in range(2))": M[1],
    "max(m[i] for i in range(2))": M.max(axis=0),
    "min(m[i, j] for i in range(2) for j in range(i, 3) if j != 1)": np.array(0),
    "sum(v[j] for j in range(0))": np.array(0),
    "if v[0] > 0 then v else 0": V,
    "if v > 0 then v else 0": 0 * V,
    "[norm_inf(m), norm_1(m), mean(m)]": np.array([5, 15, 0.5]),
    "clamp(m, -1, 2)": M.clip(-1, 2),
}


@pytest.mark.parametrize("text", LIKE_NUMPY)
def test_inputs_and_constants_follow_numpy(text):
    expected = LIKE_NUMPY[text]
    query = compiled(f"property p(m: real[2, 3], v: real[3]): {{ true }} let r = {text} {{ r == r }}").instances[0]
    for shown in query.clauses[0].values.values():
        assert shown.shape == expected.shape
        assert value_at(shown.node, query.query, m=M, v=V).floats.tolist() == expected.ravel().tolist()
    assert is_true(f"({text}) == {expected.tolist()}", m=M, v=V)
    assert is_true(f"({text}) == {expected.tolist()}", f"const m = {M.tolist()} const v = {V.tolist()}")


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        ("0.1 + 0.2 == 0.3", True),
        ("1 / 3 * 3 == 1. and .5 == 5e-1", True),
        ("1 - 2 - 3 == -4 and 8 / 4 / 2 == 1 and 1 + 2 * 3 == 7", True),
        ("false -> false -> false", True),
        ("true or true and false", True),
        ("not false and false", False),
        ("false -> true <-> false", False),
        ("if true then false else false or true", False),
        ("1 < 2 < 2", False),
        ("[1, 2] != [1, 3]", True),
        ("[1, 3] < 2 or [1, 3] >= 2", False),
        ("range(5, 0, -2) == [5, 3, 1] and range(0, 0.3, 0.1) == [0, 0.1, 0.2]", True),
        ("argmax([1, 3, 3]) + argmin([[2, 0], [0, 1]]) == 2", True),
        ("all(v[0] < v[1] for v in [[1, 2], [3, 4]])", True),
        ("all((if i > 0 then [1][i - 1] else 1) == 1 for i in range(2))", True),
        ("1 ≤ 2 ∧ ¬ 1 ≥ 2 ∧ (1 ≠ 1 ∨ true) → (true ↔ false)", False),
    ],
)
def test_constant_formulas(formula, truth):
    assert is_true(formula) is truth


def test_comparisons_keep_their_strictness():
    for sign, t in product(["<", "<=", ">", ">=", "==", "!="], [0, 1, 2]):
        assert is_true(f"t {sign} 1", t=t) is eval(f"{t} {sign} 1")
    assert is_true("t<-1", t=-2)
    assert not is_true("t<-1", t=-1)
    assert is_true("t == 0.1", t=Fraction(1, 10))
    assert not is_true("t == 0.1", t=0.1)


@pytest.mark.parametrize(
    ("formula", "meaning"),
    [
        ("argmax(a) == 1", lambda a, b: np.argmax(a) == 1),
        ("0 != argmin(a)", lambda a, b: np.argmin(a) != 0),
        ("argmax(a) == argmax(b)", lambda a, b: np.argmax(a) == np.argmax(b)),
        ("argmax(b) == argmax(a)", lambda a, b: np.argmax(a) == np.argmax(b)),
        ("argmax(a) != argmin(b)", lambda a, b: np.argmax(a) != np.argmin(b)),
        ("argmax(a) == argmin(a)", lambda a, b: np.argmax(a) == np.argmin(a)),
        ("a[0] > 0 <-> b[0] > 0", lambda a, b: a[0] == b[0]),
        ("if a[0] > 0 then b > 0 else b < 1", lambda a, b: b[0] == b[1] == a[0]),
        ("all(a[i] == b[i] and a[i] < 1 for i in range(2))", lambda a, b: a[:2] == b == (0, 0)),
        ("any(a[i] > b[i] for i in range(2))", lambda a, b: a[0] > b[0] or a[1] > b[1]),
    ],
)
def test_formulas_at_every_tie(formula, meaning):
    query = compiled(f"property p(a: real[3], b: real[2]): {{ {formula} }} {{ true }}").instances[0].query
    for a, b in product(product([0, 1], repeat=3), product([0, 1], repeat=2)):
        assert value_at(query.precondition, query, a=a, b=b) == meaning(a, b)


def test_a_loop_of_comparisons_is_one_pair_of_atoms():
    text = "property p(x: real[40], z: real[40]): { all(x[i] == z[i] for i in range(40) if i != 3) } { true }"
    atoms = logic.conjuncts(compiled(text).instances[0].query.precondition)
    assert [atom.node.size for atom in atoms] == [39, 39]


def test_a_long_sum_is_not_deep():
    assert is_true(" + ".join(["t"] * 2000) + " == 2000", t=1)
