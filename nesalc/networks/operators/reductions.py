"""Sums, norms, extremes and products along axes."""

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from nesalc.ir.exact import Exact, Shape
from nesalc.ir.sparse import Sparse
from nesalc.ir.tensor import Tensor
from nesalc.networks.operators.maps import along, apply, in_runs, largest, square
from nesalc.networks.operators.operation import Constants, Operation, Operator, Typed, as_tensor, limited

# From the operation, the axes and the shape of the result.
_Reduce = Callable[[Operation, Sequence[int], Shape], Tensor | Typed]


def mean(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    """The axes stay, with a length of one."""
    total = tensor.sum(axes)
    return total.reshape(_kept(tensor.shape, axes)) * Exact.of(Fraction(total.size, tensor.size))


def _kept(shape: Shape, axes: Sequence[int]) -> Shape:
    reduced = normalize_axis_tuple(axes, len(shape))
    return tuple(1 if axis in reduced else length for axis, length in enumerate(shape))


def _of_runs(function: Callable[[Tensor], Tensor]) -> _Reduce:
    """From a function that takes [runs, width] to a number for each run."""
    return lambda operation, axes, shape: function(operation.tensor().rearrange(lambda p: in_runs(p, axes))).reshape(
        shape
    )


def _extreme(sign: int, operation: Operation, axes: Sequence[int], shape: Shape) -> Typed:
    value, infinite = operation.extended()
    tensor = as_tensor(value if sign > 0 else -value)
    result, signs = largest(tensor, sign * infinite, in_runs(tensor.positions(), axes))
    return Typed.extended(
        (result if sign > 0 else -result).reshape(shape), operation.dtype(), sign * signs.reshape(shape)
    )


def _product(runs: Tensor) -> Tensor:
    while (width := runs.shape[1]) > 1:
        pairs = apply("mul", runs[:, : width // 2], runs[:, width // 2 : width // 2 * 2])
        runs = Tensor.join([pairs, runs[:, -1:]], np.hstack) if width % 2 else pairs
    return runs[:, 0]


def _log_sum_exp(runs: Tensor) -> Tensor:
    return runs[:, 0] - apply("log_softmax", runs, width=runs.shape[1])[:, 0]


def _reduction(reduce: _Reduce, later: str = "11; 13; 18 {}", constants: Constants = Constants.REAL) -> Operator:
    def translate(operation: Operation) -> Tensor | Typed:
        shape, axes = operation.shape(), operation.setting("axes", 1) or []
        if not axes and not operation.attributes.get("noop_with_empty_axes"):
            axes = range(len(shape))
        axes = normalize_axis_tuple(axes, len(shape))
        keeps = operation.attributes.get("keepdims", 1)
        return reduce(
            operation, axes, _kept(shape, axes) if keeps else tuple(np.delete(shape, axes).astype(int).tolist())
        )

    signature = "1 axes keepdims?; " + later.format("-axes noop_with_empty_axes?")
    return Operator(translate, signature, weights=(0,), constants=constants)


def _global_pool(reduce: _Reduce) -> Operator:
    def translate(operation: Operation) -> Tensor | Typed:
        axes = range(2, len(operation.shape()))
        return reduce(operation, axes, _kept(operation.shape(), axes))

    return Operator(translate, "1; 22")


def _cumulative_sum(operation: Operation) -> Tensor:
    tensor = operation.tensor()
    axis = normalize_axis_index(operation.array(1).item(), len(tensor.shape))
    length, _ = limited([tensor.shape[axis]] * 2)
    rows, columns = np.tril_indices(length, -operation.attributes.get("exclusive", 0))
    entries = (columns, rows) if operation.attributes.get("reverse") else (rows, columns)
    return along(tensor, axis, Sparse.of(length, length, *entries))


_MAX, _MIN = functools.partial(_extreme, 1), functools.partial(_extreme, -1)
_MEAN = _of_runs(lambda runs: mean(runs, [1]))

OPERATORS = {
    "CumSum": Operator(_cumulative_sum, "11 exclusive? reverse?; 14"),
    "GlobalAveragePool": _global_pool(_MEAN),
    "GlobalMaxPool": _global_pool(_MAX),
    "ReduceL1": _reduction(_of_runs(lambda runs: abs(runs).sum([1]))),
    "ReduceL2": _reduction(_of_runs(lambda runs: apply("sqrt", square(runs).sum([1]))), constants=Constants.NONE),
    "ReduceLogSum": _reduction(_of_runs(lambda runs: apply("log", runs.sum([1]))), "11; 13; 18 {}; 28", Constants.NONE),
    "ReduceLogSumExp": _reduction(_of_runs(_log_sum_exp), "11; 13; 18 {}; 28"),
    "ReduceMax": _reduction(_MAX, "11; 12; 13; 18 {}; 20"),
    "ReduceMean": _reduction(_MEAN),
    "ReduceMin": _reduction(_MIN, "11; 12; 13; 18 {}; 20"),
    "ReduceProd": _reduction(_of_runs(_product)),
    "ReduceSum": _reduction(_of_runs(lambda runs: runs.sum([1])), "11; 13 {}"),
    "ReduceSumSquare": _reduction(_of_runs(lambda runs: square(runs).sum([1]))),
}
