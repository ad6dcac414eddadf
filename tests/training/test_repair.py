"""`nesalc repair`, and the loss. ONNX Runtime judges what was written."""

import sys

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession

import nesalc as api
from tests.support.commands import nesalc
from tests.support.models import write_dense

PROGRAM = """network f = "f.onnx"
network guard = "guard.onnx"
property capped(x: real[2]): { 0 <= x <= 1 } { guard(x) >= 1.8 -> f(x)[0] <= 1.5 }
"""
REPAIR = ("repair", "p.nesal", "--fix=f", "--inputs=x.npy", "-j1", "--timeout=60")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The first output of `f` is about x[0] + x[1], which is too much in one corner."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    first = np.vstack([np.eye(2), np.ones((1, 2)), random.normal(size=(5, 2))]), np.array([0, 0, -1.2, *[0] * 5])
    last = np.array([[1, 1, *[0] * 6], [1, -1, *[0] * 6]]) + random.normal(size=(2, 8)) / 1000, np.zeros(2)
    write_dense(tmp_path / "f.onnx", [first, last])
    write_dense(tmp_path / "guard.onnx", [([[1, 1]], [0])])
    np.save("x.npy", random.random((400, 2)) / 2)
    (tmp_path / "p.nesal").write_text(PROGRAM)
    return tmp_path


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def outputs(model, points):
    session = InferenceSession(model)
    return np.array([session.run(None, {"input": each[None].astype(np.float32)})[0][0] for each in points])


def weights(path):
    return {each.name: each.raw_data for each in onnx.load(path).graph.initializer}


def test_the_written_file_is_proved_and_keeps_its_graph_and_behaviour(torch, folder):
    original = (folder / "f.onnx").read_bytes()
    assert nesalc("check", "p.nesal", "-j1").status == 1
    run = nesalc(*REPAIR, "-o", "fixed.onnx", "--certify", "--format=json")
    assert run.status == 0 and [each["certified"] for each in run.json["results"]] == [True]
    assert nesalc("check", "p.nesal", "-j1", "-D", "f=fixed.onnx", "--backend=z3").status == 0
    assert (folder / "f.onnx").read_bytes() == original
    assert onnx.load("fixed.onnx").graph.node == onnx.load("f.onnx").graph.node
    change = abs(outputs("fixed.onnx", np.load("x.npy")) - outputs("f.onnx", np.load("x.npy")))
    assert change.mean() < 0.05 and run.json["cost"]["largest_change"] <= change.max() + 1e-5


def test_only_the_chosen_layer_changes(torch):
    repair = api.repair("p.nesal", fix="f", inputs=np.load("x.npy"), layers="last", out="fixed.onnx", jobs=1)
    before, after = weights("f.onnx"), weights("fixed.onnx")
    assert repair and {name for name in before if before[name] != after[name]} <= {"weight_1", "bias_1"}
    assert outputs(repair.model, np.array([[1, 1], [0.8, 1]]))[:, 0].max() <= 1.5 + 1e-6


def test_what_no_weights_can_mend_writes_nothing(torch, folder):
    (folder / "p.nesal").write_text(f"{PROGRAM} property hopeless(t: real): {{ 0 <= t <= 1 }} {{ t < 1 }}")
    run = nesalc(*REPAIR, "-o", "fixed.onnx")
    assert run.status == 3 and "hopeless" in run.out and not (folder / "fixed.onnx").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("-o", "f.onnx"), "never overwrites"),
        (("-o", "x.onnx", "--fix=g"), "no property calls a network `g`"),
        (("-o", "x.onnx", "--layer=third"), "third"),
        (("-o", "x.onnx", "--labels=guard.onnx"), "guard.onnx"),
    ],
)
def test_a_wrong_request_is_refused(torch, flags, words):
    run = nesalc(*REPAIR, *flags)
    assert run.status == 2 and words in run.err


def test_without_pytorch_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    run = nesalc(*REPAIR, "-o", "fixed.onnx")
    assert run.status == 2 and "pip install" in run.err


def test_the_loss_is_the_amount_by_which_a_row_breaks_the_property(torch):
    module = torch.nn.Linear(2, 2)
    with torch.no_grad():
        module.weight[:], module.bias[:] = torch.tensor([[0.8, 0.8], [0, 0]]), 0
    losses = api.loss("p.nesal", modules={"f": module}).at(x=torch.tensor([[1, 1], [0.5, 0.5], [1, 0.85], [2, 2]]))
    assert losses.tolist() == pytest.approx([0.1, 0, 0, 0], abs=1e-6)
    losses.sum().backward()
    assert module.weight.grad.tolist() == [[1, 1], [0, 0]]


def test_training_on_the_loss_makes_the_property_true(torch, folder):
    torch.manual_seed(0)
    module = torch.nn.Linear(2, 2)
    module.bias.data += 3
    loss, optimiser = api.loss("p.nesal", modules={"f": module}, margin=0.05), torch.optim.SGD(module.parameters(), 0.2)
    for _ in range(25):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    write_dense(folder / "f.onnx", [(module.weight.detach().numpy(), module.bias.detach().numpy())])
    assert api.check("p.nesal", jobs=1)
