import numpy as np
import pytest

from tests.support.models import write_dense
from tests.support.rule_files import analyzed, random_layers, run_layers


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory. `net.onnx` maps 3 inputs to 3 classes; `set.npz` has data with some wrong labels."""
    monkeypatch.chdir(tmp_path)
    layers = random_layers(1, [3, 8, 6, 3])
    write_dense(tmp_path / "net.onnx", layers)
    inputs = np.random.default_rng(0).uniform(-1, 1, (400, 3)).astype(np.float32)
    labels = (run_layers(layers, inputs)["output"].argmax(axis=1) + (inputs[:, 0] > 0.6)) % 3
    np.savez(tmp_path / "set.npz", x=inputs[:300], y=labels[:300], vx=inputs[300:], vy=labels[300:])
    return tmp_path


@pytest.fixture
def values(folder):
    """Every tensor for the training and the validation inputs, computed without nesalc, and their labels."""
    data, layers = np.load("set.npz"), random_layers(1, [3, 8, 6, 3])
    return [run_layers(layers, data[x]) | {"labels": data[y]} for x, y in (("x", "y"), ("vx", "vy"))]


@pytest.fixture
def analyze(folder):
    """Runs `analyze` on the folder's network and data, and gives the content of `rules.json`."""
    data = [
        "--inputs",
        "set.npz:x",
        "--labels",
        "set.npz:y",
        "--val-inputs",
        "set.npz:vx",
        "--val-labels",
        "set.npz:vy",
    ]
    return lambda *flags: analyzed("net.onnx", *data, *flags)
