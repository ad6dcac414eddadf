from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, TRUE
from nesalc.replay.confirm import confirm
from tests.support.programs import instances_of


def is_confirmed(postcondition, *x):
    (instance,) = instances_of(f"property p(x: real[2]): {{ -1000 <= x <= 1000 }} {{ {postcondition} }}")
    return confirm(instance.query, {"x": Exact.of(x)})


def test_a_fault_in_simplifying_cannot_make_a_counterexample(monkeypatch):
    monkeypatch.setattr("nesalc.replay.confirm.violation", lambda query: TRUE)
    assert not is_confirmed("min(1000 * x[0], 65504) <= 65504", 100, 0)


def test_nor_can_it_hide_one(monkeypatch):
    monkeypatch.setattr("nesalc.replay.confirm.violation", lambda query: FALSE)
    assert is_confirmed("min(1000 * x[0], 65504) < 65504", 100, 0)


def test_saturated_curves_are_compared_by_their_arguments():
    assert is_confirmed("sigmoid(x)[0] <= sigmoid(x)[1]", 900, 800)
    assert not is_confirmed("sigmoid(x)[0] <= sigmoid(x)[1]", 800, 900)
