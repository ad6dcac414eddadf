"""Graphs as PyTorch, scikit-learn and Keras export them."""

import io

import numpy as np
import pytest
from onnx.helper import make_node
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from nesalc.ir import graph
from nesalc.ir.nodes import Apply
from nesalc.networks import load_network
from tests.support.models import assert_agrees_with_runtime, make_model, results_at

pytestmark = pytest.mark.filterwarnings("ignore")  # Training is cut short, and exporters are talkative.

FEATURES = np.random.default_rng(0).normal(size=(30, 4))
CLASSES = np.arange(30) % 3
SMALL = {"hidden_layer_sizes": (5,), "max_iter": 3, "random_state": 0}
ESTIMATORS = {
    "scaled classifier": (make_pipeline(StandardScaler(), MLPClassifier(**SMALL)), CLASSES),
    "binary classifier": (MLPClassifier(activation="tanh", **SMALL), CLASSES % 2),
    "regressor": (make_pipeline(MinMaxScaler(), MLPRegressor(**SMALL)), FEATURES[:, 0]),
    "named classes": (make_pipeline(SimpleImputer(), PCA(3), LogisticRegression()), np.array(list("abc"))[CLASSES]),
    "binary logistic": (LogisticRegression(), CLASSES % 2),
    "one against the rest": (OneVsRestClassifier(LogisticRegression()), CLASSES),
    "two targets": (LinearRegression(), FEATURES[:, :2] ** 2),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn(name):
    estimator, targets = ESTIMATORS[name]
    estimator.fit(FEATURES, targets)
    expected = getattr(estimator, "predict_proba", estimator.predict)(FEATURES[:1]).ravel()
    for dtype in (np.float32, np.float64):
        network = load_network(to_onnx(estimator, FEATURES[:1].astype(dtype)).SerializeToString())
        (scores,) = results_at(network, FEATURES[0])
        np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_channels_last_as_keras_is_converted():
    random = np.random.default_rng(0)
    shapes = {"kernel": (4, 3, 3, 3), "gain": (1, 4, 1, 1), "dense": (16, 5), "bias": (5,)}
    constants = {name: random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    constants |= {"first": np.array([0]), "rest": np.array([16], np.int32)}
    nodes = [
        make_node("Transpose", ["input_1:0"], ["channels_first"], perm=[0, 3, 1, 2]),
        make_node("Conv", ["channels_first", "kernel"], ["conv2d/BiasAdd:0"]),
        make_node("Mul", ["conv2d/BiasAdd:0", "gain"], ["scaled"]),
        make_node("Relu", ["scaled"], ["conv2d/Relu:0"]),
        make_node("MaxPool", ["conv2d/Relu:0"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Transpose", ["pooled"], ["channels_last"], perm=[0, 2, 3, 1]),
        make_node("Shape", ["channels_last"], ["shape"]),
        make_node("Cast", ["shape"], ["shape32"], to=6),
        make_node("Gather", ["shape32", "first"], ["batch"]),
        make_node("Concat", ["batch", "rest"], ["flat32"], axis=0),
        make_node("Cast", ["flat32"], ["flat"], to=7),
        make_node("Reshape", ["channels_last", "flat"], ["flatten/Reshape:0"]),
        make_node("MatMul", ["flatten/Reshape:0", "dense"], ["dense/MatMul:0"]),
        make_node("Add", ["dense/MatMul:0", "bias"], ["dense/BiasAdd:0"]),
        make_node("Softmax", ["dense/BiasAdd:0"], ["Identity:0"]),
    ]
    assert_agrees_with_runtime(make_model(nodes, {"input_1:0": ["unk__1", 6, 6, 3]}, ["Identity:0"], constants))


def test_pytorch():
    torch = pytest.importorskip("torch")
    nn = torch.nn

    class Autoencoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(3, 4, 3), nn.ReLU6(), nn.BatchNorm2d(4))
            self.down = nn.Sequential(nn.Conv2d(4, 4, 3, 1, 2, dilation=2, groups=2), nn.PReLU(4), nn.MaxPool2d(4))
            self.up = nn.Sequential(nn.ConvTranspose2d(4, 4, 3, 2, 1, 1), nn.LeakyReLU(), nn.Upsample(scale_factor=2))
            self.head = nn.Sequential(nn.Dropout(), nn.Linear(32, 3), nn.LogSoftmax(1))

        def forward(self, images):
            count, features = images.size(0), self.stem(images)
            left, right = (features + self.up(self.down(features))).chunk(2, 1)
            pooled = nn.functional.avg_pool2d(torch.cat([left.abs(), torch.maximum(left, right)], 1), 2)
            return self.head(pooled[:, :, ::2].reshape(count, -1)), right.mean((2, 3)).sigmoid()

    torch.manual_seed(0)
    module, images, file = Autoencoder().eval(), torch.randn(1, 3, 8, 8), io.BytesIO()
    torch.onnx.export(module, (images,), file, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "batch"}})
    for ours, theirs in zip(results_at(load_network(file.getvalue()), images.numpy()), module(images), strict=True):
        np.testing.assert_allclose(ours, theirs.detach().numpy().ravel(), atol=1e-5)


def modern_modules(torch):
    """Each with its input's shape, and the operators that it must come to."""
    nn = torch.nn

    class Function(nn.Module):
        def __init__(self, function, *parts):
            super().__init__()
            self.function, self.parts = function, nn.ModuleList(parts)

        def forward(self, x):
            return self.function(x, *self.parts)

    causal = nn.Transformer.generate_square_subsequent_mask(3)
    root_mean = Function(lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))
    curves = nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Hardswish(), nn.LayerNorm(4), root_mean
    return {
        "activations": (
            nn.Sequential(*(layer for curve in curves for layer in (nn.Linear(4, 4), curve))),
            (1, 4),
            {"gelu", "gelu_tanh", "silu", "mish", "hardswish", "normalize"},
        ),
        "transformer": (
            Function(lambda x, layer: layer(x, causal), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)),
            (1, 3, 4),
            {"mul", "softmax", "normalize", "relu"},
        ),
        "recurrent": (
            Function(
                lambda x, lstm, gru: gru(lstm(x)[0])[0][:, -1],
                nn.LSTM(4, 3, batch_first=True, bidirectional=True),
                nn.GRU(6, 2, batch_first=True),
            ),
            (1, 3, 4),
            {"mul", "sigmoid", "tanh"},
        ),
        "volumes": (
            nn.Sequential(
                nn.Conv3d(1, 4, 2), nn.GroupNorm(2, 4), nn.ELU(), nn.Upsample(scale_factor=2, mode="trilinear")
            ),
            (1, 1, 3, 3, 3),
            {"normalize", "elu"},
        ),
    }


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 14), (False, 20), (True, 18), (True, 23)])
@pytest.mark.parametrize("name", ["activations", "transformer", "recurrent", "volumes"])
def test_modern_pytorch(name, dynamo, opset, tmp_path):
    torch = pytest.importorskip("torch")
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    module, shape, operators = modern_modules(torch)[name]
    example, path = torch.randn(shape), tmp_path / "model.onnx"
    torch.onnx.export(module.eval(), (example,), path, dynamo=dynamo, opset_version=opset)
    network = load_network(path)
    terms = graph.walk(output.node for output in network.outputs.values())
    assert {term.op.name for term in terms if isinstance(term, Apply)} == operators
    np.testing.assert_allclose(
        *results_at(network, example.numpy()), module(example).detach().numpy().ravel(), atol=1e-5
    )
