"""`nesalc rules explain`."""

import numpy as np
import pytest
from PIL import Image

from tests.support.commands import nesalc
from tests.support.models import write_dense
from tests.support.oracle import ExactOracle, Triple
from tests.support.rule_files import analyzed, every, oracle_rule, random_layers, steps

X = "name", "x"


def explain(*flags):
    return nesalc("rules", "explain", "rules.json", "--inputs", "x.npy", "--timeout", 600, "--jobs", 1, *flags)


@pytest.mark.parametrize("seed", range(4))
def test_the_oracle_finds_the_features_sufficient_and_each_of_them_needed(folder, seed):
    layers = random_layers(seed, [6, 4, 2])
    write_dense(folder / "net.onnx", layers)
    np.save("x.npy", np.random.default_rng(seed).uniform(-1, 1, (40, 6)).astype(np.float32))
    analyzed("net.onnx", "--inputs", "x.npy", "--layer", "hidden_0")
    result = explain("--range", -1, 1, "--format", "json", "-o", "why.nesal").json
    fixed = {each["feature"]: each["value"] for each in result["fixed"]}

    def forces(features):
        held = [("==", ("index", X, feature), ("numbers", fixed[feature])) for feature in features]
        box = every([("<=", ("numbers", -1), X), ("<=", X, ("numbers", 1)), *held])
        oracle = ExactOracle(Triple({"head": steps(layers[:1])}, {"x": 6}, box, (("z", "head", X),)))
        return oracle.holds(oracle_rule(result["rule"], ("relu", ("name", "z"))))

    assert result["minimal"] and forces(fixed) is True
    assert all(forces(fixed.keys() - {feature}) is False for feature in fixed)
    assert nesalc("check", "why.nesal", "--jobs", 1).status == 0


def test_the_picture_keeps_the_fixed_pixels(folder):
    write_dense(folder / "net.onnx", [(np.eye(16)[5:6], [0])])
    np.save("x.npy", np.random.default_rng(0).random((30, 4, 4)).reshape(30, 16))
    analyzed("net.onnx", "--inputs", "x.npy", "--layer", "output")
    assert "Fixing 1 of 16 features" in explain("--picture", "why.png").out
    pixels = np.array(Image.open("why.png"))[::64, ::64].astype(int)
    is_grey = np.ptp(pixels[:, -4:], axis=2) == 0
    assert np.flatnonzero(is_grey).tolist() == [5]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--row 400", "no row 400"), ("--picture a.png", "not an image"), ("--range 1 0", "lower end first")],
)
def test_a_faulty_request_is_explained(analyze, flags, message):
    analyze("--layer", "hidden_1")
    run = explain("--inputs", "set.npz:x", *flags.split())
    assert run.status == 2 and message in run.err
