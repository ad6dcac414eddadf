"""A long family in few words: the variable to total it by, and which of its instances fail."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby

from nesalc.driver.naming import bindings, numbers
from nesalc.driver.result import Result
from nesalc.driver.totals import Total
from nesalc.report import wording

LONG = 40  # Instances, above which a family is summed up unasked.
_MOST_GROUPS = 24


def grouping(family: Sequence[Result], asked: Sequence[str]) -> list[str]:
    """The variables asked for. Else, in a long family, the number with the fewest values, such as a radius."""
    if named := [name for name in asked if name in family[0].instance]:
        return named
    if len(family) <= LONG:
        return []
    counts = _value_counts(family)
    suited = [name for name, count in counts.items() if 1 < count <= min(_MOST_GROUPS, len(family) / 4)]
    return sorted(suited, key=counts.__getitem__)[:1]


def failures(family: Sequence[Result]) -> list[tuple[str, str, list[str]]]:
    """All that is not proved: a status, the words before a list, and that list, with runs such as `3..7` joined.

    The list has the values of the variable that varies most, or positions in the family if that is a tensor.
    """
    counts = _value_counts(family)
    listed = max(counts, key=counts.__getitem__) if len(counts) == len(family[0].instance) else None
    others = [name for name, count in counts.items() if name != listed and count > 1]
    groups: dict[str, dict[str, list[int | str]]] = {}  # By the other variables, and by status.
    for position, result in enumerate(family):
        value = position if listed is None else result.instance[listed]
        group = groups.setdefault(bindings({name: result.instance[name] for name in others}), {})
        group.setdefault(wording.status(result), []).append(value if isinstance(value, int) else numbers(value))
    name = "instance" if listed is None else f"{listed} ="
    return [
        (status, f"{common}: {name}" if common else name, _runs(group[status]))
        for status in wording.MARKS
        for common, group in groups.items()
        if status != "holds" and status in group
    ]


def gate(totals: Sequence[Total], least: Fraction) -> str:
    lowest, wanted = min(totals, key=Total.share), f"{float(least * 100):.10g}%"
    where = lowest.property + (f" at {bindings(lowest.instance)}" if lowest.instance else "")
    found = f"{lowest.proved:,} of {lowest.count():,} proved ({wording.percent(lowest.share())})"
    if lowest.share() >= least:
        return f"the gate of {wanted} is passed; the lowest is {where}, with {found}"
    others = sum(each.share() < least for each in totals) - 1
    return f"the gate of {wanted} is failed by {where}, with {found}" + f", and by {others:,} more" * bool(others)


def _value_counts(family: Sequence[Result]) -> dict[str, int]:
    """How many values each variable takes that is a single number."""
    scalars = [name for name in family[0].instance if not any(isinstance(e.instance[name], list) for e in family)]
    return {name: len({each.instance[name] for each in family}) for name in scalars}


def _runs(values: list[int | str]) -> list[str]:
    words = []
    for _, members in groupby(enumerate(values), lambda at: at[1] - at[0] if isinstance(at[1], int) else str(at)):
        run = [str(value) for _, value in members]
        words += [f"{run[0]}..{run[-1]}"] if len(run) > 2 else run
    return words
