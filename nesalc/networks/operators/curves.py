"""Curves and staircases, element by element."""

import functools
from collections.abc import Callable

from nesalc.ir.exact import Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.maps import apply
from nesalc.networks.operators.operation import Constants, Operation, Operator, Typed, UnsupportedError, as_tensor

_HALF = Exact.of(0.5)


def elu(tensor: Tensor, alpha: Exact) -> Tensor:
    curve = apply("elu", tensor)
    return curve if alpha.item() == 1 else curve * alpha + apply("relu", tensor) * (Exact.of(1) - alpha)


def _selu(operation: Operation) -> Tensor:
    alpha, gamma = (
        operation.number("alpha", 1.67326319217681884765625),
        operation.number("gamma", 1.05070102214813232421875),
    )
    return elu(operation.tensor(), alpha) * gamma


def _celu(operation: Operation) -> Tensor:
    alpha = operation.number("alpha", 1)
    if alpha.item() <= 0:
        raise UnsupportedError("its `alpha` must be positive")
    return apply("elu", operation.tensor() * alpha.reciprocal()) * alpha


def _gelu(operation: Operation) -> Tensor:
    return apply("gelu_tanh" if operation.attributes.get("approximate") == "tanh" else "gelu", operation.tensor())


def _swish(operation: Operation) -> Tensor:
    tensor, alpha = operation.tensor(), operation.number("alpha", 1)
    return apply("silu", tensor * alpha) * alpha.reciprocal() if alpha.item() else tensor * _HALF


def _exp(operation: Operation) -> Typed:
    value, infinite = operation.extended()
    result = apply("exp", as_tensor(value))
    return Typed.extended(
        result * Exact(infinite == 0) if infinite.any() else result, operation.dtype(), infinite.clip(0)
    )


def _curve(
    function: str | Callable[[Tensor], Tensor], signature: str, constants: Constants = Constants.REAL
) -> Operator:
    curve = functools.partial(apply, function) if isinstance(function, str) else function
    return Operator(lambda operation: curve(operation.tensor()), signature, constants=constants)


OPERATORS = {
    "Ceil": _curve(lambda x: -apply("floor", -x), "6; 13", Constants.NONE),
    "Celu": Operator(_celu, "12 alpha; 28"),
    "Cos": _curve("cos", "7; 22"),
    "Cosh": _curve(lambda x: (apply("exp", x) + apply("exp", -x)) * _HALF, "9; 22"),
    "Elu": Operator(lambda operation: elu(operation.tensor(), operation.number("alpha", 1)), "6 alpha; 22"),
    "Erf": _curve("erf", "9; 13"),
    "Exp": Operator(_exp, "6; 13"),
    "Floor": _curve("floor", "6; 13", Constants.NONE),
    "Gelu": Operator(_gelu, "20 approximate=none|tanh"),
    "HardSwish": _curve("hardswish", "14; 22"),
    "Log": _curve("log", "6; 13", Constants.NONE),
    "Mish": _curve("mish", "18; 22"),
    "Reciprocal": _curve("reciprocal", "6; 13"),
    "Round": _curve("round", "11; 22", Constants.NONE),
    "Selu": Operator(_selu, "6 alpha gamma; 22"),
    "Sigmoid": _curve("sigmoid", "6; 13"),
    "Sign": _curve("sign", "9; 13", Constants.NONE),
    "Sin": _curve("sin", "7; 22"),
    "Sinh": _curve(lambda x: (apply("exp", x) - apply("exp", -x)) * _HALF, "9; 22"),
    "Softplus": _curve("softplus", "1; 22"),
    "Softsign": _curve("softsign", "1; 22"),
    "Sqrt": _curve("sqrt", "6; 13", Constants.NONE),
    "Swish": Operator(_swish, "24 alpha"),
    "Tan": _curve(lambda x: apply("mul", apply("sin", x), apply("reciprocal", apply("cos", x))), "7; 22"),
    "Tanh": _curve("tanh", "6; 13"),
}
