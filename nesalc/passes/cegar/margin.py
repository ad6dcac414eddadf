"""A formula as one output: its margin, which is positive only where the formula is false.

A conjunction takes the largest margin of its parts and a disjunction the least, so lowering any row lowers the margin.
"""

from collections.abc import Mapping

import numpy as np

from nesalc.ir import graph
from nesalc.ir.exact import Array
from nesalc.ir.nodes import (
    And,
    Atom,
    Formula,
    Term,
)


def atoms_of(formula: Formula) -> list[Atom]:
    """The formula's own atoms, without those in the condition of an `if`."""
    atoms = {term for term in graph.walk([formula]) if isinstance(term, Atom)}
    return [term for term in graph.walk([formula], atoms) if isinstance(term, Atom)]


def margins(formula: Formula, rows: Mapping[Atom, Array]) -> dict[Term, Array]:
    """The margin [batch] of each part of the formula, from each atom's rows [row, batch]."""
    found: dict[Term, Array] = {}
    for part in graph.walk([formula], rows):
        candidates = rows[part] if isinstance(part, Atom) else np.array([found[child] for child in part.children])
        takes_largest = part.every if isinstance(part, Atom) else isinstance(part, And)
        found[part] = candidates.max(axis=0) if takes_largest else candidates.min(axis=0)
    return found
