"""The printer and the validator."""

from fractions import Fraction

import pytest

from nesalc.ir.exact import Exact
from nesalc.ir.nodes import TRUE, Apply, Atom, Dense, Input, Op
from nesalc.ir.printer import number_text, print_query
from nesalc.ir.query import Query
from nesalc.ir.validate import MalformedQueryError, validate

X = Input("x", (3,))


@pytest.mark.parametrize("text", ["0", "-7", "0.1", "-0.0009765625", "1/3", "-7/30", "12.5"])
def test_numbers_are_printed_exactly(text):
    assert number_text(Fraction(text)) == text


def test_a_large_constant_is_shown_by_its_shape():
    text = print_query(Query((X,), TRUE, Atom(Dense(X, Exact.zeros((100, 3))), True)), TRUE)
    assert "real[100] = <100x3, " in text and len(text) < 400


@pytest.mark.parametrize(
    ("inputs", "node", "fault"),
    [
        ((), X, "is not declared"),
        ((X, Input("x", (1,))), X, "two inputs have one name"),
        ((X,), Dense(X, Exact.zeros((2, 2))), "does not fit"),
        ((X,), Apply(Op("max", width=2, reduces=True), (X,)), "does not fit"),
    ],
)
def test_the_validator_names_the_fault(inputs, node, fault):
    with pytest.raises(MalformedQueryError, match=fault):
        validate(Query(inputs, TRUE, Atom(node, False)))
