"""Marabou's input query format.

Marabou answers a wrong `unsat` on tiny coefficients and narrow ranges, which scaling removes, and on a variable
that occurs twice in an equation or has infinite bounds, which a scaled constraint system never has.
"""

from collections.abc import Sequence

import numpy as np

from nesalc.emit.target import Job, TargetFiles, comment
from nesalc.lower.lowering import lower
from nesalc.lower.scaling import MARGIN, NEGLIGIBLE, Equations, Scaled, UnscalableError, scale
from nesalc.lower.solver_query import SolverQuery
from nesalc.lower.squeeze import may_squeeze
from nesalc.lower.system import Condition, ReluLayer

# Covers rounding, and the width of 1e-5 below which Marabou takes a variable for a constant.
_FILE_SLACK = 2.0**-15


def translate(job: Job) -> TargetFiles:
    system = lower(job.exact(SolverQuery.of(job.instance.query)))
    try:
        scaled = scale(system, plain_inputs=True)
    except UnscalableError as error:
        job.refuse(str(error), "bound every input in the precondition, or use the target `smtlib`")
    message = "Marabou has no strict comparisons and works to tolerances, so each comparison is loosened a little"
    warnings = [job.warning(message, "`unsat` still means that the property holds, but `sat` may be a near miss")]
    if len(moved := np.flatnonzero((scaled.units != 1) | (scaled.centres != 0))):
        first = moved[0]
        example = f"`{system.names[first]}` is {scaled.centres[first]} + {scaled.units[first]} * x{first}"
        warnings.append(job.warning("inputs with a very narrow or very wide range are rescaled for Marabou", example))
    # The format has no comments, but Marabou reads no further than the lines that the query counts.
    return TargetFiles(input_query(scaled, _FILE_SLACK) + comment("#", job.header), warnings=tuple(warnings))


def input_query(scaled: Scaled, slack: float) -> str:
    """The query in which each test may reach `slack`. A test that can have no room may always reach zero."""
    writer = _Writer(scaled, slack)
    for layer in scaled.layers:
        if isinstance(layer, ReluLayer):
            pairs = zip(layer.targets, layer.sources, strict=True)
            writer.constraints += [f"relu,{after},{before}" for after, before in pairs]
        else:
            writer.add_equations(layer)
    writer.require(scaled.condition)
    return writer.text()


class _Writer:
    def __init__(self, scaled: Scaled, slack: float) -> None:
        self.constraints: list[str] = []
        self._equations: list[str] = []
        self._lower, self._upper = scaled.lower.tolist(), scaled.upper.tolist()
        self._tests = scaled.tests.tolist()
        self._limits = np.where(scaled.roomless, max(slack, 0), slack).tolist()
        # Marabou's fast reasoning needs every variable without a definition to be marked as an input.
        self._free = list(range(len(scaled.units)))
        self._indicators: dict[Condition, int] = {}
        # Slack in every equation keeps Marabou from squeezing a variable to a point, but slows it.
        self._all_loose = may_squeeze(scaled, slack)

    def add_equations(self, layer: Equations) -> None:
        terms = [
            f"{column},{value}" for column, value in zip(layer.columns.tolist(), layer.values.tolist(), strict=True)
        ]
        for row, target in enumerate(layer.targets.tolist()):
            own = terms[layer.starts[row] : layer.starts[row + 1]]
            if self._all_loose or layer.errors[row] > NEGLIGIBLE or not own:
                error = max(float(layer.errors[row]), MARGIN / 16)
                own.append(f"{self._free_variable(-error, error)},1")
            self._equations.append(f"0,{0.0 - layer.offsets[row]},{','.join(own)},{target},-1")

    def require(self, condition: Condition) -> None:
        if condition.is_false:
            # Marabou calls an empty interval satisfiable.
            self._equations.append(f"1,2,{self._free_variable(0, 1)},1")
        elif condition.every:
            for test in condition.tests:
                variable = self._tests[test]
                self._upper[variable] = min(self._upper[variable], self._limits[test])
            for part in condition.parts:
                self.require(part)
        else:
            self._add_disjunction(self._cases(condition))

    def _cases(self, condition: Condition) -> list[list[str]]:
        """Conjunctions of bounds, of which one must be true. An indicator stands for what is nested deeper."""
        if condition.every:
            nested = [f"l,{self._indicator(part)},1" for part in condition.parts]
            return [[*map(self._passed, condition.tests), *nested]]
        nested_cases = [
            self._cases(part)[0] if part.every else [f"l,{self._indicator(part)},1"] for part in condition.parts
        ]
        return [*([self._passed(test)] for test in condition.tests), *nested_cases]

    def _passed(self, test: int) -> str:
        return f"u,{self._tests[test]},{self._limits[test]}"

    def _indicator(self, condition: Condition) -> int:
        if condition not in self._indicators:
            # The range is wider than 0 to 1 so that neither case pins the variable to a point.
            self._indicators[condition] = indicator = self._free_variable(-1, 2)
            self._add_disjunction([[f"u,{indicator},0"], *self._cases(condition)])
        return self._indicators[condition]

    def _add_disjunction(self, cases: Sequence[Sequence[str]]) -> None:
        self.constraints.append(f"disj,{len(cases)}," + ",".join(f"{len(case)},{','.join(case)},0" for case in cases))

    def _free_variable(self, lower: float, upper: float) -> int:
        self._free.append(len(self._lower))
        self._lower.append(lower)
        self._upper.append(upper)
        return self._free[-1]

    def text(self) -> str:
        size = len(self._lower)
        lines = [str(count) for count in (size, size, size, len(self._equations), len(self.constraints))]
        for marked in (self._free, self._tests):
            lines += [str(len(marked)), *(f"{position},{variable}" for position, variable in enumerate(marked))]
        for items in (self._lower, self._upper, self._equations, self.constraints):
            lines += [f"{number},{item}" for number, item in enumerate(items)]
        return "\n".join(lines) + "\n"
