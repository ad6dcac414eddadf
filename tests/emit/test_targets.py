from fractions import Fraction

import cvc5
import numpy as np
import onnx
import onnxruntime
import pytest
import vnnlib

from nesalc.analysis.evaluate import evaluate
from nesalc.diagnostics import InputError
from nesalc.emit import emit
from nesalc.emit.export import export
from nesalc.emit.target import comment, identifiers
from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input
from nesalc.ir.sparse import Sparse
from tests.emit.readers import MARABOU, TARGETS, holds, marabou_proves, write
from tests.stress.trial import run_trial
from tests.support.models import write_dense
from tests.support.programs import instances_of, write_network

TWINS = """property p(x, z) for limit in [0.75, 0.25]:
  { 0 <= x <= 1 and norm_inf(x - z) <= 0.25 } y <- f(x) w <- f(z) { abs(y[2] - w[2]) <= limit }"""


@pytest.fixture
def compile_(tmp_path):
    write_network(tmp_path)
    return lambda text: instances_of(f'network f = "net.onnx"\n{text}', tmp_path)


@pytest.mark.parametrize("target", TARGETS)
def test_random_queries_agree_with_the_oracle(target):
    first = 7000 + 100 * TARGETS.index(target)
    findings = [each for seed in range(first, first + 8) for each in run_trial(seed, [f"emit-{target}"], 1)]
    assert [each for each in findings if each.disagreement] == []
    assert any(not each.unknown and not each.unjudged for each in findings)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("precondition", "goal", "expected"),
    [
        ("1 <= x <= 0", "y[0] > 5", True),
        ("0 <= x <= 1", "true", True),
        ("0 <= x <= 1", "false", False),
        ("0 <= x <= 1 / 3", "y[0] < 1 / 3", False),
        ("x == 0.1", "3 * y[0] != 0.3", False),
        ("-1 <= x <= 1", "(if x[0] < 0 then y[0] else y[0] - x[0]) <= 0.5", True),
        ("-1 <= x <= 1", "y[0] > 0.5 <-> (y[1] > 0.5 <-> y[2] > 0.25)", False),
    ],
)
def test_edge_cases(tmp_path, compile_, target, precondition, goal, expected):
    (instance,) = compile_(f"property p(x): {{ {precondition} }} y <- f(x) {{ {goal} }}")
    assert holds(instance, target, tmp_path) == expected


@pytest.mark.parametrize("target", ["smtlib", "vnnlib2"])
def test_exact_targets_keep_strictness_and_need_no_bounds(tmp_path, compile_, target):
    claims = compile_("property p(x): { x > 1 / 3 } y <- f(x) { y > 1 / 3 }")
    claims += compile_("property p(x): { x >= 1 / 3 } y <- f(x) { y > 1 / 3 }")
    assert [holds(claim, target, tmp_path) for claim in claims] == [True, False]
    assert emit(claims, target).warnings == ()


@pytest.mark.parametrize("target", ["marabou", "vnnlib"])
def test_an_unbounded_input_is_refused_at_its_property(compile_, target):
    with pytest.raises(InputError, match=r"main.nesal:2:10: .* the input `x.*` is unbounded"):
        emit(compile_("property p(x): { x >= 0 } y <- f(x) { y <= 1 }"), target)


@pytest.mark.skipif(not MARABOU, reason="Marabou is not installed")
def test_marabou_reads_the_fused_form(tmp_path, compile_):
    paths = [write(claim, "vnnlib", tmp_path / str(number)) for number, claim in enumerate(compile_(TWINS))]
    assert [marabou_proves(next(path.parent.rglob("*.onnx")), path) for path in paths] == [True, False]


@pytest.mark.skipif(not MARABOU, reason="Marabou is not installed")
def test_wide_relations_are_fused_without_dense_matrices(tmp_path):
    write_dense(tmp_path / "f.onnx", [(np.eye(1, 100), [0]), ([[1]], [0])])
    text = """network f = "f.onnx" property p(x, z) for limit in [0.25, 0.0625]:
      { -1 <= x <= 1 and norm_inf(x - z) <= 0.125 } y <- f(x) w <- f(z) { y - w <= limit }"""
    for claim, expected in zip(instances_of(text, tmp_path), [True, False], strict=True):
        path = write(claim, "vnnlib", tmp_path / str(expected))
        (model,) = path.parent.rglob("*.onnx")
        assert marabou_proves(model, path) == holds(claim, "vnnlib", tmp_path) == expected
        assert model.stat().st_size < 4000


def test_the_reference_parser_reads_the_second_form(tmp_path, compile_):
    query = vnnlib.parse_query_file(str(write(compile_(TWINS)[0], "vnnlib2", tmp_path)))
    assert [network.equal_to or None for network in query.networks] == [None, "f"]


def test_cvc5_reads_the_script_strictly_whatever_the_names(compile_):
    (script,) = emit(
        compile_("property größe(ite, été): { ite < été } y <- f(ite) w <- f(été) { y <= w }"), "smtlib"
    ).files.values()
    solver = cvc5.Solver()
    solver.setOption("strict-parsing", "true")
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script.decode("ascii"), "script")
    answers = ""
    while not (command := parser.nextCommand()).isNull():
        answers += command.invoke(solver, parser.getSymbolManager())
    assert answers.split() == ["unsat"]


def test_a_fused_model_is_the_sum_of_its_parts(tmp_path):
    chance = np.random.default_rng(0)
    for name in "fg":
        write_dense(
            tmp_path / f"{name}.onnx",
            [(chance.normal(size=shape), np.ones(shape[0])) for shape in [(64, 600), (5, 64)]],
        )
    text = """network f = "f.onnx" network g = "g.onnx"
    property p(x, z): { 0 <= x <= 1 and norm_inf(x - z) <= 0.125 } a <- f(x) b <- g(z) c <- f(z) { a + c <= b }"""
    (model,) = (each for name, each in emit(instances_of(text, tmp_path), "vnnlib").files.items() if "onnx" in name)
    onnx.checker.check_model(onnx.load_model_from_string(model), full_check=True)
    assert len(model) < 1.25 * sum(path.stat().st_size for path in tmp_path.glob("*.onnx"))


@pytest.mark.parametrize("per_row", [1, 3])
def test_a_large_sparse_matrix_is_exported_by_its_entries(per_row):
    chance, source = np.random.default_rng(0), Input("X", (500,))
    rows = np.arange(400).repeat(per_row)[5:]
    matrix = Sparse.of(400, 500, rows, chance.integers(0, 500, len(rows)), Exact(chance.normal(size=len(rows))))
    result, point = build.linear(matrix, source), chance.normal(size=(1, 500)).astype(np.float32)
    model = export(source, result)
    (found,) = onnxruntime.InferenceSession(model).run(None, {"X": point})
    assert len(model) < 20_000
    np.testing.assert_allclose(found, evaluate([result], {source: point.T})[result].T, atol=1e-5)


def test_weights_that_float32_cannot_hold_loosen_the_limit(tmp_path):
    """In float32 the weight is 1, and the only counterexample would be lost."""
    weight = 1 + 2.0**-30
    write_dense(tmp_path / "f.onnx", [([[weight]], [0])], dtype=np.float64)
    text = f'network f = "f.onnx" property p(x): {{ 0 <= x <= 1 }} y <- f(x) {{ y < {Fraction(weight)} }}'
    (claim,) = instances_of(text, tmp_path)
    assert not holds(claim, "vnnlib", tmp_path)
    assert "rounded outward" in emit([claim], "vnnlib").warnings[0].message


def test_users_text_stays_text():
    assert comment(";", ["a\n(assert false)\r"]).splitlines() == [r"; a\n(assert false)\r"]
    assert identifiers(["a b", "A_b", "é|"]) == ["a_b", "A_b_2", "ue9_"]
