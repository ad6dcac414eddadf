import itertools
import random
from fractions import Fraction

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.backends.auto import Auto
from nesalc.driver.implication import Profile
from nesalc.driver.sharing import Memory
from nesalc.ir import logic
from nesalc.ir.build import RELU
from nesalc.ir.tensor import Tensor
from nesalc.outcome import Budget
from tests.support.programs import instances_of

X = Tensor.input("x", (2,))
# Doubles are exact on this grid, which has points on and between all the boundaries below.
GRID = np.array(list(itertools.product(np.arange(-3, 3.1, 0.25), repeat=2))).T


def random_formula(shape, constants, depth=2):
    """`shape` chooses the structure, and `constants` the offsets and strictness."""
    if depth:
        parts = [random_formula(shape, constants, depth - 1) for _ in range(2)]
        return shape.choice([logic.conjoin, logic.disjoin])(parts)
    term = shape.choice([X, -X, X[0] + X[1], X[0] - X[1].apply(RELU)])
    offset = Tensor.constant(np.reshape([constants.random() < 0.2 for _ in range(term.size)], term.shape))
    return logic.atom((term + offset).node, constants.random() < 0.2, shape.random() < 0.5)


def test_implications_agree_with_evaluation():
    proper = 0
    for seed in range(40):
        formulas = {random_formula(random.Random(seed + n // 8), random.Random(100 * seed + n)) for n in range(10)}
        truths, profiles = evaluate(formulas, {X.node: GRID}), {each: Profile.of(each) for each in formulas}
        for first, second in itertools.permutations(formulas, 2):
            if profiles[first].implies(profiles[second]):
                assert not (truths[first] & ~truths[second]).any()
                proper += 1
    assert proper > 100


def test_ties_and_gaps_below_rounding():
    def below(limit, strict):
        return Profile.of(logic.less(X[0].node, Tensor.constant(limit).node, strict))

    third, more = Fraction(1, 3), Fraction(1, 3) + Fraction(1, 10**30)
    assert below(third, True).implies(below(third, False))
    assert not below(third, False).implies(below(third, True))
    assert below(third, False).implies(below(more, True))
    assert not below(more, True).implies(below(third, False))


class Recording:
    def __init__(self):
        self.hints = []

    def solve(self, query, budget):
        self.hints.append(budget.hints)
        return Auto().solve(query, budget)


def solve_all(text, memory):
    backend = Recording()
    return [memory.solve(backend, each.query, Budget.of(30)) for each in instances_of(text)], backend


def test_a_proof_covers_only_weaker_siblings():
    text = "property p(t: real) for c in [2, 3, 1.5, 0.5]: { 0 <= t <= 1 } { t <= c }"
    outcomes, backend = solve_all(text, Memory())
    assert [each.verdict for each in outcomes] == ["holds", "holds", "holds", "violated"]
    assert len(backend.hints) == 3


def test_witnesses_reach_other_workers_where_they_fit():
    mine, theirs = Memory(), Memory()
    (found,), _ = solve_all("property p(t: real): { 0 <= t <= 1 } { t < 0.5 }", mine)
    theirs.learn(mine.take_news())
    _, backend = solve_all("property p(t: real): {true} {t < 0}\nproperty q(t: real[2]): {true} {t < 0}", theirs)
    assert backend.hints == [(found.witness,), ()]
    assert not mine.take_news()


def test_a_violation_covers_only_stronger_siblings():
    text = "property p(t: real) for c in [0.5, 0.25, 2, 0.4]: { 0 <= t <= 1 } { t <= c }"
    outcomes, backend = solve_all(text, Memory())
    assert [each.verdict for each in outcomes] == ["violated", "violated", "holds", "violated"]
    assert len(backend.hints) == 2
