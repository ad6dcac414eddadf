"""Exact steps on formulas. Each gives formulas of which one is satisfiable if the old one is."""

from collections.abc import Callable, Iterator

import numpy as np

from nesalc.audit.records import (
    MOST_EXACT_BYTES,
    Record,
    bytes_of,
    distinct_indices,
    index,
    indices,
    rationals,
    require,
)
from nesalc.audit.rules import rewritten
from nesalc.audit.whole import is_whole
from nesalc.ir import build, graph, logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.nodes import FALSE, TRUE, Affine, Apply, Atom, Formula, Input, Node, Or, Output, Select, State, Term
from nesalc.ir.sparse import Sparse

MOST_SPELT_NODES = 256  # Of the trees of one operator.


def apply(formula: Formula, record: Record) -> list[Formula]:
    require(record["step"] in _STEPS, "there is no such step")
    return _STEPS[record["step"]](formula, record)


def bytes_added(old: Formula, new: list[Formula]) -> int:
    """Roughly, in the terms that the old formula lacks."""
    known = set(graph.walk([old]))
    return sum(
        1000 + 8 * len(term.children) + sum(3 * bytes_of(each) for each in _numbers_of(term))
        for term in graph.walk(new, known)
        if term not in known
    )


def _numbers_of(term: Term) -> list[Exact]:
    return [term.offset, *(matrix.values for matrix, _ in term.terms)] if isinstance(term, Affine) else []


def inputs_of(formula: Formula) -> list[Input]:
    found = (term for term in graph.walk([formula]) if isinstance(term, Input))
    return sorted(found, key=lambda each: (each.name, each.shape))


def variables_of(formula: Formula) -> Input:
    inputs = inputs_of(formula)
    require(len(inputs) <= 1, "the inputs are not joined")
    return inputs[0] if inputs else Input("", (1,))


def linear_rows(atom: Atom, variables: Input) -> tuple[Sparse, Exact]:
    """The atom's matrix on the variables and its offset. Rows that read anything else are left empty."""
    terms, offset = build.affine_parts(atom.node)
    is_mixed, own = np.zeros(offset.size, bool), Sparse.selection(np.full(offset.size, -1), variables.size)
    for matrix, source in terms:
        if source == variables:
            own = matrix
        else:
            is_mixed[matrix.rows] = True
    kept = ~is_mixed[own.rows]
    return Sparse(own.height, own.width, own.rows[kept], own.columns[kept], own.values[kept]), offset


def asserted_atoms(formula: Formula) -> list[Atom]:
    """Atoms all of whose rows the formula implies."""
    return [part for part in logic.conjuncts(formula) if isinstance(part, Atom) and part.every]


def limits(formula: Formula, variables: Input) -> Iterator[tuple[Array, Exact, Array]]:
    """For asserted rows that read one variable: the variables, their limits, and which of these are upper ones."""
    for atom in asserted_atoms(formula):
        matrix, offset = linear_rows(atom, variables)
        if (alone := matrix.row_counts[matrix.rows] == 1).any():
            factors = matrix.values[alone]
            yield matrix.columns[alone], -offset[matrix.rows[alone]] / factors, factors.signs() > 0


def _unmarked(term: Term) -> Term:
    """The mark on a loop's state stays. It keeps the steps from being multiplied out."""
    return term.operand if isinstance(term, Output) and not isinstance(term, State) else term


def _join(formula: Formula, _: Record) -> list[Formula]:
    """Drop the marks on networks' results, and put all inputs into one real vector."""
    (formula,) = graph.rewrite([formula], _unmarked)
    inputs = inputs_of(formula)
    wholes = [is_whole(each) for each in inputs if each.whole]
    formula = logic.conjoin([formula, *wholes])
    return graph.substitute([formula], build.joined_input(inputs)[1]) if len(inputs) > 1 or wholes else [formula]


def _ifs(formula: Formula, _: Record) -> list[Formula]:
    """Each decision tree becomes nested `if`s."""

    def spelt_out(term: Term) -> Term:
        if not (isinstance(term, Apply) and (trees := term.op.trees)):
            return term
        require(term.size * len(trees.feature) <= MOST_SPELT_NODES, "the trees are too large")
        sums = []
        for run in np.arange(term.operand.size).reshape(term.size, -1):
            values: dict[int, Node] = {}
            for node in (node for root in trees.roots for node in trees.upward(root)):
                values[node] = build.constant(Exact(trees.number[[node]]))
                if trees.feature[node] >= 0:
                    feature = build.gather(term.operand, run[trees.feature[[node]]])
                    test = logic.less(feature, values[node], strict=not trees.inclusive[node])
                    values[node] = build.select(test, values[trees.below[node]], values[trees.above[node]])
            sums.append(build.add(*(values[root] for root in trees.roots)))
        return build.concat(sums)

    return graph.rewrite([formula], spelt_out)


def options_of(part: Formula) -> int:
    """How many things a disjunction offers: formulas, or rows of an atom. Anything else offers none."""
    if isinstance(part, Atom):
        return 0 if part.every else part.node.size
    return len(part.parts) if isinstance(part, Or) else 0


def _cases(formula: Formula, record: Record) -> list[Formula]:
    """Deal the options of one conjunct into groups."""
    parts = list(logic.conjuncts(formula))
    choice = parts.pop(index(record["conjunct"], len(parts)))
    require(count := options_of(choice), "the conjunct is no disjunction")
    groups = indices(record["groups"], count, (count,))
    cases = []
    for group in np.unique(groups):
        chosen = np.flatnonzero(groups == group)
        if isinstance(choice, Atom):
            cases.append(logic.atom(build.gather(choice.node, chosen), choice.strict, every=False))
        else:
            cases.append(logic.disjoin(choice.parts[each] for each in chosen))
    return [logic.conjoin([*parts, case]) for case in cases]


def _condition(formula: Formula, _: Record) -> list[Formula]:
    """The condition of the first `if` is true, or it is false."""
    conditions = [term.condition for term in graph.walk([formula]) if isinstance(term, Select)]
    require(conditions, "there is no condition")
    sides = ((conditions[0], TRUE), (logic.negate(conditions[0]), FALSE))
    return [logic.conjoin([side, *graph.substitute([formula], {conditions[0]: truth})]) for side, truth in sides]


def _shear(formula: Formula, record: Record) -> list[Formula]:
    """Put x + A x for x. No variable that A changes is one that it reads, so A A = 0 and x - A x undoes it."""
    variables = variables_of(formula)
    size = variables.size
    changed = indices(record["changed"], size)
    read = indices(record["read"], size, changed.shape)
    require(not np.isin(read, changed).any(), "the change of variables cannot be undone")
    factors = rationals(record["factors"], len(read))
    longest = factors.bits // 8
    count = sum(each.size for term in graph.walk([formula]) for each in _numbers_of(term))
    require((count + len(read)) * (40 + longest) <= MOST_EXACT_BYTES, "the formulas grow too large")
    matrix = Sparse.of(size, size, changed, read, factors)
    return graph.substitute([formula], {variables: build.add(variables, build.linear(matrix, variables))})


def _fix(formula: Formula, _: Record) -> list[Formula]:
    """A variable that has one number for both an upper and a lower limit is that number."""
    variables = variables_of(formula)
    stated = {
        entry
        for columns, values, are_upper in limits(formula, variables)
        for entry in zip(columns.tolist(), values.fractions(), are_upper.tolist(), strict=True)
    }
    fixed = {column: value for column, value, is_upper in sorted(stated) if (column, value, not is_upper) in stated}
    is_free = ~np.isin(np.arange(variables.size), list(fixed))
    free = Input("", (max(int(is_free.sum()), 1),))
    matrix = Sparse.selection(np.where(is_free, np.cumsum(is_free) - 1, -1), free.size)
    values = Exact.of([fixed.get(column, 0) for column in range(variables.size)])
    return graph.substitute([formula], {variables: build.affine([(matrix, free)], values)})


def atoms_of(formula: Formula) -> list[Atom]:
    """Those that connectives alone lead to."""
    atoms = {term for term in graph.walk([formula]) if isinstance(term, Atom)}
    return [term for term in graph.walk([formula], atoms) if isinstance(term, Atom)]


def _weaken(formula: Formula, record: Record) -> list[Formula]:
    """Lower the atoms' offsets. A formula has no negation, so that only adds solutions."""
    atoms, weaker = atoms_of(formula), {}
    for position, values in zip(distinct_indices(record["atoms"], len(atoms)), record["offsets"], strict=True):
        atom = atoms[position]
        terms, offset = build.affine_parts(atom.node)
        lowered = rationals(values, offset.size)
        require(((offset - lowered).signs() >= 0).all(), "an offset rises")
        weaker[atom] = Atom(build.affine(terms, lowered), atom.strict, atom.every)
    # Atoms map to themselves so that the walk does not reach conditions of `if`, which count both ways.
    return graph.substitute([formula], {atom: weaker.get(atom, atom) for atom in atoms})


_STEPS: dict[str, Callable[[Formula, Record], list[Formula]]] = {
    "join": _join,
    "ifs": _ifs,
    "rewrite": lambda formula, _: [rewritten(formula)],
    "cases": _cases,
    "condition": _condition,
    "shear": _shear,
    "fix": _fix,
    "weaken": _weaken,
}
