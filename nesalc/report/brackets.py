"""The results of `nesalc threshold`, as text and as JSON."""

from fractions import Fraction
from typing import Any

from nesalc.bisection import Bracket, Range
from nesalc.driver import naming
from nesalc.report import wording
from nesalc.report.json import counterexample_fields, document
from nesalc.report.style import Paint


def render_brackets(brackets: list[Bracket], span: Range, paint: Paint) -> str:
    lines = []
    for bracket in brackets:
        lines.append(paint(naming.title(bracket.property, bracket.instance), "bold"))
        if bracket.holds:
            lines.append(f"  {paint('✓ holds', 'green')}     at {span.name} = {_decimal(bracket.holds.value)}")
        if bracket.violated:
            lines.append(f"  {paint('✗ violated', 'red')}  at {span.name} = {_decimal(bracket.violated.value)}")
            lines += [f"      {line}" for line in wording.details(bracket.violated.result)]
        lines += [f"  {paint('note:', 'yellow')} {note}" for note in _notes(bracket, span)]
    return "\n".join(lines)


def render_brackets_json(brackets: list[Bracket], span: Range) -> str:
    return document(results=[_fields(bracket, span) for bracket in brackets])


def _fields(bracket: Bracket, span: Range) -> dict[str, Any]:
    example = bracket.counterexample
    return {
        "property": bracket.property,
        "instance": bracket.instance,
        "holds_at": bracket.holds_at,
        "violated_at": bracket.violated_at,
        "vacuous": bracket.vacuous,
        "monotone": bracket.monotone,
        "finished": bracket.finished,
        "counterexample": example and counterexample_fields(example),
        "notes": _notes(bracket, span),
    }


def _notes(bracket: Bracket, span: Range) -> list[str]:
    notes = []
    if bracket.holds and bracket.holds.result.vacuous:
        notes.append(f"at {span.name} = {_decimal(bracket.holds.value)} it holds only vacuously")
    if not bracket.monotone:
        notes.append(f"it could not be established that the property is monotone in `{span.name}`")
    if not bracket.finished:
        causes = [f"{span.name} = {_decimal(each.value)} is unknown: {each.result.reason}" for each in bracket.unknown]
        notes.append("; ".join(["the search stopped short of the tolerance", *causes[:1]]))
    elif not (bracket.holds and bracket.violated):
        notes.append(f"it {'holds' if bracket.holds else 'is violated'} at both ends of the range; try a wider one")
    return notes


def _decimal(value: Fraction) -> str:
    text = f"{float(value):.15g}"
    return text if Fraction(text) == value else str(value)
