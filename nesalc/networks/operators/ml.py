"""The `ai.onnx.ml` operators that scikit-learn's scalers and linear models become."""

import numpy as np

from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Activation, Function, Softmax
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.activations import softmax
from nesalc.networks.operators.arithmetic import add, matmul
from nesalc.networks.operators.operation import Operation, Operator, Typed, UnsupportedError, as_tensor, finite

_SINGLE = np.dtype(np.float32)  # These operators give float32, whatever they take.


def _numbers(operation: Operation, name: str, default: float | None = None) -> Exact:
    values = operation.attributes[name] if default is None else operation.attributes.get(name) or [default]
    return finite(name, np.array(values))


def _scaler(operation: Operation) -> Typed:
    centred = operation.tensor() - as_tensor(_numbers(operation, "offset", 0))
    return Typed(centred * _numbers(operation, "scale", 1), _SINGLE)


def _linear_model(operation: Operation) -> Typed:
    features = operation.shape()[-1]
    weight = _numbers(operation, "coefficients").reshape((-1, features)).rearrange(np.transpose)
    intercepts = _numbers(operation, "intercepts", 0)
    scores = as_tensor(add(matmul(operation.tensor().reshape((-1, features)), weight), intercepts))
    match operation.attributes.get("post_transform", "NONE"):
        case "NONE":
            return Typed(scores, _SINGLE)
        case "SOFTMAX":
            return Typed(softmax(scores), _SINGLE)
        case "LOGISTIC" if _are_opposite(weight) and _are_opposite(intercepts):
            # The sigmoids of -z and z are the softmax of -z/2 and z/2, which is known to sum to one.
            return Typed(softmax(scores * Exact.of(0.5)), _SINGLE)
        case "LOGISTIC":
            return Typed(scores.apply(Function.SIGMOID), _SINGLE)
        case other:
            raise UnsupportedError(f"the post-transform `{other}` is not supported")


def _are_opposite(columns: Exact) -> bool:
    return columns.shape[-1] == 2 and not (columns[..., 0] + columns[..., 1]).signs().any()


def _normalizer(operation: Operation) -> Typed:
    tensor = operation.tensor()
    if operation.attributes.get("norm") == "L1":
        match tensor.node:
            case Softmax(log=False, width=width) if width == tensor.shape[-1]:
                return Typed(tensor, _SINGLE)
            case Activation(function=Function.SIGMOID, operand=operand):
                # Shares of a sum are the softmax of the logarithms, and sigmoid(z) is the softmax of z against 0.
                scores = Tensor(operand, tensor.shape)
                pairs = Tensor.join([scores, scores * Exact.of(0)], lambda pair: np.stack(pair, axis=-1))
                return Typed(softmax(softmax(pairs, log=True)[..., 0]), _SINGLE)
    raise UnsupportedError("only the L1 normalisation of a classifier's probabilities is supported")


def _array_feature_extractor(operation: Operation) -> Tensor:
    picked = operation.tensor()[..., operation.array(1).ravel()]
    return picked if len(picked.shape) > 1 else picked.reshape((1, -1))


OPERATORS: dict[str, Operator] = {
    "ArrayFeatureExtractor": _array_feature_extractor,
    "LinearClassifier": lambda operation: [None, _linear_model(operation)],
    "LinearRegressor": _linear_model,
    "Normalizer": _normalizer,
    "Scaler": _scaler,
}
