"""The results of `nesalc bound`, as text and as JSON."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any

from nesalc.driver import naming
from nesalc.driver.result import Counterexample
from nesalc.ranges.result import End, Extent
from nesalc.report.json import counterexample_fields, document
from nesalc.report.style import Paint, duration

_DIGITS = 6
_MOST_DIGITS = 17


def render_extent(extent: Extent, expression: str, paint: Paint) -> str:
    lines = [
        f"{paint(naming.title(extent.property, extent.instance), 'bold')}  {paint(duration(extent.seconds), 'dim')}"
    ]
    if extent.empty:
        return f"{lines[0]}\n  {paint('○', 'yellow')} no input meets the conditions, so there is no range"
    for end, relation, outward in ((extent.min, ">=", ROUND_FLOOR), (extent.max, "<=", ROUND_CEILING)):
        if end is not None:
            lines += _lines(end, f"{' '.join(expression.split())} {relation}", outward, paint)
    return "\n".join(lines)


def _lines(end: End, claim: str, outward: str, paint: Paint) -> list[str]:
    digits = _digits(end)
    mark = paint("✓", "green") if end.finished else paint("?", "yellow")
    if end.proved is None:
        lines = [f"  {mark} {claim} ?  no bound is {'proved' if end.reason else 'known'}"]
    else:
        lines = [
            f"  {mark} {claim} {_decimal(end.proved, digits, outward)}  {'certified' if end.certified else 'proved'}"
        ]
    if end.attained is not None:
        lines.append(f"      {_decimal(end.attained, digits, ROUND_HALF_EVEN)} is attained{' at' * bool(end.inputs)}")
        lines += [f"        {name} = {naming.numbers(values)}" for name, values in (end.inputs or {}).items()]
    if end.reason is not None:
        lines.append(f"      stopped short of the tolerance: {end.reason}")
    return lines


def _digits(end: End) -> int:
    """Enough to tell the two values apart."""
    if end.proved is None or end.attained is None or end.proved == end.attained:
        return _DIGITS
    apart = Decimal(end.attained).adjusted() - (Decimal(end.attained) - Decimal(end.proved)).adjusted()
    return max(_DIGITS, apart + 2) if apart < 12 else _DIGITS


def _decimal(value: float, digits: int, rounding: str) -> str:
    rounded = Context(min(digits, _MOST_DIGITS), rounding).create_decimal(repr(value)).normalize()
    return f"{rounded + 0:f}" if -6 <= rounded.adjusted() < 15 else f"{rounded:e}"


def render_extents_json(extents: Sequence[Extent], tolerance: float) -> str:
    return document(results=list(map(_fields, extents)), tolerance=tolerance)


def _fields(extent: Extent) -> dict[str, Any]:
    return {
        "file": extent.file,
        "property": extent.property,
        "instance": extent.instance,
        "min": extent.min and _end_fields(extent.min),
        "max": extent.max and _end_fields(extent.max),
        "empty": extent.empty,
        "seconds": round(extent.seconds, 4),
    }


def _end_fields(end: End) -> dict[str, Any]:
    fields: dict[str, Any] = {"proved": end.proved, "attained": end.attained, "inputs": None}
    if end.inputs is not None and end.point is not None:
        shown = counterexample_fields(Counterexample(end.inputs, {}, False, end.point))
        fields |= {name: shown[name] for name in ("inputs", "exact") if name in shown}
    return fields | {"finished": end.finished, "certified": end.certified, "reason": end.reason}
