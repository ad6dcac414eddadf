import pytest

from tests.support.models import write_dense

FLAT = """(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real)
(assert (>= X_0 0)) (assert (<= X_0 1)) (assert (>= X_1 0)) (assert (<= X_1 0.5))
(assert (or
    (and (<= Y_0 -1))
    (and (>= Y_0 {}))))
"""
TWINS = """(vnnlib-version <2.0>)
(declare-network f (declare-input A real [1,2]) (declare-hidden H real [1,2] "hidden_0") (declare-output P real [1,1]))
(declare-network g (equal-to f) (declare-input B real [2]) (declare-output Q real [1]))
(assert (and (== A[0,0] 0.25) (== A[0,1] -1.0) (== B[0] 1.0) (== B[1] A[0,0])))
(assert (> Q[0] (+ P[0,0] H[0,0])))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory. `sum.onnx` adds the ReLUs of two inputs, and `double.onnx` gives twice that."""
    monkeypatch.chdir(tmp_path)
    for name, factor in ("sum", 1), ("double", 2):
        write_dense(tmp_path / f"{name}.onnx", [([[1, 0], [0, 1]], [0, 0]), ([[factor, factor]], [0])])
    (tmp_path / "unsat.vnnlib").write_text(FLAT.format(1.75))
    (tmp_path / "sat.vnnlib").write_text(FLAT.format(1.25))
    (tmp_path / "twins.vnnlib").write_text(TWINS)
    (tmp_path / "pair.vnnlib").write_text(TWINS.replace("equal-to", "isomorphic-to"))
    return tmp_path
