"""The `ai.onnx.ml` operators that scikit-learn's scalers and linear models become."""

import numpy as np

from nesalc.ir.exact import Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.categories import equals, looked_up
from nesalc.networks.operators.comparisons import require_defined
from nesalc.networks.operators.layout import moved
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.normalization import to_unit_norm
from nesalc.networks.operators.operation import (
    ML_DOMAIN,
    Operation,
    Operator,
    Typed,
    UnsupportedError,
    as_tensor,
    finite,
)
from nesalc.networks.operators.probabilities import shares, softmax
from nesalc.networks.operators.products import transform

_SINGLE = np.dtype(np.float32)  # These operators give float32, whatever they take.
_HALF = Exact.of(0.5)


def _numbers(operation: Operation, name: str, default: float | None = None) -> Exact:
    values = operation.attributes[name] if default is None else operation.attributes.get(name) or [default]
    return finite(name, np.array(values))


def _scaler(operation: Operation) -> Typed:
    centred = operation.tensor() - as_tensor(_numbers(operation, "offset", 0))
    return Typed(centred * _numbers(operation, "scale", 1), _SINGLE)


def _linear_model(operation: Operation, classifies: bool) -> Typed:
    features = operation.shape()[-1]
    weight, intercepts = (
        _numbers(operation, "coefficients").reshape((-1, features)),
        _numbers(operation, "intercepts", 0),
    )
    scores = transform(weight, operation.tensor().reshape((-1, features))) + as_tensor(intercepts)
    post_transform = operation.attributes.get("post_transform", "NONE")
    if weight.shape[0] == 1:
        # The runtime leaves a lone score as it is, but for a classifier's LOGISTIC. A classifier adds the other class.
        if classifies and post_transform == "LOGISTIC":
            scores = softmax(scores * Exact.of([-0.5, 0.5]))
        elif classifies:
            scores = scores * Exact.of([-1, 1]) + Tensor.constant([1, 0])
    elif post_transform == "SOFTMAX":
        scores = softmax(scores)
    elif post_transform == "LOGISTIC":
        # The sigmoids of -z and z are the softmax of -z/2 and z/2, which is known to sum to one.
        are_opposite = _are_opposite(weight) and _are_opposite(intercepts)
        scores = softmax(scores * _HALF) if are_opposite else apply("sigmoid", scores)
    return Typed(scores, _SINGLE)


def _are_opposite(rows: Exact) -> bool:
    return rows.shape[0] == 2 and not (rows[0] + rows[1]).signs().any()


def _normalizer(operation: Operation) -> Typed:
    tensor, norm = operation.tensor(), operation.attributes.get("norm", "MAX")
    if norm == "MAX":
        raise UnsupportedError("only the L1 and L2 norms are supported")
    probabilities = shares(tensor) if norm == "L1" else None
    return Typed(to_unit_norm(tensor, -1, int(norm[1])) if probabilities is None else probabilities, _SINGLE)


def _imputer(operation: Operation) -> Typed:
    require_defined(operation, 0)
    given, kind = operation.attributes, "float" if operation.dtype().kind == "f" else "int64"
    missing = np.array([given.get(f"replaced_value_{kind}", 0)])
    if not np.isfinite(missing).all():
        return operation.operand()  # No real number is NaN.
    shifts = _numbers(operation, f"imputed_value_{kind}s") - Exact.of(missing)
    tensor = operation.tensor()
    return Typed(tensor + equals(tensor, missing, kind == "int64")[..., 0] * shifts, operation.dtype())


def _array_feature_extractor(operation: Operation) -> Typed:
    if operation.operand(1).known is None:
        rows = operation.shape()[:-1] or (1,)
        return Typed(looked_up(operation, -1).reshape((*rows, -1)), operation.dtype())
    return moved(operation.operand(), lambda array: np.atleast_2d(array[..., operation.array(1).ravel()]))


_LINEAR = "coefficients intercepts post_transform=NONE|SOFTMAX|LOGISTIC"

OPERATORS = {
    "ArrayFeatureExtractor": Operator(_array_feature_extractor, "1", domain=ML_DOMAIN),
    "Imputer": Operator(
        _imputer,
        "1 imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
        domain=ML_DOMAIN,
    ),
    "LinearClassifier": Operator(
        lambda operation: [None, _linear_model(operation, classifies=True)],
        f"1 {_LINEAR} classlabels_ints classlabels_strings multi_class?",
        domain=ML_DOMAIN,
    ),
    "LinearRegressor": Operator(
        lambda operation: _linear_model(operation, classifies=False), f"1 {_LINEAR} targets", domain=ML_DOMAIN
    ),
    "Normalizer": Operator(_normalizer, "1 norm=MAX|L1|L2", domain=ML_DOMAIN),
    "Scaler": Operator(_scaler, "1 offset scale", domain=ML_DOMAIN),
}
