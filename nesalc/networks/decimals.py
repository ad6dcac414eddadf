"""Decimal numbers as NNet and VNN-LIB files write them."""

import re
from collections.abc import Iterable

import numpy as np

from nesalc import limits
from nesalc.ir.exact import Array

_NUMBER = re.compile(r"[-+]?(?:\d{1,1100}(?:\.\d{0,1100})?|\.\d{1,1100})(?:[eE]([-+]?\d{1,9}))?", re.ASCII)


def is_number(text: str) -> bool:
    """Whether the text is a decimal within the limits. Any double written out in full is."""
    match = _NUMBER.fullmatch(text)
    return match is not None and abs(int(match[1] or 0)) <= limits.LITERAL_EXPONENT


def exact_decimals(texts: Iterable[str]) -> tuple[Array, int]:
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
    powers = np.array([10**shift for shift in range(most - min(places) + 1)], object)
    return np.array(digits, object) * powers[most - np.array(places)], 10**most
