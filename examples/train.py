"""Train the example networks and write them, with their data, beside this file: `python examples/train.py`.

The digits are the test set of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine
Learning Repository), as shipped with scikit-learn. The loan applications are synthetic.
"""

import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy.optimize import linprog
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor

HERE = Path(__file__).parent
IMAGE = [8, 8]


def save(name, layers, input_shape, output_shape=None):
    """Write (weight [out, in], bias) pairs as a ReLU network, with hidden tensors `hidden_0`, `hidden_1`, ..."""
    output_shape = output_shape or [len(layers[-1][1])]
    nodes = [helper.make_node("Flatten", ["input"], ["flat"])]
    stored = {"shape": np.array([-1, *output_shape])}
    for index, (weight, bias) in enumerate(layers):
        parameters = {f"weight_{index}": weight.astype(np.float32), f"bias_{index}": bias.astype(np.float32)}
        stored |= parameters
        nodes.append(helper.make_node("Gemm", [nodes[-1].output[0], *parameters], [f"dense_{index}"], transB=1))
        if index < len(layers) - 1:
            nodes.append(helper.make_node("Relu", [f"dense_{index}"], [f"hidden_{index}"]))
    nodes.append(helper.make_node("Reshape", [nodes[-1].output[0], "shape"], ["output"]))
    graph = helper.make_graph(
        nodes,
        name,
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", *input_shape])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", *output_shape])],
        [numpy_helper.from_array(value, key) for key, value in stored.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, HERE / "networks" / f"{name}.onnx")


def fit(kind, inputs, targets, hidden, decay):
    model = kind(hidden_layer_sizes=hidden, solver="lbfgs", alpha=decay, max_iter=400, random_state=0).fit(
        inputs, targets
    )
    return [(weight.T, bias) for weight, bias in zip(model.coefs_, model.intercepts_, strict=True)]


def hard_zeros(detector, classifier, start):
    """Images that the detector only just takes for a zero, each pushed as far as it goes towards another class."""
    ((template, threshold),) = detector
    (weight, bias), (scores, _) = classifier
    for rival in range(1, 10):
        image = start
        for _ in range(3):
            slope = ((scores[rival] - scores[0]) * (weight @ image + bias > 0)) @ weight
            image = linprog(-slope, -template, threshold, bounds=(0, 1)).x
        yield image


def train_classifier(pixels, labels, detector):
    """Adversarial training: without it, the classifier misreads some images that the detector is sure of."""
    random = np.random.default_rng(0)
    for _ in range(24):
        classifier = fit(MLPClassifier, pixels, labels, [16], decay=1.0)
        starts = random.choice(pixels, 4)
        hard = [image for start in starts for image in hard_zeros(detector, classifier, start)]
        pixels, labels = np.vstack([pixels, hard]), np.pad(labels, (0, len(hard)))
    return classifier


def quantise(layers, bits):
    steps = [abs(weight).max() / (2 ** (bits - 1) - 1) for weight, _ in layers]
    return [(np.round(weight / step) * step, bias) for (weight, bias), step in zip(layers, steps, strict=True)]


def train_digits():
    digits = load_digits()
    images = (digits.images / 16).astype(np.float32)
    x_train, x_val, y_train, y_val = train_test_split(
        images, digits.target, test_size=0.2, stratify=digits.target, random_state=0
    )
    np.savez_compressed(HERE / "data" / "digits.npz", x_train=x_train, y_train=y_train, x_val=x_val, y_val=y_val)
    pixels = x_train.reshape(-1, 64).astype(np.float64)
    detector = fit(MLPClassifier, pixels, y_train == 0, [], decay=1.0)
    classifier = train_classifier(pixels, y_train, detector)
    save("classifier", classifier, IMAGE)
    save("compressed", quantise(classifier, bits=8), IMAGE)
    save("detector", detector, IMAGE)
    save("autoencoder", fit(MLPRegressor, pixels, pixels, [8], decay=0.01), IMAGE, IMAGE)


def train_loans():
    """Scores from income, debt, years in work, savings and group. The past decisions leaned against one group."""
    random = np.random.default_rng(0)
    applicants = np.column_stack([random.random((2000, 4)), random.integers(0, 2, 2000)])
    income, debt, years, savings, group = applicants.T
    merit = 0.2 + 0.5 * np.sqrt(income + 0.1) - 0.4 * debt**2 + 0.1 * years + 0.1 * savings
    scores = merit - 0.1 * group * np.maximum(debt - 0.6, 0) / 0.4
    save("loans", fit(MLPRegressor, applicants, scores, [12, 8], decay=0.01), [5])


def widen(layers, copies, noise, random):
    """Nearly the same function, with each hidden neuron replaced by perturbed copies that share its work."""
    wide = []
    for index, (weight, bias) in enumerate(layers):
        if index > 0:
            weight = weight.repeat(copies, axis=1) / copies
        if index < len(layers) - 1:
            weight, bias = weight.repeat(copies, axis=0), bias.repeat(copies)
        wide.append(tuple(each * (1 + noise * random.standard_normal(each.shape)) for each in (weight, bias)))
    return wide


def train_wide():
    """A controller for six sensors, far wider than its job needs."""
    random = np.random.default_rng(0)
    sensors = random.uniform(-1, 1, (2000, 6))
    commands = np.sin(2 * sensors @ random.normal(size=(6, 4)) / np.sqrt(6)).mean(axis=1)
    narrow = fit(MLPRegressor, sensors, commands, [8, 6], decay=0.1)
    save("wide", widen(narrow, copies=20, noise=0.002, random=random), [6])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    for folder in ("networks", "data"):
        (HERE / folder).mkdir(exist_ok=True)
    train_digits()
    train_loans()
    train_wide()
