"""Linear rows that every solution meets. They narrow boxes, which may be unbounded."""

import numpy as np

from nesalc import work
from nesalc.analysis.region import box_from_rows
from nesalc.floats.rounding import Bounds
from nesalc.ir import build, logic
from nesalc.ir.box import input_rows
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Atom, Formula, Input

_MOST_ROUNDS = 24
_NOTABLE = 0.8  # A round counts if it leaves less than this share of some width.


class Relations:
    def __init__(self, formula: Formula, variables: Input) -> None:
        """`rest` is the formula without them, but a strict row also stays in it."""
        linear, rest = [], []
        for part in logic.conjuncts(formula):
            if isinstance(part, Atom) and part.every:
                is_linear = input_rows(part.node, (variables,))[0].row_counts > 0
                linear.append(build.gather(part.node, np.flatnonzero(is_linear)))
                part = part if part.strict else logic.atom(build.gather(part.node, np.flatnonzero(~is_linear)), False)
            rest.append(part)
        self.rest = logic.conjoin(rest)
        nothing = build.gather(variables, np.zeros(0, int))
        self._matrix, offset = input_rows(build.concat([nothing, *linear]), (variables,))
        self._slopes, self._offset = self._matrix.values.signed_floats[:, None], offset.floats[:, None]
        self._order = np.argsort(self._matrix.columns, kind="stable")
        self.read, self._starts = np.unique(self._matrix.columns[self._order], return_index=True)

    def __len__(self) -> int:
        return self._matrix.count

    def narrow(self, box: Bounds, is_whole: Array) -> Bounds:
        """Boxes [variables, batch], with whole ends where the variable is whole. Some may end up empty."""
        matrix, (lower, upper) = self._matrix, (side.copy() for side in box)
        lower[is_whole], upper[is_whole] = np.ceil(lower[is_whole]), np.floor(upper[is_whole])
        active = np.arange(lower.shape[1] if matrix.count else 0)
        whole, offset = is_whole[self.read, None], self._offset[matrix.rows]
        for _ in range(_MOST_ROUNDS):
            if not len(active):
                break
            work.charge(1.5e-4 + 6e-8 * matrix.count * len(active))
            terms = Bounds(*(side[np.ix_(matrix.columns, active)] for side in (lower, upper)))
            found = box_from_rows(
                self._slopes, offset, terms, lambda each: matrix.row_sums(each * 1.0)[matrix.rows], matrix.width
            )
            low = np.maximum.reduceat(found.lower[self._order], self._starts)
            high = np.minimum.reduceat(found.upper[self._order], self._starts)
            low, high = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
            places = np.ix_(self.read, active)
            goes_on = (high - low < _NOTABLE * (upper[places] - lower[places])).any(axis=0) & (low <= high).all(axis=0)
            lower[places], upper[places], active = low, high, active[goes_on]
        return Bounds(lower, upper)
