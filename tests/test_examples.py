"""The examples have the verdicts that examples/expected.csv lists."""

import runpy

import numpy as np
import pytest
from onnxruntime import InferenceSession

from tests.benchmarks.suites import read_suite
from tests.support.commands import ROOT, nesalc

EXAMPLES = ROOT / "examples"
PROGRAMS = sorted(EXAMPLES.glob("*.nesal"))


def run_network(path, inputs):
    return InferenceSession(path).run(None, {"input": inputs.astype(np.float32)})[0]


def test_every_example_is_listed():
    assert all(f"`{program.name}`" in (EXAMPLES / "README.md").read_text() for program in PROGRAMS)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_an_example_has_its_verdicts(program):
    results = nesalc("check", program, "--format", "json", "--jobs", "1").json["results"]
    expected = [(row["property"], row["verdict"]) for row in read_suite(ROOT, f"examples:{program.name}").expected]
    assert [(result["property"], result["verdict"]) for result in results] == expected
    assert all(result["vacuous"] is False for result in results if result["verdict"] == "holds")
    assert all(result["counterexample"]["replayed"] for result in results if result["verdict"] == "violated")


def test_the_examples_are_formatted():
    assert nesalc("fmt", "--check", *PROGRAMS).status == 0


def test_the_digit_networks_do_their_jobs():
    data = np.load(EXAMPLES / "data" / "digits.npz")
    images, labels = data["x_val"], data["y_val"]
    classifier, detector, autoencoder = (
        run_network(EXAMPLES / "networks" / f"{name}.onnx", images)
        for name in ("classifier", "detector", "autoencoder")
    )
    assert np.mean(classifier.argmax(axis=1) == labels) > 0.9
    transformer = InferenceSession(EXAMPLES / "networks" / "transformer.onnx")
    assert np.mean([transformer.run(None, {"input": image[None]})[0].argmax() for image in images] == labels) > 0.9
    assert np.mean((detector[:, 0] > 0) == (labels == 0)) > 0.98
    assert np.mean(abs(autoencoder - images)) < 0.15


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_training_script_gives_a_network_like_the_committed_one(tmp_path):
    (tmp_path / "networks").mkdir()
    (tmp_path / "train.py").write_bytes((EXAMPLES / "train.py").read_bytes())
    runpy.run_path(tmp_path / "train.py")["train_loans"]()
    applicants = np.random.default_rng(0).random((100, 5)).round(1)
    fresh, committed = (run_network(folder / "networks" / "loans.onnx", applicants) for folder in (tmp_path, EXAMPLES))
    assert np.mean(abs(fresh - committed)) < 0.03
