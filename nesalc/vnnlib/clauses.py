"""What a report quotes for a witness: the assertions about outputs that it satisfies."""

from collections.abc import Iterable, Iterator, Sequence

from nesalc.ir import logic
from nesalc.ir.query import Clause
from nesalc.vnnlib.conditions import Conditions
from nesalc.vnnlib.reader import Form, Group, Text, Word
from nesalc.vnnlib.variables import Variables

_MOST_CLAUSES = 100
_MOST_QUOTED = 4
_MOST_VALUES = 8
_LONGEST_ASSERTION = 10_000  # Characters. Quoting reads it a second time.


def goal_clauses(text: Text, variables: Variables, assertions: Sequence[Form]) -> tuple[Clause, ...]:
    """One for each case of a lone `or`, else one for all. A witness makes some clause false."""
    quotable = [form for form in assertions if isinstance(form, Group) and form.end - form.start < _LONGEST_ASSERTION]
    on_results = [
        form for form in quotable if any(variables[name] >= variables.input_count for name in _names([form], variables))
    ]
    match on_results:
        case [Group(head="or", operands=cases)] if len(cases) <= _MOST_CLAUSES and all(map(_is_group, cases)):
            return tuple(_clause(text, variables, [case]) for case in cases)
    return (_clause(text, variables, on_results[:_MOST_CLAUSES]),) if on_results else ()


def _is_group(form: Form) -> bool:
    return isinstance(form, Group)


def _clause(text: Text, variables: Variables, forms: Sequence[Form]) -> Clause:
    quoted = " ".join([*map(text.excerpt, forms[:_MOST_QUOTED]), *["..."] * (len(forms) > _MOST_QUOTED)])
    names = list(dict.fromkeys(_names(forms[:_MOST_QUOTED], variables)))[:_MOST_VALUES]
    return Clause(
        f"(not {quoted})" if len(forms) == 1 else f"(not (and {quoted}))",
        text.span(forms[0]),
        logic.negate(Conditions(text, variables).conjunction(forms)),
        {name: variables.element(variables[name]) for name in names},
    )


def _names(forms: Iterable[Form], variables: Variables) -> Iterator[str]:
    for form in forms:
        if isinstance(form, Word) and form.text in variables:
            yield form.text
        elif isinstance(form, Group):
            yield from _names(form.items, variables)
