"""How results and their values are put into words, for every format that people read."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import groupby

import numpy as np

from nesalc.driver.naming import SHOWN_VALUES, bindings, numbers
from nesalc.driver.result import Counterexample, Result
from nesalc.driver.totals import Total
from nesalc.outcome import Verdict
from nesalc.report.records import record_lines
from nesalc.report.style import counted

# From worst to best. A family goes by its worst.
MARKS = {"violated": "✗", "unknown": "?", "vacuous": "○", "holds": "✓"}

_SHOWN_TEXT = 200


def status(result: Result) -> str:
    return "vacuous" if result.vacuous else result.verdict.value


def worst(results: Iterable[Result]) -> Result:
    return min(results, key=lambda result: list(MARKS).index(status(result)))


def by_property(results: Iterable[Result]) -> list[list[Result]]:
    """Each family, and each instance that has none."""
    runs = groupby(results, lambda each: (each.file, each.property) if each.instance else id(each))
    return [list(members) for _, members in runs]


def tally(results: Iterable[Result]) -> str:
    counts = Counter(map(status, results))
    holding = counts["holds"] + counts["vacuous"]
    vacuously = f" ({counts['vacuous']:,} vacuously)" if counts["vacuous"] else ""
    parts = [counted(holding, "holds", "hold") + vacuously] if holding else []
    return ", ".join(parts + [f"{counts[each]:,} {each}" for each in ("violated", "unknown") if counts[each]])


def headline(family: list[Result]) -> str:
    if len(family) > 1:
        return f"{len(family):,} instances: {tally(family)}"
    verdict = "holds vacuously" if family[0].vacuous else family[0].verdict.value
    return f"{verdict} for {bindings(family[0].instance)}" if family[0].instance else verdict


def percent(share: Fraction) -> str:
    """Rounded down, so that a share never reads as more than it is."""
    return f"{math.floor(share * 1000) / 10:g}%"


def totals_table(totals: Sequence[Total]) -> list[list[str]]:
    """The heading, and a row for each total."""
    rows = [[", ".join(totals[0].instance), "holds", "violated", "unknown", "proved"]]
    for each in totals:
        counts = (f"{count:,}" for count in (each.holds, each.violated, each.unknown))
        rows.append([", ".join(map(numbers, each.instance.values())), *counts, percent(each.share())])
    return rows


def one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _SHOWN_TEXT else line[:_SHOWN_TEXT] + " ..."


def failure(example: Counterexample) -> list[str]:
    """The clause that failed, and the values in it."""
    if example.clause is None:
        return []
    values = [f"  {one_line(text)} = {numbers(value)}" for text, value in example.clause.values.items()]
    del values[SHOWN_VALUES:]
    if course := example.trajectory:
        state = numbers(course.states[course.failing_step])
        values.append(f"first at step {course.failing_step:,} of {course.text}, in the state {state}")
    return [f"false on line {example.clause.span.line}: {one_line(example.clause.text)}", *values]


def witness(example: Counterexample, records: bool = True) -> list[str]:
    """The inputs, and the outputs that the failed clause does not show already."""
    shown = example.clause.values if example.clause else {}
    exact = {name: np.ravel(cells) for name, cells in (example.exact or {}).items()}
    lines = [
        f"{name} = {numbers(values)}"
        + (f", exactly {numbers(exact[name]).strip('[]')}" if name in exact and values.size <= SHOWN_VALUES else "")
        for name, values in {**example.inputs, **example.outputs}.items()
        if (name not in shown or name in exact) and not values.dtype.names
    ]
    fields = [f"{name} is exactly {cells[0]}" for name, cells in exact.items() if name not in example.inputs]
    lines = [*record_lines(example.records if records else ()), *fields, *lines]
    return ["counterexample:", *(f"  {line}" for line in lines)] if lines else []


def remarks(result: Result) -> list[str]:
    """Whatever qualifies the verdict."""
    lines = [result.reason] if result.reason else []
    if progress := result.progress:
        bound = "" if progress.bound is None else f"; no input breaks it by more than {progress.bound:.4g}"
        lines.append(f"{np.floor(progress.proved * 1000) / 10:g}% of the search space is proved{bound}")
    if result.verdict is Verdict.HOLDS and result.vacuous is None:
        lines.append("whether it holds only vacuously could not be decided")
    if cegar := result.cegar:
        lines.append(f"cegar: {cegar.abstract:,} of {cegar.neurons:,} ReLUs, {counted(cegar.rounds, 'round')}")
    return [*lines, *result.notes, *([f"help: {result.advice}"] if result.advice else [])]


def _example(example: Counterexample, records: bool) -> list[str]:
    lines = [*failure(example), *witness(example, records)]
    if example.margin is not None:
        bound = "" if example.margin_bound is None else f"; no input reaches {example.margin_bound:.6g}"
        lines.append(f"the worst found: it breaks the postcondition by {example.margin:.6g}{bound}")
    if not example.replayed:
        lines.append("this breaks the property over the reals, but not after ONNX Runtime's rounding")
    return lines


def details(result: Result, records: bool = True) -> list[str]:
    examples = [_example(each, records) for each in result.counterexamples]
    if len(examples) > 1:
        examples = [[f"{n} of {len(examples)}:", *(f"  {line}" for line in each)] for n, each in enumerate(examples, 1)]
    return [*(line for example in examples for line in example), *remarks(result)]
