"""Combining truth values, keeping what a report needs to say about them."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

from nesalc import limits
from nesalc.ir import build, logic, reads
from nesalc.ir.nodes import Atom, Formula, Input, Output
from nesalc.semantics import arithmetic
from nesalc.semantics.faults import Fault
from nesalc.semantics.scope import Phrase
from nesalc.semantics.values import Real, Truth

_MOST_VALUES = 8  # Shown for one clause.


def conjunction(parts: Sequence[Truth], phrase: Phrase, formula: Formula | None = None) -> Truth:
    formula = logic.conjoin(part.formula for part in parts) if formula is None else formula
    conjuncts = tuple(dict.fromkeys(each for part in parts for each in part.conjuncts or [part]))
    return Truth(formula, phrase, _compared(parts), conjuncts, depth=_depth(formula, parts))


def disjunction(parts: Sequence[Truth], phrase: Phrase) -> Truth:
    formula = logic.disjoin(part.formula for part in parts)
    return Truth(formula, phrase, _compared(parts), depth=_depth(formula, parts))


def implication(parts: Sequence[Truth], phrase: Phrase) -> Truth:
    left, right = parts
    formula = logic.implies(left.formula, right.formula)
    return Truth(formula, phrase, _compared(parts), sides=(left, right), depth=_depth(None, parts))


def equivalence(parts: Sequence[Truth], phrase: Phrase) -> Truth:
    left, right = (part.formula for part in parts)
    formula = logic.conjoin([logic.implies(left, right), logic.implies(right, left)])
    return Truth(formula, phrase, _compared(parts), depth=_depth(None, parts, 2))


def negation(truth: Truth, phrase: Phrase) -> Truth:
    bit = None if truth.bit is None else arithmetic.add([1, -truth.bit])
    return Truth(logic.negate(truth.formula), phrase, truth.compared, depth=truth.depth, bit=bit)


def choice(condition: Truth, then: Truth, otherwise: Truth, phrase: Phrase) -> Truth:
    parts = [condition, then, otherwise]
    cases = [logic.implies(condition.formula, then.formula), logic.disjoin([condition.formula, otherwise.formula])]
    return Truth(
        reads.provided(condition.formula, logic.conjoin(cases)), phrase, _compared(parts), depth=_depth(None, parts, 2)
    )


def every(parts: Sequence[Truth], phrase: Phrase) -> Truth:
    return conjunction(parts, phrase, logic.conjoin(_vectorised(logic.conjuncts(part.formula) for part in parts)))


CONNECTIVES = {"and": conjunction, "or": disjunction, "->": implication, "<->": equivalence}


def _compared(parts: Sequence[Truth]) -> dict[Phrase, Real]:
    return dict(islice(chain.from_iterable(part.compared.items() for part in parts), _MOST_VALUES))


def _depth(junction: Formula | None, parts: Sequence[Truth], added: int = 1) -> int:
    """Later passes recurse on formulas, and `let` can nest them without nesting any expression.

    A part of the junction's own kind is flattened into it, and adds no level.
    """
    depth = max((part.depth + added * (type(part.formula) is not type(junction)) for part in parts), default=0)
    if depth > limits.NESTING:
        raise Fault(f"this formula is nested more deeply than the limit of {limits.NESTING} levels")
    return depth


def _vectorised(rounds: Iterable[Sequence[Formula]]) -> list[Formula]:
    """Join the same linear comparison from each round of a loop, so that backends get one atom and not thousands."""
    alike: dict[tuple[int, bool], list[Atom]] = {}
    others = []
    for conjuncts in rounds:
        for place, part in enumerate(conjuncts):
            if isinstance(part, Atom) and part.every and _is_linear(part):
                alike.setdefault((place, part.strict), []).append(part)
            else:
                others.append(part)
    joined = [Atom(build.concat([atom.node for atom in atoms]), strict) for (_, strict), atoms in alike.items()]
    return [*joined, *others]


def _is_linear(atom: Atom) -> bool:
    return all(isinstance(source, Input | Output) for _, source in build.affine_parts(atom.node)[0])
