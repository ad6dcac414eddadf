"""A circuit of ReLUs as the compiled passes read it: one triangular matrix over all neurons, cut into blocks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nesalc.bounds.circuit import Circuit
from nesalc.compiled.blocks import Blocks
from nesalc.ir.exact import Array


class Pass(NamedTuple):
    blocks: Blocks
    plan: Array  # As in `compiled.passes`.

    @property
    def multiplications(self) -> int:
        return self.blocks.multiplications(self.plan[:, 0].min(), self.plan[:, 1].max())


class Passes(NamedTuple):
    back: Pass
    to_variables: Blocks
    forth: Pass
    multiplications: int  # Of the way back, for one column. The way forth takes about as many.


class Layout:
    def __init__(self, circuit: Circuit) -> None:
        """The circuit is in NumPy doubles."""
        stages = circuit.stages
        self.starts = np.cumsum([0, *(stage.size for stage in stages)]).tolist()
        self.bias = np.concatenate([stage.bias[:, 0] for stage in stages]).astype(np.float32)
        sizes = {i: stage.size for i, stage in enumerate(stages) if stage.operator is not None or stage is stages[-1]}
        ends = np.cumsum(list(sizes.values())).tolist()
        self.slots = {index: slice(end - size, end) for (index, size), end in zip(sizes.items(), ends, strict=True)}
        self.slot_count: int = ends[-1]
        # The stages of a level do not read each other, so their rows can share blocks.
        self._levels = [1]
        for index, stage in enumerate(stages[2:], 2):
            self._levels += [index] * any(source >= self._levels[-1] for source, _ in stage.links)
        self._levels.append(len(stages))
        matrix = self._matrix(circuit)
        transposed = matrix.T.tocsr()
        self._forth, self._back = self._pass(matrix, False), self._pass(transposed, True)
        self._to_variables = self._blocks(transposed, 0, 1)

    def _matrix(self, circuit: Circuit) -> Any:
        parts = []
        for stage in circuit.stages:
            shape = stage.size, self.starts[-1]
            part = sparse.csr_array(shape, dtype=np.float32)
            for source, linear_map in stage.links:
                own = linear_map.as_sparse(stage.size, circuit.stages[source].size)
                columns = own.indices + self.starts[source]
                part += sparse.csr_array((own.data.astype(np.float32), columns, own.indptr), shape)
            parts.append(part)
        return sparse.vstack(parts, "csr")

    def _blocks(self, matrix: Any, first: int, end: int) -> Blocks:
        rows = np.arange(self.starts[first], self.starts[end])
        return Blocks.of(matrix[self.starts[first] : self.starts[end]], np.float32, rows, self.starts[-1])

    def _pass(self, matrix: Any, is_backward: bool) -> Pass:
        parts, plan, count = list[Blocks](), list[Sequence[int]](), 0
        for first, end in pairwise(self._levels):
            parts.append(self._blocks(matrix, first, end))
            start, count = count, count + len(parts[-1].heads)
            for index in range(first, end):
                is_entrance = index == (end - 1 if is_backward else first)
                slot = self.slots[index].start if index in self.slots else -1
                plan.append((start if is_entrance else count, count, *self.starts[index : index + 2], slot))
        return Pass(Blocks.joined(parts), np.array(plan, np.int32))

    def up_to(self, top: int) -> Passes:
        """For sums in which no later stage takes part."""
        end = next(level for level in self._levels if level > top)
        limit = self.starts[top + 1]
        back = Pass(self._back.blocks.before(limit), self._back.plan[: end - 1][::-1].copy())
        to_variables = self._to_variables.before(limit)
        multiplications = back.multiplications + to_variables.multiplications()
        return Passes(back, to_variables, self._forth._replace(plan=self._forth.plan[:top]), multiplications)
