"""`--arithmetic float`, as a user runs it."""

from pathlib import Path

import numpy as np
import pytest

import nesalc as api
from tests.stress import rounding
from tests.support.commands import nesalc
from tests.support.models import write_dense
from tests.support.quantising import perceptron, write_copies

# The real sum is at most 1 + 0.75 / 1024, which float16 rounds up to 1 + 1 / 1024.
SUM = """network f = "f.onnx"
const top = 1 + 0.8 / 1024
property small(x: real[2]): { 0 <= x[0] <= 1 and 0 <= x[1] <= 0.75 / 1024 } { f(x) <= top }
"""
FLOAT = "--arithmetic=float"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dense(tmp_path / "f.onnx", [([[1, 1]], [0])], dtype=np.float16)
    (tmp_path / "p.nesal").write_text(SUM)
    return tmp_path


def check(*flags):
    return nesalc("check", "p.nesal", "-j1", "--format=json", *flags)


def test_rounding_alone_breaks_a_property_and_the_real_proof_says_so():
    real, (rounded,) = check(), check(FLOAT).json["results"]
    assert real.verdicts == ["holds"] and "--arithmetic float" in real.json["notes"][0]["hint"]
    assert (rounded["verdict"], rounded["arithmetic"]) == ("violated", "float")
    assert rounded["counterexample"]["replayed"] and rounded["counterexample"]["outputs"] in ({}, {"f": [1 + 2**-10]})


def test_a_proof_with_room_survives_and_is_certified():
    (result,) = check(FLOAT, "-D", "top=1.01", "--certificates=proofs").json["results"]
    assert (result["verdict"], result["certified"]) == ("holds", True)
    audits = (
        nesalc("audit", "p.nesal", "-j1", "-D", "top=1.01", "--certificates=proofs", *flags) for flags in ([FLOAT], [])
    )
    assert [each.status for each in audits] == [0, 1]


def test_the_cache_keeps_the_arithmetics_apart():
    assert [check("--cache=cache", *flags).verdicts for flags in ([], [FLOAT], [])] == [
        ["holds"],
        ["violated"],
        ["holds"],
    ]


def test_an_overflow_breaks_any_property(folder):
    (folder / "p.nesal").write_text('network f = "f.onnx" property p(x: real[2]): { 0 <= x <= 60000 } { f(x) >= -1 }')
    assert (check().verdicts, check(FLOAT).verdicts) == (["holds"], ["violated"])


def test_threshold_and_the_api():
    assert api.check("p.nesal", jobs=1) and not api.check("p.nesal", jobs=1, arithmetic="float")
    (bracket,) = api.threshold("p.nesal", const="top", range=(0, 2), tolerance=0.02, jobs=1, arithmetic="float")
    assert bracket.violated_at < 1 + 2**-10 <= bracket.holds_at <= 1.03


@pytest.mark.parametrize("flag", ["--backend=z3", "--backend=milp", "--cegar"])
def test_what_cannot_express_rounding_refuses_it(flag):
    run = nesalc("check", "p.nesal", FLOAT, flag)
    assert run.status == 2 and "--arithmetic" in run.err


@pytest.mark.parametrize(("limit", "answer"), [("1.0009765625", "sat"), ("1.01", "unsat")])
def test_verify_follows_a_declared_float_type(limit, answer):
    Path("q.vnnlib").write_text(
        "(vnnlib-version <2.0>) (declare-network f (declare-input X float16 [1,2]) (declare-output Y float16 [1,1]))"
        "(assert (and (>= X[0,0] 0.0) (<= X[0,0] 1.0) (>= X[0,1] 0.0) (<= X[0,1] 0.000732421875)))"
        f"(assert (>= Y[0,0] {limit}))"
    )
    verify = ("verify", "q.vnnlib", "--network", "f.onnx")
    assert nesalc(*verify).out.split()[0] == answer
    assert nesalc(*verify, "--arithmetic=real").out.split()[0] == "unsat"


def test_a_quantised_copy_stays_close_in_floating_point(folder):
    write_copies(folder, perceptron(0), "pairs")
    (folder / "p.nesal").write_text(
        'network f = "float.onnx" network q = "quantised.onnx" const gap = 1 '
        "property p(x: real[6]): { 0.2 <= x <= 0.21 } { norm_inf(f(x) - q(x)) <= gap }"
    )
    assert (check(FLOAT, "--certify").verdicts, check(FLOAT, "-D", "gap=1e-4").verdicts) == (["holds"], ["violated"])


@pytest.mark.parametrize("dtype", rounding.TYPES)
def test_the_runtime_stays_within_the_bounds(dtype):
    assert rounding.main(["--networks=12", "--types", dtype]) == 0


def test_rounded_arithmetic_on_inputs_leaves_their_box_in_force():
    Path("q.vnnlib").write_text(
        "(vnnlib-version <2.0>) (declare-network f (declare-input X float16 [1,2]) (declare-output Y float16 [1,1]))"
        "(assert (>= X[0,0] 0.0)) (assert (<= X[0,0] 2.0)) (assert (>= X[0,1] 0.0)) (assert (<= X[0,1] 2.0))"
        "(assert (>= (* X[0,0] X[0,1]) 4.5))"
    )
    assert nesalc("verify", "q.vnnlib", "--network", "f.onnx", "--timeout=20").out == "unsat\n"
