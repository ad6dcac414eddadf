"""Multiplying out the affine maps between the ReLUs that are left, so that a solver gets no variable for the others.

That is done in doubles. A ReLU passes an error on no larger, so each compared row is lowered by a bound on its own.
"""

import numpy as np

from nesalc.analysis.region import enclosing_box
from nesalc.bounds.query import survey
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import Formula, Input, Node
from nesalc.outcome import Budget
from nesalc.passes.cegar.layers import Form, Source, find_stack
from nesalc.passes.cegar.margin import atoms_of

_ROUNDED_UP = 1 + 2.0**-30  # Far more than the sums of errors can lose.


def condensed(formula: Formula, inputs: tuple[Input, ...], box: Formula, budget: Budget) -> Formula:
    """A formula that is true wherever this one and `box` are."""
    enclosure = enclosing_box(logic.conjoin([box, formula]), inputs)
    if enclosure.is_empty:
        return formula
    bounds = survey(formula, inputs, enclosure, budget).bounds
    if (stack := find_stack(atoms_of(formula), bounds, budget, all_atoms=True)) is None:
        return formula
    layers: dict[Source, tuple[Node, Array]] = {}

    def built(form: Form) -> tuple[Node, Array]:
        """The rows, and how far each may be from the true one."""
        error = form.slack + sum(abs(weight) @ layers[s][1] for s, weight in form.weights.items() if s in layers)
        terms = [
            build.dense(Exact(weight), layers[source][0] if source in layers else source.build())
            for source, weight in form.weights.items()
            if source.node not in inputs
        ]
        return build.add(*_on_all_inputs(form, inputs), *terms, build.constant(Exact(form.bias))), error * _ROUNDED_UP

    for layer in stack.layers:
        argument, error = built(layer.argument)
        layers[layer.result] = build.relu(argument), error
    atoms = {}
    for atom, form in stack.atoms.items():
        rows, error = built(form)
        if not np.isfinite(error).all():
            return formula
        atoms[atom] = logic.atom(build.subtract(rows, build.constant(Exact(error))), atom.strict, atom.every)
    return graph.substitute([formula], atoms)[0]


def _on_all_inputs(form: Form, inputs: tuple[Input, ...]) -> list[Node]:
    """One product for them all: a target that joins the inputs then needs no slices, which few verifiers read."""
    read = {source.node: (weight, source.shift) for source, weight in form.weights.items() if source.node in inputs}
    if not read:
        return []
    weights, shifts = zip(
        *(read.get(x, (np.zeros((len(form.bias), x.size)), np.zeros(x.size))) for x in inputs), strict=True
    )
    shifted = build.subtract(build.concat(inputs), build.constant(Exact(np.concatenate(shifts))))
    return [build.dense(Exact(np.hstack(weights)), shifted)]
