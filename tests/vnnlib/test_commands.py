"""`check` on a query, the standard's `verify` and `supports`, and the VNN-COMP scripts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from onnx.helper import make_node

from nesalc.cli.commands import verify
from nesalc.driver.decider import undecided
from nesalc.outcome import OUT_OF_TIME
from tests.support.commands import COMMAND, ENVIRONMENT, ROOT, nesalc
from tests.support.models import make_model, write_dense

pytestmark = pytest.mark.usefixtures("folder")

WITNESS = (
    "sat\nA real [1,2]\n0.25\n-1.0\nH real [1,2]\n0.25\n0.0\nP real [1,1]\n0.25\nB real [2]\n1.0\n0.25\nQ real [1]\n"
)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_check_replays_a_flat_counterexample_and_quotes_its_case():
    (result,) = nesalc("check", "sat.vnnlib", "--network", "sum.onnx", "--format", "json").json["results"]
    found = result["counterexample"]
    assert found["replayed"]
    assert found["outputs"]["Y"] == [pytest.approx(sum(found["inputs"]["X"]))]
    assert "line 5: (not (and (>= Y_0 1.25)))" in nesalc("check", "sat.vnnlib", "--network", "sum.onnx").out


def test_flat_elements_span_all_inputs_of_the_model():
    model = make_model([make_node("Sub", ["a", "b"], ["y"])], {"a": [1], "b": [1]}, ["y"])
    Path("minus.onnx").write_bytes(model.SerializeToString())
    assert nesalc("verify", "sat.vnnlib", "--network", "minus.onnx").out == "unsat\n"


def test_verify_prints_every_tensor_in_order():
    assert nesalc("verify", "twins.vnnlib", "--network", "f=sum.onnx", "--timeout", "60.0").out == WITNESS + "1.25\n"
    assert nesalc("verify", "pair.vnnlib", "--network", "g=double.onnx", "--network", "f=sum.onnx").out == (
        WITNESS + "2.5\n"
    )


def test_assignments_as_files():
    run = nesalc("verify", "twins.vnnlib", "--network", "sum.onnx", "--serialise-assignments", "out")
    assert (run.out, sorted(os.listdir("out"))) == ("sat\n", ["A.pb", "B.pb", "H.pb", "P.pb", "Q.pb"])
    assert onnx.numpy_helper.to_array(onnx.load_tensor("out/A.pb")).tolist() == [[0.25, -1]]


@pytest.mark.parametrize(("reason", "words"), [(OUT_OF_TIME, ["timed-out", "timeout"]), ("a crash", ["unknown"] * 2)])
def test_words_for_no_verdict(monkeypatch, reason, words):
    monkeypatch.setattr(verify, "run_instances", lambda instances, options: [undecided(instances[0], options, reason)])
    run = nesalc("verify", "sat.vnnlib", "--network", "sum.onnx", "--result-file", "result")
    assert [run.out.strip(), Path("result").read_text().strip()] == words
    assert reason in run.err


def test_the_competition_gets_no_witness_that_the_runtime_denies():
    declarations = "(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real)"
    Path("tie.vnnlib").write_text(f"{declarations} (assert (= X_0 0.1)) (assert (= X_1 0.1)) (assert (= Y_0 0.2))")
    run = nesalc("verify", "tie.vnnlib", "--network", "sum.onnx", "--result-file", "result")
    assert (run.out.split()[0], Path("result").read_text()) == ("sat", "unknown\n")


def test_over_the_reals_a_float_type_gets_a_note_or_is_refused():
    edit("twins.vnnlib", "real", "float32")
    run = nesalc("verify", "twins.vnnlib", "--network", "sum.onnx", "--arithmetic=real")
    assert run.out.startswith("sat\nA float32 [1,2]\n")
    assert run.err.startswith("nesalc: note: a query that declares `float32` is decided over the reals\n")
    strict = nesalc("verify", "twins.vnnlib", "--network", "sum.onnx", "--arithmetic=real", "--strict-types")
    assert (strict.status, strict.out) == (2, "")


@pytest.mark.parametrize(
    ("query", "change", "networks", "message"),
    [
        ("sat", None, [], "no model is given"),
        ("sat", None, ["wide.onnx"], "declares 2 input elements, but `wide.onnx` has 3"),
        ("sat", None, ["f=sum.onnx", "g=sum.onnx"], "has one network"),
        ("pair", None, ["f=sum.onnx"], "--network g=PATH"),
        ("pair", None, ["sum.onnx"], "needs the name"),
        ("twins", None, ["f=sum.onnx", "g=sum.onnx"], "too many models"),
        ("twins", None, ["h=sum.onnx"], "declares no network `h`"),
        ("twins", ("real", "float16"), ["sum.onnx"], "is float16, but the model's `input` is float32"),
        ("twins", ("Q real [1]", "Q real [2]"), ["sum.onnx"], "has the shape [2], but the model's `output` has [1]"),
        ("twins", ("hidden_0", "hiden_0"), ["sum.onnx"], "did you mean `hidden_0`"),
        ("twins", ("(equal-to f)", "(equal-to f) (declare-output R real [1])"), ["sum.onnx"], "in order: output"),
    ],
)
def test_queries_and_models_that_do_not_fit(query, change, networks, message):
    write_dense(Path("wide.onnx"), [([[1, 1, 1]], [0])])
    if change:
        edit(f"{query}.vnnlib", *change)
    run = nesalc("verify", f"{query}.vnnlib", *(f"--network={each}" for each in networks))
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_supports():
    assert nesalc("supports", "--vnnlib-versions").out == "1.0\n2.0\n"
    assert {"Conv", "Relu"} < set(nesalc("supports", "--onnx-operators").out.split("\n"))
    assert nesalc("supports", "--onnx-element-types", "--strict-types").out == "real\n"
    assert nesalc("supports").status == 2


@pytest.mark.skipif(sys.platform == "win32", reason="the harness runs shell scripts")
def test_competition_scripts(folder):
    (command := folder / "nesalc").write_text(f'#!/bin/sh\nexec "{COMMAND[0]}" -m nesalc "$@"\n')
    command.chmod(0o755)
    environment = ENVIRONMENT | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}

    def run(networks, query):
        arguments = ["v1", "any", networks, query]
        subprocess.run([ROOT / "vnncomp/prepare_instance.sh", *arguments], check=True)
        subprocess.run([ROOT / "vnncomp/run_instance.sh", *arguments, "a result", "60"], env=environment, check=True)
        return Path("a result").read_text()

    assert re.fullmatch(r"sat\n\(\(X_0 [\d.]+\)\n \(X_1 [\d.]+\)\n \(Y_0 1\.\d+\)\)\n", run("sum.onnx", "sat.vnnlib"))
    assert run("[('f', 'sum.onnx'), ('g', 'sum.onnx')]", "twins.vnnlib") == WITNESS + "1.25\n"
    assert run("missing.onnx", "sat.vnnlib") == "unknown\n"
