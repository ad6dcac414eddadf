"""Instances and values in a few words, for reports and the log."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np

SHOWN_VALUES = 10
_SHOWN_DIGITS = 80


def title(name: str, instance: Mapping[str, Any]) -> str:
    return f"{name}[{bindings(instance)}]" if instance else name


def bindings(instance: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {numbers(value)}" for name, value in instance.items())


def numbers(values: Any) -> str:
    """A number, a short list, or the start of a long one with its shape and range."""
    if isinstance(values, int | float):  # A long family names many.
        return str(values).lower() if isinstance(values, int) else f"{values + 0.0:.6g}"
    array = np.asarray(values)
    flat = array.ravel()
    if array.dtype.kind == "U":  # Exact fractions, or words.
        listed = ", ".join(map(_fraction, flat[:SHOWN_VALUES].tolist()))
        return f"[{listed}{', ...' * (flat.size > SHOWN_VALUES)}]" if array.ndim else listed
    shown = flat if flat.size <= SHOWN_VALUES else flat[:4]
    listed = ", ".join(str(each) if isinstance(each, int) else f"{each + 0.0:.6g}" for each in shown.tolist())
    listed = listed.replace("nan", "undefined")
    if flat.size > SHOWN_VALUES:
        shape = "×".join(map(str, array.shape))
        if undefined := np.count_nonzero(flat != flat):
            return f"[{listed}, ...]  ({shape} values, {undefined:,} of them undefined)"
        return f"[{listed}, ...]  ({shape} values from {flat.min() + 0.0:.4g} to {flat.max() + 0.0:.4g})"
    return f"[{listed}]" if array.ndim else listed


def _fraction(text: str) -> str:
    top, _, bottom = text.partition("/")
    if len(text) <= _SHOWN_DIGITS or not (top.removeprefix("-") + bottom).isdecimal():
        return text
    return f"{(Decimal(top) / Decimal(bottom or 1)).normalize():.6g}"
