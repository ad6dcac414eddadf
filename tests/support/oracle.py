"""The exact meaning of a small property, stated straight to z3. It shares no code with nesalc.

An expression is a tuple: an operator's name, then its operands. Every real value is a list of terms, and a list of
one term is broadcast.
"""

import operator
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import z3

TRUE = ("true",)

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
_CONNECTIVES = {"and": z3.And, "or": z3.Or, "not": z3.Not, "->": z3.Implies, "<->": operator.eq}
_EFFORT = 3_000_000  # In z3's own units of work, so that a seed gives the same query on every machine.


@dataclass(frozen=True)
class Triple:
    networks: dict  # By name, (weight [out, in], bias) pairs with a ReLU after all but the last.
    inputs: dict  # Their sizes, by name.
    precondition: tuple
    calls: tuple  # The result's name, the network's name and the argument.
    premise: tuple = TRUE
    goal: tuple = TRUE


def _number(value):
    return z3.RealVal(Fraction(value))


def _larger(a, b):
    return z3.If(a >= b, a, b)


def _pairs(left, right):
    size = max(len(left), len(right))
    return zip(left * (size // len(left)), right * (size // len(right)), strict=True)


def _argmax(values):
    """The first largest position."""
    best, position = values[0], _number(0)
    for index, value in enumerate(values[1:], 1):
        best, position = _larger(best, value), z3.If(value > best, _number(index), position)
    return position


_FUNCTIONS = {
    "+": lambda a, b: [x + y for x, y in _pairs(a, b)],
    "-": lambda a, b: [x - y for x, y in _pairs(a, b)],
    "*": lambda a, b: [x * y for x, y in _pairs(a, b)],
    "abs": lambda a: [_larger(x, -x) for x in a],
    "relu": lambda a: [_larger(x, _number(0)) for x in a],
    "sum": lambda a: [z3.Sum(a)],
    "max": lambda a: [reduce(_larger, a)],
    "min": lambda a: [-reduce(_larger, [-x for x in a])],
    "norm_inf": lambda a: [reduce(_larger, _FUNCTIONS["abs"](a))],
    "norm_1": lambda a: [z3.Sum(_FUNCTIONS["abs"](a))],
    "argmax": lambda a: [_argmax(a)],
    "argmin": lambda a: [_argmax([-x for x in a])],
    "if": lambda condition, a, b: [z3.If(condition, x, y) for x, y in _pairs(a, b)],
}


def _run(layers, values):
    for depth, (weight, bias) in enumerate(layers):
        values = _FUNCTIONS["relu"](values) if depth else values
        values = [
            z3.Sum([_number(b), *(_number(w) * x for w, x in zip(row, values, strict=True) if w)])
            for row, b in zip(weight.tolist(), bias.tolist(), strict=True)
        ]
    return values


class Oracle:
    """Each answer is None if z3 does not find it within its effort."""

    def __init__(self, triple):
        self._inputs = {name: [z3.Real(f"{name}{i}") for i in range(size)] for name, size in triple.inputs.items()}
        self._values = dict(self._inputs)
        for result, network, argument in triple.calls:
            self._values[result] = _run(triple.networks[network], self._term(argument))
        self._assumptions = z3.And(self._term(triple.precondition), self._term(triple.premise))

    def _term(self, expression):
        match expression:
            case ("true",):
                return z3.BoolVal(True)
            case ("name", name):
                return self._values[name]
            case ("numbers", *values):
                return [_number(value) for value in values]
            case ("index", operand, position):
                return [self._term(operand)[position]]
            case ("!=", left, right):
                return z3.Not(self._term(("==", left, right)))
            case (name, left, right) if name in _COMPARISONS:
                return z3.And([_COMPARISONS[name](x, y) for x, y in _pairs(self._term(left), self._term(right))])
        name, *operands = expression
        return (_CONNECTIVES | _FUNCTIONS)[name](*map(self._term, operands))

    def holds(self, goal):
        return _impossible(self._violation(goal))

    def vacuous(self):
        return _impossible(self._assumptions)

    def violated_at(self, goal, point):
        """Whether the inputs, given by name as lists of fractions, are a counterexample."""
        pairs = [(x, _number(v)) for name, own in self._inputs.items() for x, v in zip(own, point[name], strict=True)]
        return z3.is_true(z3.simplify(z3.substitute(self._violation(goal), *pairs)))

    def supremum(self, scalar):
        """The least upper bound under the precondition and the premise, if it is finite."""
        optimiser = z3.Optimize()
        optimiser.set(rlimit=_EFFORT // 10)
        optimiser.add(self._assumptions)
        objective = optimiser.maximize(self._term(scalar)[0])
        try:
            if optimiser.check() != z3.sat:
                return None
        except z3.Z3Exception:  # The optimiser raises when its effort runs out.
            return None
        infinite, finite, _ = (Fraction(part.as_string()) for part in objective.upper_values())
        return None if infinite else finite

    def _violation(self, goal):
        return z3.And(self._assumptions, z3.Not(self._term(goal)))


def _impossible(formula):
    solver = z3.SimpleSolver()
    solver.set(rlimit=_EFFORT)
    solver.add(formula)
    answer = solver.check()
    return None if answer == z3.unknown else answer == z3.unsat
