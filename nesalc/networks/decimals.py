"""Decimal numbers as NNet and VNN-LIB files write them."""

import re

from nesalc import limits

_NUMBER = re.compile(r"[-+]?(?:\d{1,1100}(?:\.\d{0,1100})?|\.\d{1,1100})(?:[eE]([-+]?\d{1,9}))?", re.ASCII)


def is_number(text: str) -> bool:
    """Whether the text is a decimal within the limits. Any double written out in full is."""
    match = _NUMBER.fullmatch(text)
    return match is not None and abs(int(match[1] or 0)) <= limits.LITERAL_EXPONENT
