"""What queries mean, against a direct evaluation of their text."""

import math
import operator
import random
from fractions import Fraction

import pytest

from nesalc.analysis.evaluate import evaluate_exactly
from nesalc.diagnostics import InputError
from nesalc.ir import logic
from nesalc.ir.box import split_box
from nesalc.ir.exact import Exact
from nesalc.vnnlib.document import parse
from tests.support.mutations import mutations

FLAT_NAMES = [*(f"X_{index}" for index in range(6)), "Y_0", "Y_1"]
FLAT = "".join(f"(declare-const {name} Real)\n" for name in FLAT_NAMES)
SHAPED_NAMES = ["A[0,0]", "A[0,1]", "A[1,0]", "A[1, 1]", "H[0]", "P", "B[0]", "Q[0]"]
SHAPED = """(vnnlib-version <2.0>)
(declare-network f (declare-input A real [2, 2]) (declare-hidden H real [1] "h;1") (declare-output P real []))
(declare-network g (isomorphic-to f) (declare-input B real[1]) (declare-output Q real [1])) ; "a comment
"""
NUMBERS = ["0", "1", "-1.0", "0.5", "-5e-1", "0.1", "1E-1", "2.", "0.01e+1"]
RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
RELATIONS |= {"==": operator.eq, "=": operator.eq, "!=": operator.ne}
MEANINGS = RELATIONS | {
    "and": lambda *parts: all(parts),
    "or": lambda *parts: any(parts),
    "not": operator.not_,
    "=>": operator.le,
    "+": lambda *terms: sum(terms),
    "-": lambda first, *rest: first - sum(rest) if rest else -first,
    "*": lambda *factors: math.prod(factors),
    "/": operator.truediv,
}


def expression(choose, names, depth):
    kind = choose.choice("vvvn+-*/" if depth else "vvn")
    if kind in "vn":
        return choose.choice(names if kind == "v" else NUMBERS)
    operands = [expression(choose, names, depth - 1) for _ in range(choose.randint(1, 3))]
    return {"*": ["*", choose.choice(NUMBERS), *operands], "/": ["/", operands[0], "3"]}.get(kind, [kind, *operands])


def bounds(choose, names):
    """Enough of them in a row to be read in bulk, nearly all true or nearly all false."""
    signs = choose.choice([{"<": "2.", ">": "-1.0"}, {"<": "-1.0", ">": "2."}])
    relations = choose.choices(["<", "<=", ">", ">="], k=choose.randint(8, 10))
    return [[r, choose.choice(names), choose.choice([signs[r[0]]] * 60 + NUMBERS)] for r in relations]


def formula(choose, names, depth):
    kind = choose.choice(["and", "or", "and", "or", "not", "=>", "bounds", "compare"]) if depth else "compare"
    if kind == "compare":
        return [choose.choice(list(RELATIONS)), expression(choose, names, 2), expression(choose, names, 1)]
    if kind == "bounds":
        return [choose.choice(["and", "or"]), *bounds(choose, names)]
    count = {"not": 1, "=>": 2}.get(kind, choose.randint(0, 3))
    return [kind, *(formula(choose, names, depth - 1) for _ in range(count))]


def written(tree):
    return tree if isinstance(tree, str) else f"({' '.join(map(written, tree))})"


def meaning(tree, point):
    if isinstance(tree, str):
        return point[tree] if tree in point else Fraction(tree)
    return MEANINGS[tree[0]](*(meaning(operand, point) for operand in tree[1:]))


def is_satisfied(document, numbers):
    rest = iter(numbers)
    values = {t.variable: Exact.of([next(rest) for _ in range(t.variable.size)]) for t in document.tensors}
    evaluate_exactly([document.precondition, document.goal, *(each.formula for each in document.clauses)], values)
    satisfied = values[document.precondition] and not values[document.goal]
    assert not (satisfied and document.clauses and all(values[each.formula] for each in document.clauses))
    return satisfied


@pytest.mark.parametrize(("header", "names"), [(FLAT, FLAT_NAMES), (SHAPED, SHAPED_NAMES)], ids=["1.0", "2.0"])
def test_random_queries_mean_what_they_say(header, names):
    choose, truths = random.Random(0), []
    for _ in range(120):
        box = bounds(choose, names) if choose.random() < 0.3 else []
        assertions = [*box, *(["and", *box[i : i + 2]] for i in range(0, len(box), 4)), formula(choose, names, 3)]
        document = parse("q.vnnlib", header + "\n".join(f"(assert {written(each)}) ; why" for each in assertions))
        for _ in range(5):
            point = {name: Fraction(choose.choice(NUMBERS)) for name in names}
            truths.append(all(meaning(each, point) for each in assertions))
            assert is_satisfied(document, point.values()) == truths[-1], assertions
    assert 0.2 < sum(truths) / len(truths) < 0.8


@pytest.mark.parametrize("copies", [1, 8])
def test_bounds_on_inputs_are_an_exact_box(copies):
    text = FLAT + "(assert (<= X_1 0.1)) (assert (> X_1 -5.8e-05))" * copies + "(assert (<= Y_0 Y_1))"
    document = parse("q.vnnlib", text)
    box, rest = split_box(document.precondition, (document.tensors[0].variable,))
    assert rest == logic.TRUE
    assert (box.above.values.fractions()[1], box.below.values.fractions()[1]) == (Fraction("0.1"), Fraction("5.8e-5"))
    assert (box.above.strict[1], box.below.strict[1]) == (False, True)


def test_chains_of_one_operator_may_be_deep():
    document = parse("q.vnnlib", FLAT + "(assert (= Y_0 " + "(+ X_0 " * 2000 + "0" + ")" * 2002)
    assert is_satisfied(document, [1, 0, 0, 0, 0, 0, 2000, 0])


def test_commands_from_smtlib():
    text = "(set-logic QF_LRA) (declare-fun X_0 () Real) (declare-fun Y_0 () Real) (assert (< 0 X_0 Y_0)) (check-sat)"
    assert [is_satisfied(parse("q", text), point) for point in ([1, 2], [0, 2], [2, 2])] == [True, False, False]


BOX = "".join(f"(assert (<= X_{index % 6} 1.0))\n" for index in range(10))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "asserts nothing"),
        (FLAT, "asserts nothing"),
        (FLAT + "(assert (<= X_0 1)", r":9:1: this `\(` is never closed"),
        (FLAT + "(assert (<= X_0 1)))", r":9:20: this `\)` closes nothing"),
        (FLAT + "(asert (<= X_0 1))", ":9:1: .*did you mean `assert`"),
        (FLAT + BOX + "(assert (<= X_6 1.0))\n" + BOX, ":19:13: `X_6` is not declared"),
        (FLAT + "(assert (<= X_0 0,5))", ":9:17: `0,5` is not a number"),
        (FLAT + BOX + "(assert (<= X_0 1e999999999))", ":19:17: .*exponent"),
        (FLAT + "(assert (<= (/ X_0 X_1) 1))", ":9:13: a divisor must be a constant"),
        (FLAT + "(assert (<= (/ X_0 0) 1))", "other than zero"),
        (FLAT + "(assert (<= (* X_0" + " 1e400" * 30 + ") 1))", "limit of 10,000 digits"),
        (FLAT + "(assert " + "(not " * 10_000, "nest deeper"),
        (FLAT + "(assert (<= X_0))", "compares two values"),
        (FLAT + "(assert (or " + BOX + "))", "cannot stand inside"),
        (FLAT.replace("X_2", "X_9") + BOX, "`X_2` is not declared"),
        (FLAT.replace("X_2 Real", "X_2 Int") + BOX, ":3:20: the type `Int`"),
        (FLAT.replace("X_2", "speed") + BOX, ":3:16: inputs are named"),
        (SHAPED + "(assert (<= A[2,0] 1.0))", r":4:13: `A` has the shape \[2, 2\]"),
        (SHAPED + "(assert (<= A[0] 1.0))", "one index for each axis"),
        (SHAPED.replace("2.0", "3.0"), "version of VNN-LIB is not supported"),
        (SHAPED.replace("A real", "A int64") + "(assert true)", "`int64` is not supported"),
        (SHAPED.replace("B real", "A real") + "(assert true)", "`A` is declared twice"),
        (SHAPED.replace("to f", "to h") + "(assert true)", "no network `h`"),
        (SHAPED.replace("2, 2", "99999, 99999") + "(assert true)", "10,000,000 elements"),
    ],
    ids=lambda text: text[-30:],
)
def test_faults_have_their_place(text, message):
    with pytest.raises(InputError, match=message):
        parse("q.vnnlib", text)


@pytest.mark.parametrize(
    "text",
    [
        FLAT + BOX + "(assert (or (and (>= Y_0 Y_1) (< (* 2 X_0) 1)) (not (= Y_0 (- 1)))))",
        SHAPED + "(assert (and" + " (<= A[0,1] 1.0)" * 9 + "))\n(assert (!= P (+ Q[0] H[0] 0.5)))",
    ],
    ids=["1.0", "2.0"],
)
def test_damaged_text_is_read_or_refused(text):
    fragments = ["(", ")", "()", '"', "[", "]", ";", "\0", "٣", "1e400", "9" * 5000, "true", "not", "/", "=>", "nan"]
    refused = 0
    for damaged in mutations(text, fragments, 1000):
        try:
            parse("q.vnnlib", damaged)
        except InputError as error:
            refused += error.diagnostics[0].span.file == "q.vnnlib"
    assert 0 < refused < 1000
