"""The examples have the verdicts that their comments and examples/README.md tell."""

import runpy

import numpy as np
import pytest
from onnxruntime import InferenceSession

from tests.support.commands import ROOT, nesalc

EXAMPLES = ROOT / "examples"
HOLDS, VIOLATED = "holds", "violated"
VERDICTS = {
    "autoencoder": {"confident": [HOLDS, VIOLATED], "confident_on_anything": [VIOLATED, VIOLATED]},
    "detector": {"reads_zeros": [HOLDS]},
    "equivalence": {"close": [HOLDS], "same_class": [VIOLATED]},
    "fairness": {"fair": [HOLDS, VIOLATED], "income_helps": [HOLDS]},
    "robustness": {"robust": [VIOLATED if image in (0, 7) else HOLDS for image in range(10)]},
    "wide": {"bounded": [HOLDS]},
}


def run_network(path, inputs):
    return InferenceSession(path).run(None, {"input": inputs.astype(np.float32)})[0]


def test_every_example_is_listed():
    assert {path.stem for path in EXAMPLES.glob("*.nesal")} == set(VERDICTS)
    assert all(f"`{name}.nesal`" in (EXAMPLES / "README.md").read_text() for name in VERDICTS)


@pytest.mark.parametrize("name", VERDICTS)
def test_an_example_has_its_verdicts(name):
    results = nesalc("check", EXAMPLES / f"{name}.nesal", "--format", "json", "--jobs", "1").json["results"]
    expected = [(property, verdict) for property, verdicts in VERDICTS[name].items() for verdict in verdicts]
    assert [(result["property"], result["verdict"]) for result in results] == expected
    for result in results:
        assert result["vacuous"] is False if result["verdict"] == HOLDS else result["counterexample"]["replayed"]


def test_the_examples_are_formatted():
    assert nesalc("fmt", "--check", *EXAMPLES.glob("*.nesal")).status == 0


def test_the_digit_networks_do_their_jobs():
    data = np.load(EXAMPLES / "data" / "digits.npz")
    images, labels = data["x_val"], data["y_val"]
    classifier, detector, autoencoder = (
        run_network(EXAMPLES / "networks" / f"{name}.onnx", images)
        for name in ("classifier", "detector", "autoencoder")
    )
    assert np.mean(classifier.argmax(axis=1) == labels) > 0.9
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
