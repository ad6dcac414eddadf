"""A circuit's values at some points, in the widest floats, each with a bound on its own error."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nesalc.ir import build
from nesalc.ir.exact import Exact

_UNIT = 8 * np.finfo(np.longdouble).eps
ROUNDED = _UNIT + 2.0**-53
_LEAST_WEIGHT = np.longdouble(2.0**-999)  # A circuit keeps no smaller ones.


class Values(NamedTuple):
    """As [size, points]. NaN, which comes of leaving a domain or the range of floats, contradicts nothing."""

    middle: np.ndarray
    doubt: np.ndarray

    def __neg__(self):
        return Values(-self.middle, self.doubt)

    def take(self, index):
        return Values(self.middle[index], self.doubt[index])

    def are_below(self, limits):
        """Where they surely are."""
        return self.middle + self.doubt < limits

    def are_outside(self, lower, upper):
        return self.are_below(lower) | (-self).are_below(-upper)


def exactly(points):
    return Values(points.astype(np.longdouble), np.zeros(points.shape, np.longdouble))


def stage_values(circuit, variables, unit=_UNIT):
    """The argument and the result of each stage. A `unit` of `ROUNDED` allows for the rounding of the weights."""
    arguments, results = [variables], [variables]
    for stage in circuit.stages[1:]:
        arguments.append(argument := _with_errors(circuit, stage, results, unit))
        if stage.operator is None:
            results.append(argument)
        elif stage.twin is None:
            results.append(_applied(stage, argument))
        else:
            twin = arguments[stage.twin]
            moved = twin.middle + argument.middle
            after = _applied(stage, Values(moved, twin.doubt + argument.doubt + _UNIT * abs(moved)))
            results.append(Values(after.middle - results[stage.twin].middle, after.doubt + results[stage.twin].doubt))
    return arguments, results


def _with_errors(circuit, stage, results, unit):
    """A runtime's rounding errors count as doubt, at their full size."""
    middle, doubt = _sum(stage, results, unit)
    for source, linear_map in stage.noises:
        gauge, noise = circuit.gauges[source]
        size = sum(map(abs, _with_errors(circuit, gauge, results, unit)))
        doubt = doubt + linear_map.magnitude.push(noise.relative * size + noise.absolute)
    return Values(middle, doubt)


def _sum(stage, results, unit):
    middle = stage.bias + np.zeros_like(results[0].middle[:1])
    doubt = stage.noise + unit * abs(middle) + _LEAST_WEIGHT
    for source, linear_map in stage.links:
        values, doubts = results[source]
        middle = middle + linear_map.push(values)
        doubt = doubt + linear_map.magnitude.push(doubts + unit * abs(values)) + _LEAST_WEIGHT * abs(values).sum(axis=0)
    return Values(middle, doubt)


def _applied(stage, argument):
    """An operator is taken to move furthest at the ends of so short an interval."""
    away = np.where(argument.middle < 0, -argument.doubt, argument.doubt)
    points = np.hstack([argument.middle, argument.middle + away, argument.middle - away])
    operands, unit = points.reshape(stage.arity, stage.results, -1), _UNIT
    try:
        results = stage.operator.value(*operands)
    except TypeError:  # SciPy's functions take only doubles.
        results, unit = stage.operator.value(*operands.astype(float)), 8 * np.finfo(float).eps
    results = np.where(stage.operator.traits.domain.admits(np.sign(operands[0])), results, np.nan)
    middle, *ends = np.split(results.astype(np.longdouble), 3, axis=1)
    return Values(middle, np.maximum(*(abs(end - middle) for end in ends)) + unit * abs(middle))


def in_variables(problem, point):
    """A point, given as fractions by input, in the problem's variables. None if it has no such form."""
    joined = [value for each in problem.query.inputs for value in point[each.name]]
    terms, offset = build.affine_parts(problem.substitution.inputs)
    rows = [{} for _ in joined]
    for matrix, _ in terms:
        for row, column, value in zip(matrix.rows, matrix.columns, matrix.values.fractions(), strict=True):
            rows[row][column] = value
    found = {}
    for row, total, start in sorted(zip(rows, joined, offset.fractions(), strict=True), key=lambda each: len(each[0])):
        unknown = [column for column in row if column not in found]
        rest = total - start - sum(row[column] * found[column] for column in row if column in found)
        if unknown:
            (column,) = unknown
            found[column] = rest / row[column]
        elif rest:
            return None
    values = Exact.of([found.get(column, Fraction(0)) for column in range(problem.substitution.variables.size)])
    lower, upper = (side.astype(np.longdouble)[:, None] for side in (values.rounded_down(), values.rounded_up()))
    return Values((lower + upper) / 2, (upper - lower) / 2)
