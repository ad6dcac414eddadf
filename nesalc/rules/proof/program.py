"""NeSAL programs about one rule. The text that is proved is the text that the user gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np

from nesalc.ir.exact import Array
from nesalc.ir.query import Network, Query
from nesalc.networks import load_network
from nesalc.rules import nesal
from nesalc.rules.proof.region import Cell, Space
from nesalc.rules.rule import Rule
from nesalc.rules.ruleset import ModelReference
from nesalc.semantics import CompileOptions, compile_program
from nesalc.syntax.source import Source


@dataclass(frozen=True)
class Program:
    """Writes one property for each cell. A `conclusion` is about `y`; without one, the cell is to imply the rule."""

    model: ModelReference
    rule: Rule
    file: Path  # Paths are relative to this one, which need not exist.
    rectified: Rule | None = None  # For cells in `Space.RECTIFIED`.

    def text(self, cells: Sequence[Cell], conclusion: str | None, heading: str = "") -> str:
        spaces = {cell.space for cell in cells}
        parts: dict[str, tuple[str, str | None]] = {}
        if Space.LAYER in spaces:
            parts["tail"] = self.model.scores, self.rule.layer
        rules = [nesal.definition("rule", self.rule)]
        if Space.RECTIFIED in spaces and self.rectified:
            parts["rest"] = self.model.scores, self.rectified.layer
            remark = nesal.comment("What the rule implies after the ReLU that follows its layer.")
            rules.append(f"{remark}\n{nesal.definition('rectified_rule', self.rectified)}")
        if Space.INPUT in spaces and self.rule.layer != self.model.input:
            parts["head"] = self.rule.layer, None
        if Space.INPUT in spaces and conclusion:
            parts["model"] = self.model.scores, None
        networks = [nesal.network(name, self.model.path, self.file, *cut) for name, cut in parts.items()]
        properties = [self._property(cell, conclusion, number) for number, cell in enumerate(cells, 1)]
        blocks = [nesal.comment(heading), "\n".join(networks), *rules, *properties]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def query(self, cell: Cell, conclusion: str | None) -> Query:
        source = Source(self.text([cell], conclusion), self.file)
        return compile_program(source, CompileOptions()).instances[0].query

    def _property(self, cell: Cell, conclusion: str | None, number: int) -> str:
        variable = "x" if cell.space is Space.INPUT else "a"
        constants, conditions = _membership(cell, variable, number)
        if cell.space is Space.LAYER:
            conditions.insert(0, "rule(a)")
            calls, postcondition = [self._call("y", "tail", self.model.scores, self.rule.layer)], conclusion
        elif cell.space is Space.RECTIFIED and self.rectified:
            conditions.insert(0, "rectified_rule(a)")
            calls, postcondition = [self._call("y", "rest", self.model.scores, self.rectified.layer)], conclusion
        else:
            on_input = self.rule.layer == self.model.input
            calls = ["let a = x" if on_input else self._call("a", "head", self.rule.layer)]
            calls += [self._call("y", "model", self.model.scores)] if conclusion else []
            postcondition = f"rule(a) -> {conclusion}" if conclusion else "rule(a)"
        lines = [f"{{ {' and '.join(conditions) or 'true'} }}", *calls, f"{{ {postcondition} }}"]
        header = f"property region_{number}({variable}: real[{len(cell.lower)}]):"
        return "\n\n".join(filter(None, ["\n".join(constants), "\n  ".join([header, *lines])]))

    def _call(self, name: str, part: str, end: str, start: str | None = None) -> str:
        """A statement that binds the name to the result as a vector."""
        network = load_network(self.model.path, start, end)
        call = f"{part}({'a' if start else self._arguments(network)})"
        [result] = network.outputs.values()
        if len(result.shape) == 1:
            return f"{name} <- {call}"
        return f"{name}_tensor <- {call}\n  let {name} = reshape({name}_tensor, [{result.size}])"

    def _arguments(self, network: Network) -> str:
        """The parts of `x` that the network takes."""
        sizes = self.model.input_sizes
        ends = dict(zip(sizes, accumulate(sizes.values()), strict=True))
        slices = (f"x[{ends[each.name] - each.size}:{ends[each.name]}]" for each in network.inputs)
        return ", ".join(slices) if sizes else "x"


def _membership(cell: Cell, variable: str, number: int) -> tuple[list[str], list[str]]:
    """The constants that describe the cell, and the conditions that put the variable in it."""
    constants: list[str] = []

    def named(name: str, values: Array) -> str:
        if values.ndim == 1 and (values == values[0]).all():
            return nesal.number(values[0])
        constants.append(f"const {name}_{number} = {nesal.literal(values)}")
        return f"{name}_{number}"

    chain = [named("lower", cell.lower)] if np.isfinite(cell.lower).all() else []
    chain += [variable, named("upper", cell.upper)] if np.isfinite(cell.upper).all() else [variable]
    conditions = [" <= ".join(chain)] if len(chain) > 1 else []
    if len(cell.offsets):
        conditions.append(f"{named('normals', cell.normals)} @ {variable} <= {named('offsets', cell.offsets)}")
    return constants, conditions
