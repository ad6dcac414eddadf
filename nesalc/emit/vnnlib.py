"""VNN-LIB 1.0: a box, one fused ONNX model, and limits on its outputs."""

import math
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction

import numpy as np

from nesalc import ops
from nesalc.analysis.definedness import hazards
from nesalc.analysis.signs import SIGNS, possible_signs
from nesalc.bounds.query import node_bounds
from nesalc.diagnostics import Diagnostic
from nesalc.emit.cases import Case, OutputCondition, Row, as_cases
from nesalc.emit.drift import drift
from nesalc.emit.export import export
from nesalc.emit.outputs import share_outputs
from nesalc.emit.target import Job, TargetFiles, comment
from nesalc.ir import build, graph
from nesalc.ir.box import Box, Limits, split_box
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import FALSE, Apply, Atom, Formula, Input, Node, Term
from nesalc.ir.printer import decimal_factor, decimal_text
from nesalc.lower.solver_query import SolverQuery
from nesalc.ops.encodings import Unknowns, encoded, is_product

_ONLY_UNSAT = "`unsat` still means that the property holds, but `sat` may be a near miss"


def translate(job: Job) -> TargetFiles:
    problem = SolverQuery.of(job.instance.query).without_selects(bounded=True)
    box, rest = split_box(problem.formula, problem.inputs)
    if problem.is_plainly_false:
        rest, corners = FALSE, [[Fraction(0)] * len(box.lower)] * 2
    else:
        _require_bounds(job, problem)
        corners = [_limits(box.below, problem.enclosure.below), _limits(box.above, problem.enclosure.above)]
    cases = _never_trivial(as_cases(rest))
    outputs, limits = share_outputs(row for case in (cases.common, *cases.alternatives) for row in case)
    _require_defined(job, problem, outputs)
    source, result = _fuse(job, problem.inputs, outputs)
    drifts = drift(result, lambda: node_bounds(Atom(result, False), (source,), problem.enclosure))
    if not ((errors := drifts[result][:, 0]) < np.finfo(np.float32).max).all():
        first = next(term for term, error in drifts.items() if not (error < np.finfo(np.float32).max).all())
        if isinstance(first, Apply):
            job.refuse_operator(first.op, ", which rounding to float32 could change by any amount")
        job.refuse("some of its numbers are too large for float32", "use the target `smtlib` or `vnnlib2`")
    values = {row: limit.value + _few_digits(errors[limit.output]) for row, limit in limits.items()}
    comparisons = {row: _comparison(f"Y_{limit.output}", limit.sign, values[row]) for row, limit in limits.items()}
    lines = [
        *_declarations(problem.inputs, result.size),
        *_box_assertions(*corners),
        *_output_assertions(cases, comparisons),
    ]
    numbers = *values.values(), *corners[0], *corners[1]
    rounded = bool(errors.any()) or any(decimal_factor(number.denominator) > 1 for number in numbers)
    text = comment(";", job.header) + "\n".join(lines) + "\n"
    return TargetFiles(text, (("fused", export(source, result)),), tuple(_warnings(job, box, rest, rounded)))


def _require_bounds(job: Job, problem: SolverQuery) -> None:
    bounded = problem.enclosure.below.present & problem.enclosure.above.present
    ends = np.cumsum([each.size for each in problem.inputs])
    for each, own in zip(problem.inputs, np.split(bounded, ends), strict=False):
        if not own.all():
            hint = "bound every input in the precondition, or use the target `smtlib` or `vnnlib2`"
            job.refuse(f"the input `{each.name}` is unbounded", hint)


def _limits(stated: Limits, implied: Limits) -> list[Fraction]:
    """The exact stated limit, unless the implied one is tighter."""
    exact = stated.outward == implied.outward
    return Exact.join([stated.values, implied.values], lambda pair: np.where(exact, *pair)).fractions()


def _never_trivial(cases: OutputCondition) -> OutputCondition:
    """The format has no `true` or `false`, and a model needs an output."""
    if cases.alternatives and (cases.common or cases.alternatives[0]):
        return cases
    constant = build.constant(Exact.of(-1 if cases.alternatives else 1))
    return OutputCondition(((constant, 0),), ((),))


def _require_defined(job: Job, problem: SolverQuery, outputs: Node) -> None:
    """One NaN would spoil all of the model's outputs, even behind a guard."""
    if partial := hazards([outputs]):
        signs = possible_signs([each.operand for each in partial], problem.inputs, problem.enclosure)
        for each in partial:
            if signs[each.operand][~ops.traits(each).domain.admits(SIGNS)].any():
                job.refuse_operator(each.op, ", which may be undefined")


def _fuse(job: Job, inputs: tuple[Input, ...], outputs: Node) -> tuple[Input, Node]:
    source, parts = build.joined_input(inputs)
    joined = graph.substitute([outputs], parts)

    def in_onnx(term: Term) -> Term:
        if not isinstance(term, Apply) or ops.traits(term).onnx is not None or is_product(term):
            return term
        written = ops.expand_maxima(encoded(term, unknowns := Unknowns()))
        if written is term or unknowns.inputs:
            job.refuse_operator(term.op)
        return written

    return source, graph.rewrite(joined, in_onnx)[0]


def _few_digits(error: float) -> Fraction:
    return Fraction(10) ** (math.floor(math.log10(error)) + 1) if error else Fraction(0)


def _comparison(variable: str, sign: int, limit: Fraction) -> str:
    """`sign * variable <= limit`, rounded outward."""
    return f"({'<=' if sign > 0 else '>='} {variable} {decimal_text(sign * _rounded_up(limit))})"


def _rounded_up(value: Fraction) -> Fraction:
    if decimal_factor(value.denominator) == 1:
        return value
    scale = 10 ** (17 + max(0, Decimal(value.denominator).adjusted() - Decimal(value.numerator).adjusted()))
    return Fraction(math.ceil(value * scale), scale)


def _declarations(inputs: tuple[Input, ...], outputs: int) -> Iterator[str]:
    start = 0
    for each in inputs:
        yield comment("\n;", [f"{each.name}: real{list(each.shape)}, in row-major order"]).rstrip()
        yield from (f"(declare-const X_{index} Real)" for index in range(start, start + each.size))
        start += each.size
    yield "\n; The values that the negated property compares."
    yield from (f"(declare-const Y_{index} Real)" for index in range(outputs))


def _box_assertions(below: list[Fraction], above: list[Fraction]) -> Iterator[str]:
    yield ""
    for index, (low, high) in enumerate(zip(below, above, strict=True)):
        yield from (f"(assert {_comparison(f'X_{index}', sign, limit)})" for sign, limit in ((-1, low), (1, high)))


def _output_assertions(cases: OutputCondition, comparisons: dict[Row, str]) -> Iterator[str]:
    def conjunction(case: Case) -> str:
        return f"    (and {' '.join(comparisons[row] for row in case)})"

    yield ""
    yield from (f"(assert {comparisons[row]})" for row in cases.common)
    if cases.alternatives[0]:
        yield from ("(assert (or", *map(conjunction, cases.alternatives), "))")


def _warnings(job: Job, box: Box, rest: Formula, rounded: bool) -> Iterator[Diagnostic]:
    strict_atoms = any(isinstance(term, Atom) and term.strict for term in graph.walk([rest]))
    if strict_atoms or box.below.strict.any() or box.above.strict.any():
        yield job.warning("VNN-LIB 1.0 has no strict comparisons, so they are written as non-strict ones", _ONLY_UNSAT)
    if rounded:
        yield job.warning("some numbers have no exact form in the target, so limits are rounded outward", _ONLY_UNSAT)
