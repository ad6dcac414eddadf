"""The `ai.onnx.ml` operators that scikit-learn's scalers and linear models become."""

import numpy as np

from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Op
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.arithmetic import add, matmul
from nesalc.networks.operators.operation import Operation, Operator, Typed, UnsupportedError, as_tensor, finite
from nesalc.networks.operators.probabilities import shares, softmax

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
            return Typed(scores.apply(Op("sigmoid")), _SINGLE)
        case other:
            raise UnsupportedError(f"the post-transform `{other}` is not supported")


def _are_opposite(columns: Exact) -> bool:
    return columns.shape[-1] == 2 and not (columns[..., 0] + columns[..., 1]).signs().any()


def _normalizer(operation: Operation) -> Typed:
    if operation.attributes.get("norm") != "L1":
        raise UnsupportedError("only the L1 normalisation of a classifier's probabilities is supported")
    return Typed(shares(operation.tensor()), _SINGLE)


def _imputer(operation: Operation) -> Typed:
    if not np.isnan(operation.attributes.get("replaced_value_float", 0)):
        raise UnsupportedError("only the replacement of NaN is supported")
    return operation.operand()  # No real number is NaN.


def _array_feature_extractor(operation: Operation) -> Tensor:
    picked = operation.tensor()[..., operation.array(1).ravel()]
    return picked if len(picked.shape) > 1 else picked.reshape((1, -1))


OPERATORS: dict[str, Operator] = {
    "ArrayFeatureExtractor": _array_feature_extractor,
    "Imputer": _imputer,
    "LinearClassifier": lambda operation: [None, _linear_model(operation)],
    "LinearRegressor": _linear_model,
    "Normalizer": _normalizer,
    "Scaler": _scaler,
}
