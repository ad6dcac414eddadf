"""Numbers as programs and tables spell them, at their exact value."""

from decimal import Decimal

from nesalc import limits


def parse_decimal(text: str) -> Decimal:
    """The value of a well-formed numeral. Past a limit, `ValueError` says which."""
    if len(text) > limits.LITERAL_DIGITS:
        raise ValueError(f"this number is longer than the limit of {limits.LITERAL_DIGITS:,} digits")
    exponent = text.lower().partition("e")[2]
    if exponent and abs(int(exponent)) > limits.LITERAL_EXPONENT:
        raise ValueError(f"this number's exponent is beyond the limit of ±{limits.LITERAL_EXPONENT}")
    return Decimal(text)
