"""The rough steps of `Dual` in compiled passes, for circuits of ReLUs. A few columns at a time stay in the cache."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nesalc import work
from nesalc.bounds.circuit import Circuit
from nesalc.bounds.cuts import Cuts
from nesalc.bounds.dual import POWER_RATE, Dual, Pace, Setting, Trace, has_levelled
from nesalc.bounds.tile import LANES, Tile
from nesalc.floats.rounding import Bounds
from nesalc.ir.exact import Array
from nesalc.ops.definition import Plane

_WORK_PER_STAGE, _WORK_PER_SLOT = 3e-5, 1.5e-7  # For loading a tile.


class CompiledDual(Dual):
    def __init__(
        self,
        tile: Tile,
        circuit: Circuit,
        bounds: Sequence[Bounds],
        sides: Mapping[int, Array],
        objective: Mapping[int, Array],
        cuts: Sequence[tuple[Cuts, Array]],
    ) -> None:
        super().__init__(circuit, bounds, sides, objective, cuts)
        self._tile, self._slots = tile, tile.layout.slots

    def _tiles(self, setting: Setting) -> Iterator[tuple[slice, slice]]:
        """Loads some columns at a time, and gives their places in the batch and in the lanes."""
        tile, at, top = self._tile, self._tile.at, self._top
        # Only the edges of the last stage count, and its other bounds may be infinite.
        lower, upper = (
            {index: self._bounds[index][end] for index in self.relaxations} | {top: self._edge(top)} for end in (0, 1)
        )
        fields = [(at.lower, lower), (at.upper, upper), (at.side, self._sides), (at.objective, self._objective)]
        fields += [(at.tilt, setting.tilts), (at.multiplier, setting.multipliers)]
        for field, _ in fields:
            field[:] = 0
        tile.box[:] = self._bounds[0].middle[:, 0], self._bounds[0].width[:, 0] / 2
        for start in range(0, self._batch, LANES):
            work.charge(_WORK_PER_STAGE * len(lower) + _WORK_PER_SLOT * self._slots[top].stop)
            columns, lanes = slice(start, start + LANES), slice(min(LANES, self._batch - start))
            for field, by_stage in fields:
                for index, values in by_stage.items():
                    if values.shape[1] > 1:
                        field[self._slots[index], lanes] = values[:, columns]
                    elif not start or field is at.tilt or field is at.multiplier:
                        field[self._slots[index]] = values
            cuts = [(each, np.broadcast_to(chosen, self._batch)[columns]) for each, chosen in self._cuts]
            tile.prepare(top, bool(self._objective), cuts)
            yield columns, lanes

    def _room_for(self, stages: Mapping[int, object]) -> dict[int, Array]:
        return {index: np.empty((self._circuit.stages[index].size, self._batch), np.float32) for index in stages}

    def _store(self, field: Array, by_stage: dict[int, Array], columns: slice, lanes: slice) -> None:
        for index, values in by_stage.items():
            values[:, columns] = field[self._slots[index], lanes]

    def inspect(self, setting: Setting) -> tuple[Trace, Mapping[int, Array]]:
        tile, at, found = self._tile, self._tile.at, np.empty(self._batch, np.float32)
        point = np.empty((len(tile.point), self._batch), np.float32)
        coefficients, slopes, offsets, arguments = parts = [self._room_for(self.relaxations) for _ in range(4)]
        for columns, lanes in self._tiles(setting):
            found[columns] = tile.bound()[lanes]
            tile.attain()
            point[:, columns] = tile.point[:, lanes]
            for field, part in zip((at.coefficient, at.slope, at.offset, at.argument), parts, strict=True):
                self._store(field, part, columns, lanes)
        planes = {index: Plane(slopes[index], offsets[index]) for index in slopes}
        return Trace(found, coefficients, planes), {0: point, **arguments}

    def ascend(self, start: Setting, pace: Pace, enough: float = np.inf) -> tuple[Setting, Array]:
        best, found = Setting(*map(self._room_for, start)), np.empty(self._batch, np.float32)
        for columns, lanes in self._tiles(start):
            self._climb(lanes, pace, enough)
            found[columns] = self._tile.best_value[lanes]
            self._store(self._tile.at.best_tilt, best.tilts, columns, lanes)
            self._store(self._tile.at.best_multiplier, best.multipliers, columns, lanes)
        return best, found

    def _climb(self, lanes: slice, pace: Pace, enough: float) -> None:
        tile, at, totals = self._tile, self._tile.at, list[float]()
        at.best_tilt[:], at.best_multiplier[:], tile.best_value[:] = at.tilt, at.multiplier, -np.inf
        at.tilt_power[:] = at.multiplier_power[:] = 0
        for step in range(pace.steps + 1):
            values = np.fmax(tile.bound(), tile.best_value)[lanes]
            totals += [float(values.sum())] if pace.least_gain else []
            if step == pace.steps or values.min() > enough or has_levelled(totals, pace.least_gain):
                break
            tile.attain()
            scale = pace.decay**step
            tile.keep_and_move(scale * pace.tilts, scale * pace.multipliers, POWER_RATE if step else 1)
        tile.keep_and_move(0, 0, 1)
