"""A sum of parts that each have a least value: no part exceeds its own by more than the sum has room for.

ReLUs that read one input make one part with it, which may confine that input to a few points or intervals.
"""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from nesalc import ops
from nesalc.engine.logic.encoding import Choice, Encoding, Fact, Row, at_most, combined, constant
from nesalc.lp.rational import ONE, Form

_Graph = list[tuple[Fraction, Fraction]]  # The corners of a part, as inputs and heights.


class Part(NamedTuple):
    form: Form
    least: Fraction
    watched: Form  # Its input, or the argument of its one ReLU.
    spans: Sequence[tuple[Fraction | None, Fraction]]  # Where that lies, if the part is within the room of its least.


def limits_on_parts(encoding: Encoding, row: Row) -> list[Fact]:
    """What the row implies within the box."""
    parts, room = parts_of(encoding, row) or ([], Fraction(1))
    if room < 0 or (room == 0 and row.strict):
        return [Choice([])]
    return [Choice([_within(part.watched, *span) for span in part.spans]) for part in parts]


def _within(form: Form, start: Fraction | None, end: Fraction) -> list[Fact]:
    return [*([] if start is None else [at_most(constant(start), form)]), at_most(form, constant(end))]


def parts_of(encoding: Encoding, row: Row) -> tuple[list[Part], Fraction] | None:
    """With the room that their least values leave. None, unless every part has one."""
    forms: dict[int, Form] = defaultdict(dict)
    bends: dict[int, list[tuple[Fraction, Form]]] = defaultdict(list)
    others = []
    for unknown, factor in row.form.items():
        if unknown == ONE or unknown in encoding.positions:
            continue
        node, element = encoding.elements[unknown]
        if not ops.is_rectifier(node):
            return None
        argument = encoding.form(node.operand, element)
        if len(read := argument.keys() - {ONE}) == 1 and read <= encoding.positions.keys():
            bends[source := read.pop()].append((factor, argument))
            forms[source][unknown] = factor
        elif factor > 0:
            others.append(({unknown: factor}, combined((factor, argument))))
        else:
            return None
    inputs = sorted(bends.keys() | (row.form.keys() & encoding.positions.keys()))
    graphs = {each: _graph(encoding, each, row.form.get(each, Fraction(0)), bends[each]) for each in inputs}
    if not (all(graphs.values()) and (others or any(bends.values()))):
        return None
    leasts = {each: min(height for _, height in graph) for each, graph in graphs.items()}
    room = -row.form.get(ONE, Fraction(0)) - sum(leasts.values())
    parts = [Part(form, Fraction(0), argument, [(None, room)]) for form, argument in others]
    for each, graph in graphs.items():
        own, least = {each: Fraction(1)}, leasts[each]
        form = combined((1, forms[each]), (row.form.get(each, 0), own))
        parts.append(Part(form, least, own, _spans_up_to(graph, least + room)))
    return parts, room


def _graph(encoding: Encoding, unknown: int, slope: Fraction, bends: list[tuple[Fraction, Form]]) -> _Graph:
    below, above, position = encoding.box.below, encoding.box.above, encoding.positions[unknown]
    if not (below.present[position] and above.present[position]):
        return []
    start, end = -below.values[position].item(), above.values[position].item()
    lines = [(factor, form[unknown], form.get(ONE, Fraction(0))) for factor, form in bends]
    corners = sorted({start, end, *(x for _, a, b in lines if start < (x := -b / a) < end)})
    return [(x, slope * x + sum(factor * max(a * x + b, Fraction(0)) for factor, a, b in lines)) for x in corners]


def _spans_up_to(graph: _Graph, level: Fraction) -> list[tuple[Fraction, Fraction]]:
    ends = [graph[0][0]] if graph[0][1] <= level else []
    for (start, first), (end, last) in pairwise(graph):
        if (first <= level) != (last <= level):
            ends.append(start + (end - start) * (level - first) / (last - first))
    ends += [graph[-1][0]] if graph[-1][1] <= level else []
    return list(zip(ends[::2], ends[1::2], strict=True))
