"""Steps on formulas keep every solution, and forged steps are rejected."""

import gzip
from fractions import Fraction

import numpy as np
import pytest

from nesalc.analysis.evaluate import evaluate
from nesalc.audit import formulas
from nesalc.audit.records import LONGEST_LINE
from nesalc.ir import logic
from nesalc.ir.nodes import Input
from tests.support.certificates import constant, objection, script_of, within
from tests.support.programs import instances_of

X = Input("x", (2,))
SATISFIABLE = within(X, 0, 1)
EXACT, BOUNDS = {"step": "exact"}, {"step": "bounds", "twins": np.zeros((0, 2), int)}


def formula_of(text):
    (instance,) = instances_of(f"property p(x: real[4]): {{ {text} }} {{ false }}")
    return formulas.apply(instance.query.negation, {"step": "join"})[0]


@pytest.mark.parametrize(
    "text",
    [
        "norm_inf(x - [1, 0, 0, 0]) <= 1",
        "max(x) + x[0] > 1 or min(x) >= -0.5",
        "not (abs(x) < [1, 2, 1, 3])",
        "2 * max(x[:2]) - relu(x[2]) <= 0",
        "argmax(softmax(x)) == 2",
        "softmax(x[:2])[0] <= softmax(x[2:])[0] and sigmoid(x[0]) < 0.5",
        "tanh(x[0]) <= tanh(x)[1] and -3 * exp(x[2]) <= -3",
        "relu(x[0]) >= 0 and relu(x[1]) > 0 and sigmoid(x[2]) < 1 and x[3] ** 2 >= 0",
        "relu(x[0]) <= 0 or sin(x[1]) > 1 or x[2] ** 3 < 0",
        "norm_1(x) < 2",
        "norm_2(x - 0.5) <= 1.5",
        "norm_2(x) > 2",
        "2 * x[0] ** 2 + abs(x[1]) <= 2",
    ],
)
def test_rewriting_keeps_the_meaning(text):
    """Halves hit the ties, and keep every sum exact."""
    formula = formula_of(text)
    (rewritten,) = formulas.apply(formula, {"step": "rewrite"})
    points = np.random.default_rng(0).integers(-4, 5, (4, 3000)) / 2
    truths = evaluate([formula, rewritten], {formulas.variables_of(formula): points})
    assert rewritten != formula and 0 < truths[formula].mean() < 1
    assert (truths[formula] == truths[rewritten]).all()


def summing(facts, multipliers):
    return {"step": "sum", "facts": np.array(facts), "multipliers": np.array(multipliers, float)}


def shearing(changed, read):
    return {"step": "shear", "changed": np.array(changed), "read": np.array(read), "factors": -np.ones(len(read))}


@pytest.mark.parametrize(
    ("records", "complaint"),
    [
        ([], "ends before the proof does"),
        ([{"step": "false"}], "not `false`"),
        ([{"step": "trust me"}], "no such step"),
        ([{"step": "cite"}], "citations go too deep"),
        ([{"step": "cases", "conjunct": 0, "groups": np.array([0, 1])}], "no disjunction"),
        ([shearing([0], [0])], "cannot be undone"),
        ([shearing([0, 1], [1, 0])], "cannot be undone"),
        ([{"step": "weaken", "atoms": np.array([0]), "offsets": [np.array([5.0, 0])]}], "an offset rises"),
        ([EXACT, summing([0, 2], [-1, -1])], "positive multipliers"),
        ([EXACT, summing([0, 2], [1, 1])], "no contradiction"),
        ([EXACT, summing([0], [1])], "do not cancel"),
        ([EXACT, summing([0], [np.nan])], "not finite"),
        ([EXACT, {"step": "choose", "fact": 0}], "no choice"),
        ([EXACT, {"step": "choose", "fact": -1}], "out of range"),
        (
            [BOUNDS, {"step": "visit", "branches": np.array([0])}, {"step": "leave", "closed": np.array([1])}],
            "do not close",
        ),
        ([BOUNDS, {"step": "visit", "branches": np.array([0, 0])}], "named twice"),
        ([BOUNDS, {"step": "visit", "branches": np.array([7])}], "damaged"),
        (
            [
                BOUNDS,
                {"step": "split", "branches": np.array([0]), "values": np.array([0]), "points": np.array([np.nan])},
            ],
            "cannot be split",
        ),
        ([BOUNDS, {"step": "relate", "first": 0, "second": 0}], "no twins"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_forged_step_is_rejected(records, complaint):
    assert complaint in objection(SATISFIABLE, script_of(records))


def test_strictness_decides_a_sum_of_zero():
    proof = script_of([EXACT, summing([0, 2], [1, 1])])
    third = constant([Fraction(1, 3)] * 2)
    assert objection(logic.conjoin([logic.less(third, X, True), logic.less(X, third, False)]), proof) is None
    assert objection(logic.equal(third, X), proof) is not None


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "ends before"),
        (b"\x80\x04cos\nsystem\n.", "cannot be read"),
        (gzip.compress(b'{"step":"certificate","version":2}\n'), "format is unknown"),
        (gzip.compress(b'{"step":{"type":"f8","shape":[9999999,9999999]}}\n'), "too large"),
        (gzip.compress(b'{"step":{"type":"O","shape":[1]}}\n'), "unknown type"),
        (gzip.compress(b"[" * 10**5 + b"\n"), "damaged"),
        (gzip.compress(b" " * (LONGEST_LINE + 1), 1), "ends before"),
    ],
    ids=range(7),
)
def test_a_hostile_file_is_rejected(content, complaint):
    assert complaint in objection(SATISFIABLE, content)
