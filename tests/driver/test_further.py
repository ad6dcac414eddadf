"""What follows a verdict: the worst counterexample, several of them, and advice."""

from itertools import combinations

import numpy as np
import pytest

import nesalc
from nesalc.driver.advice import advise
from nesalc.driver.options import RunOptions
from nesalc.outcome import OUT_OF_TIME, Progress
from tests.support.models import write_dense
from tests.support.programs import GAP, instances_of, write_program


def test_the_worst_is_bracketed_also_from_the_cache(tmp_path):
    rng = np.random.default_rng(1)
    first, bias, last = (rng.normal(size=shape).astype(np.float32) for shape in ((24, 2), 24, (1, 24)))
    write_dense(tmp_path / "f.onnx", [(first, bias), (last, [0])])
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 501)] * 2), -1)
    values = np.maximum(grid @ first.T + bias, 0) @ last.T
    limit, true_margin = float(values.mean()), values.max() - values.mean()
    program = write_program(tmp_path, GAP.replace("y[0] >= -1 and ", ""))
    nesalc.check(program, defines={"limit": limit}, cache=tmp_path)
    (result,) = nesalc.check(program, defines={"limit": limit}, cache=tmp_path, worst=True).results
    worst = result.counterexample
    assert result.cached and worst.outputs["y"][0] - limit == pytest.approx(worst.margin, abs=1e-5)
    assert true_margin <= worst.margin_bound <= 1.01 * worst.margin


@pytest.mark.parametrize(
    ("triple", "margin", "bound"), [("{ 0 <= t <= 1 } { t != 0.5 }", 0, 1e-6), ("{ t >= 0 } { t < 1 }", 1e9, None)]
)
def test_a_tie_and_no_worst_at_all(triple, margin, bound):
    worst = nesalc.check(source=f"property p(t: real): {triple}", worst=True).results[0].counterexample
    assert worst.margin >= margin
    assert worst.margin_bound is None if bound is None else worst.margin_bound < bound


def test_a_postcondition_that_is_simply_false():
    source = "property p(t: real): { 0 <= t <= 1 } { false }"
    (result,) = nesalc.check(source=source, worst=True, counterexamples=2).results
    assert [each.margin for each in result.counterexamples] == [None, None]


def test_counterexamples_differ_in_their_class_and_then_in_their_place():
    source = "property p(x: real[4]): { 0 <= x <= 1 } { argmax(x) == 0 }"
    points = [each.inputs["x"] for each in nesalc.check(source=source, counterexamples=6).results[0].counterexamples]
    assert len(points) == 6 and all(each.argmax() != 0 and 0 <= each.min() <= each.max() <= 1 for each in points)
    assert np.any([each[1:] > each[0] for each in points], axis=0).all()
    assert all(abs(a - b).mean() >= 2**-8 for a, b in combinations(points, 2))


def test_fewer_are_given_where_no_more_exist():
    (result,) = nesalc.check(source="property p(t: real): { 0 <= t <= 1 } { t < 1 }", counterexamples=3).results
    assert len(result.counterexamples) == 1 and result.notes[0].startswith("1 of 3")


@pytest.mark.parametrize(
    ("precondition", "backend", "progress", "words"),
    [
        ("0 <= t <= 1", "auto", Progress(0.5, 0.9), "longer `--timeout`"),
        ("0 <= t <= 1", "auto", Progress(0.4321, 0.001), "narrower precondition"),
        ("0 <= t <= 1", "auto", Progress(1.21e-9, 0.9), "a room of 1.3e-9"),
        ("0 <= t", "auto", None, "bound `t`"),
        ("0 <= t <= 1", "z3", None, "`--backend auto`"),
    ],
)
def test_advice_follows_what_the_search_saw(precondition, backend, progress, words):
    (instance,) = instances_of(f"property p(t: real): {{ {precondition} }} {{ t < 1 }}")
    advice = advise(OUT_OF_TIME, progress, RunOptions(backend), instance.query)
    assert words in advice
    assert ("--backend" in advice) == (backend != "auto")
