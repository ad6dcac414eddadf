"""Choosing changes of variables that bring a region nearer to a small box."""

from fractions import Fraction

import numpy as np

from nesalc.audit.formulas import asserted_atoms, limits, linear_rows, variables_of
from nesalc.audit.records import Record
from nesalc.audit.whole import whole_variables
from nesalc.certify.script import stored_rationals
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Formula


def coupling(formula: Formula, owners: Array) -> Record | None:
    """Where `z[j] - x[i]` is bounded, that difference takes the place of `z[j]`. `owners` numbers each one's input."""
    variables = variables_of(formula)
    if variables.size != len(owners):
        return None
    parents = np.full(variables.size, -1)
    for atom in asserted_atoms(formula):
        matrix, _ = linear_rows(atom, variables)
        first = matrix.row_starts[:-1][matrix.row_counts == 2]
        first = first[(matrix.values[first] + matrix.values[first + 1]).signs() == 0]
        earlier, later = matrix.columns[first], matrix.columns[first + 1]
        apart = owners[earlier] != owners[later]
        parents[later[apart]] = earlier[apart]
    if not len(children := np.flatnonzero(parents >= 0)):
        return None
    while (deep := children[parents[parents[children]] >= 0]).size:
        parents[deep] = parents[parents[deep]]
    return {"step": "shear", "changed": children, "read": parents[children], "factors": np.ones(len(children))}


def has_fixed_variable(formula: Formula) -> bool:
    variables = variables_of(formula)
    lower, upper = np.full(variables.size, -np.inf), np.full(variables.size, np.inf)
    for columns, values, are_upper in limits(formula, variables):
        np.minimum.at(upper, columns[are_upper], values.floats[are_upper])
        np.maximum.at(lower, columns[~are_upper], values.floats[~are_upper])
    return bool((lower == upper).any())


def elimination(formula: Formula) -> Record | None:
    """The left side of an equation such as `sum(x) == 1` takes the place of its last variable, to be fixed."""
    variables, seen = variables_of(formula), set[tuple[bytes, bytes]]()
    is_whole = whole_variables(formula, variables)
    for atom in asserted_atoms(formula):
        matrix, offset = linear_rows(atom, variables)
        # A sum of whole variables, as of a category's, narrows them better as a row.
        is_category = (matrix.row_counts > 2) & (
            np.bincount(matrix.rows, ~is_whole[matrix.columns], matrix.height) == 0
        )
        for row in np.flatnonzero((matrix.row_counts > 1) & ~is_category).tolist():
            entries = slice(*matrix.row_starts[row : row + 2])
            columns, numbers = matrix.columns[entries], np.append(matrix.values.floats[entries], offset.floats[row])
            if (columns.tobytes(), (0.0 - numbers).tobytes()) in seen:
                *others, pivot = matrix.values[entries].fractions()
                factors = stored_rationals(Exact.of([-Fraction(each) / pivot for each in others]))
                changed = np.full(len(others), columns[-1])
                return {"step": "shear", "changed": changed, "read": columns[:-1], "factors": factors}
            seen.add((columns.tobytes(), (numbers + 0.0).tobytes()))
    return None
