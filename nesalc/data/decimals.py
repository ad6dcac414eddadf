"""Numbers as programs, tables, NNet and VNN-LIB files spell them, at their exact value."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING

from nesalc import limits

if TYPE_CHECKING:
    from fractions import Fraction

_NUMBER = re.compile(r"[-+]?(?:\d{1,1100}(?:\.\d{0,1100})?|\.\d{1,1100})(?:[eE]([-+]?\d{1,9}))?", re.ASCII)
# A solver's witness can be several times as long as the constants of its query.
_CONVERTED_DIGITS = 20 * limits.NUMBER_DIGITS


@contextmanager
def long_integers() -> Iterator[None]:
    """Python converts no integer of over 4,300 digits to text or back, and our numbers may be longer."""
    before = sys.get_int_max_str_digits()
    if not 0 < before < _CONVERTED_DIGITS:
        yield
        return
    sys.set_int_max_str_digits(_CONVERTED_DIGITS)
    try:
        yield
    finally:
        sys.set_int_max_str_digits(before)


def fraction_text(value: "Fraction | int") -> str:
    """As `str` gives it, at any length."""
    return str(Decimal(value.numerator)) + (f"/{Decimal(value.denominator)}" if value.denominator != 1 else "")


def parse_decimal(text: str) -> Decimal:
    """The value of a well-formed numeral. Past a limit, `ValueError` says which."""
    if len(text) > limits.LITERAL_DIGITS:
        raise ValueError(f"this number is longer than the limit of {limits.LITERAL_DIGITS:,} digits")
    exponent = text.lower().partition("e")[2]
    if exponent and abs(int(exponent)) > limits.LITERAL_EXPONENT:
        raise ValueError(f"this number's exponent is beyond the limit of ±{limits.LITERAL_EXPONENT}")
    return Decimal(text)


def is_number(text: str) -> bool:
    """Whether the text is a decimal within the limits of NNet and VNN-LIB files. Any double written out in full is."""
    match = _NUMBER.fullmatch(text)
    return match is not None and abs(int(match[1] or 0)) <= limits.LITERAL_EXPONENT


def exact_decimals(texts: Iterable[str]) -> tuple[list[int], int]:
    """Numerators and a common denominator for well-formed numbers; several times faster than `Decimal`."""
    digits, places = [], []
    for text in texts:
        exponent = 0
        if "e" in text or "E" in text:
            text, _, written = text.lower().partition("e")
            exponent = int(written)
        whole, _, fraction = text.partition(".")
        digits.append(int(whole + fraction))
        places.append(len(fraction) - exponent)
    most = max(0, *places)
    scales = {place: 10 ** (most - place) for place in set(places)}
    return [number * scales[place] for number, place in zip(digits, places, strict=True)], 10**most
