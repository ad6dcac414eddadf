"""A formula as one output: its margin, which is positive only where the formula is false.

A conjunction takes the largest margin of its parts and a disjunction the least, so lowering any row lowers the margin.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nesalc.ir import graph
from nesalc.ir.evaluate import FUNCTIONS
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Activation, Affine, And, Atom, Conv, Dense, Formula, Input, Max, Or, Output, Select, Term
from nesalc.passes.cegar.backward import hand_down, through_linear

_NUDGE = 1e-6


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


def gradient(
    formula: Formula, inputs: tuple[Input, ...], values: Mapping[Term, Array], found: Mapping[Term, Array]
) -> Array:
    """The margin's gradient [joined inputs, batch], given all values and margins. It stops at a softmax."""
    batch = len(found[formula])
    pending: dict[Term, Array] = {formula: np.ones(batch)}
    for term in reversed(graph.walk([formula])):
        if term in pending and not isinstance(term, Input):
            hand_down(pending, term, _shares(term, pending.pop(term), values, found))
    gradient = np.vstack([pending.get(each, np.zeros((each.size, batch))) for each in inputs])
    return np.asarray(np.nan_to_num(gradient))


def _shares(term: Term, slope: Array, values: Mapping[Term, Array], found: Mapping[Term, Array]) -> list[Any]:
    match term:
        case And() | Or() if term in found:
            return [slope * (found[part] == found[term]) for part in term.parts]
        case Atom() if term in found:
            return [slope * (values[term.node] == found[term])]
        case Affine() | Dense() | Output():
            return through_linear(term, slope)
        case Conv():
            product = term.geometry.apply if term.transposed else term.geometry.adjoint
            return [product(term.weight.floats, slope)]
        case Activation():
            return [slope * (FUNCTIONS[term.function](values[term.operand] + _NUDGE) - values[term]) / _NUDGE]
        case Max():
            winners = values[term.operand] == values[term].repeat(term.width, axis=0)
            return [slope.repeat(term.width, axis=0) * winners]
        case Select():
            chosen = values[term.condition]
            return [np.zeros(len(chosen)), slope * chosen, slope * ~chosen]
    return []
