"""Arithmetic expressions as linear forms, in which a product of variables is a column of its own."""

from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

import numpy as np

from nesalc import limits
from nesalc.data.decimals import is_number
from nesalc.floats.formats import Format
from nesalc.ir.exact import Exact
from nesalc.vnnlib.reader import Form, Group, Text, Word
from nesalc.vnnlib.variables import CONSTANT, Linear, UnknownVariableError, Variables

_MOST_BITS = limits.NUMBER_DIGITS * 10 // 3


def total(parts: Iterable[Linear]) -> Linear:
    result: Linear = {}
    for part in parts:
        for column, factor in part.items():
            result[column] = result[column] + factor if column in result else factor
    return result


def negated(form: Linear) -> Linear:
    return {column: -factor for column, factor in form.items()}


class Arithmetic:
    def __init__(self, text: Text, variables: Variables, target: Format | None = None) -> None:
        """Each literal and each operation is rounded to the target, if there is one."""
        self._text, self._variables, self._target = text, variables, target

    def for_type_of(self, forms: Iterable[Form]) -> "Arithmetic":
        """The forms of one comparison, whose variables all have one type."""
        pending = list(forms) if self._variables.formats else []
        while pending:
            if isinstance(form := pending.pop(), Group):
                pending += form.operands
            elif isinstance(form, Word) and CONSTANT not in (read := self._word(form)):
                return Arithmetic(self._text, self._variables, self._variables.format_of(*read))
        return self

    def _rounded(self, form: Form, value: Linear) -> Linear:
        if self._target is None:
            return value
        if value.keys() - {CONSTANT}:
            return total([value, {self._variables.rounding(value, self._target): 1}])
        if abs(number := Fraction(value.get(CONSTANT, 0))) > Fraction(float(np.finfo(self._target.dtype).max)):
            raise self._text.error(form, f"this number is too large for {self._target.dtype}")
        return {CONSTANT: self._target.nearest(Exact.of([number])).item()}

    def linear(self, form: Form) -> Linear:
        if isinstance(form, Word):
            return self._word(form)
        if not isinstance(form, Group) or form.head not in ("+", "-", "*", "/") or not form.operands:
            raise self._text.error(form, "expected a number, a variable, or `+`, `-`, `*` or `/` with operands")
        first, *rest = map(self.linear, form.operands)
        if form.head in "+-":
            terms = rest if form.head == "+" else list(map(negated, rest))
            if self._target is None and terms:
                return self._limited(form, total([first, *terms]))
            for term in terms:
                first = self._rounded(form, total([first, term]))
            return first if rest or form.head == "+" else negated(first)
        if form.head == "/" and not rest:
            raise self._text.error(form, "`/` needs a divisor")
        for other in rest:
            first = self._product(form, first, self._reciprocal(form, other) if form.head == "/" else other)
            first = self._rounded(form, first)
        return first

    def _word(self, word: Word) -> Linear:
        if is_number(word.text):
            return self._rounded(word, {CONSTANT: Fraction(Decimal(word.text))})
        if word.text[0] in "0123456789+-.":
            hint = f"write a decimal such as `-0.25`, with an exponent within ±{limits.LITERAL_EXPONENT}"
            raise self._text.error(word, f"`{self._text.excerpt(word)}` is not a number that can be read", hint)
        try:
            return {self._variables[word.text]: 1}
        except UnknownVariableError as error:
            raise self._text.error(word, error.reason, error.hint) from None

    def _reciprocal(self, form: Group, divisor: Linear) -> Linear:
        if divisor.keys() != {CONSTANT} or not divisor[CONSTANT]:
            raise self._text.error(form, "a divisor must be a constant other than zero")
        return {CONSTANT: 1 / Fraction(divisor[CONSTANT])}

    def _product(self, form: Group, left: Linear, right: Linear) -> Linear:
        scale, scaled = (left, right) if left.keys() == {CONSTANT} else (right, left)
        if scale.keys() != {CONSTANT}:
            return {self._variables.product(left, right): 1}
        return self._limited(form, {column: factor * scale[CONSTANT] for column, factor in scaled.items()})

    def _limited(self, form: Group, result: Linear) -> Linear:
        if any(max(abs(each.numerator), each.denominator).bit_length() > _MOST_BITS for each in result.values()):
            raise self._text.error(form, f"this value has more than the limit of {limits.NUMBER_DIGITS:,} digits")
        return result
