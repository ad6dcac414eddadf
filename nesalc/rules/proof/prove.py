"""From the widest statement to narrower ones: the rule on the tail, the rule over the data's box, then a search."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nesalc.diagnostics import InputError
from nesalc.ir import logic
from nesalc.ir.evaluate import evaluate
from nesalc.ir.exact import Array, Exact
from nesalc.ir.query import Network, Query
from nesalc.networks import load_network
from nesalc.outcome import Backend, Budget, Outcome, Verdict
from nesalc.replay.confirm import truth_at
from nesalc.rules.proof.claim import Claim
from nesalc.rules.proof.evidence import Covered, Evidence, Samples
from nesalc.rules.proof.program import Program
from nesalc.rules.proof.region import Cell, Space, rounded_outward
from nesalc.rules.proof.search import Search

# Shares of the time limit.
_WHOLE_RULE = 0.1  # For each of the two attempts at the whole rule.
_ONE_CELL = 0.05
_FIRST_SPACE = 0.8
_WITNESSES_TRIED = 5


@dataclass(frozen=True)
class Attempt:
    """An attempt at the whole rule, on the tail or over the box of its training inputs."""

    cell: Cell
    verdicts: dict[str, Verdict]  # By the name of the claim's part, such as a rival class.

    def named(self, verdict: Verdict) -> list[str]:
        return [name for name, own in self.verdicts.items() if own is verdict]


@dataclass(frozen=True)
class Proof:
    attempts: tuple[Attempt, ...]
    cells: tuple[Cell, ...]  # The region. It is empty if nothing was proved.
    claim: Claim  # What holds there: in a partial proof, less than was asked.
    complete: bool
    training: Covered
    validation: Covered | None
    vacuous: bool | None  # False once a training input is confirmed in each cell, and otherwise undecided.
    notes: tuple[str, ...]

    @property
    def is_whole(self) -> bool:
        """Whether the region is that of an attempt, with no narrowing."""
        return any(attempt.cell in self.cells for attempt in self.attempts)


class Prover:
    def __init__(self, evidence: Evidence, claim: Claim, backend: Backend, file: Path) -> None:
        """`file` is where the proof's NeSAL text would be written."""
        self._evidence, self._claim, self._backend = evidence, claim, backend
        self.program = Program(evidence.model, evidence.rule, file)
        self._matches = evidence.training.matches
        self._notes: list[str] = []
        self._proved: dict[Cell, Query] = {}  # Kept, since a large cell takes a second to compile.
        self._tail = self._load_tail()

    def prove(self, budget: Budget) -> Proof:
        seconds = budget.remaining
        attempts: list[Attempt] = []
        for cell in self._whole_cells():
            known = attempts[-1].named(Verdict.HOLDS) if attempts else []
            attempts.append(self._attempt(cell, known, budget.capped(_WHOLE_RULE * seconds)))
            if len(attempts[-1].named(Verdict.HOLDS)) == len(self._claim.parts):
                return self._proof(attempts, [cell], self._claim)
        # The space of fewer dimensions is the one in which the data can be covered.
        spaces = sorted((each.cell.space for each in attempts), key=lambda space: self._matches.points[space].shape[1])
        for space in spaces:
            share = 1 if space is spaces[-1] else _FIRST_SPACE
            if cells := self._search(space, _ONE_CELL * seconds).run(budget.capped(share * budget.remaining)):
                return self._proof(attempts, cells, self._claim)
        best = max(attempts, key=lambda attempt: len(attempt.named(Verdict.HOLDS)))
        excluded = best.named(Verdict.HOLDS)
        return self._proof(attempts, [best.cell] if excluded else [], self._claim.only(excluded))

    def _load_tail(self) -> Network | None:
        model, layer = self._evidence.model, self._evidence.rule.layer
        load_network(model.path, end=model.scores)  # An unsupported operator is an error, and no mere note.
        if layer in (model.input, model.scores):
            return None
        try:
            return load_network(model.path, layer, model.scores)
        except InputError as error:
            self._notes.append(f"the model cannot be cut at this layer: {error.diagnostics[0].message}")
            return None

    def _whole_cells(self) -> list[Cell]:
        box = _bounding_box(self._matches)
        return [self._evidence.layer_range, box] if self._tail else [box]

    def _attempt(self, cell: Cell, known: list[str], budget: Budget) -> Attempt:
        """One query for each part, so that a partial proof can name the rivals that it excludes."""
        verdicts = {part.name: Verdict.HOLDS if part.name in known else Verdict.UNKNOWN for part in self._claim.parts}
        parts = [part for part in self._claim.parts if part.name not in known]
        for done, part in enumerate(parts):
            if budget.remaining > 0:
                share = budget.capped(2 * budget.remaining / (len(parts) - done + 1))
                verdicts[part.name] = self._backend.solve(self.program.query(cell, part.text), share).verdict
        return Attempt(cell, verdicts)

    def _search(self, space: Space, seconds_each: float) -> Search:
        def solve(cell: Cell, budget: Budget) -> Outcome:
            query = self.program.query(cell, self._claim.text)
            outcome = self._backend.solve(query, budget.capped(seconds_each))
            if outcome.verdict is Verdict.HOLDS:
                self._proved[cell] = query
            return outcome

        on_tail = self._tail if space is Space.LAYER else None
        return Search(
            rule=self._evidence.rule,
            frame=self._evidence.layer_range if on_tail else _bounding_box(self._evidence.training),
            points=self._matches.points[space].astype(np.float64),
            margins=self._claim.margins(self._matches.outputs).min(axis=1),
            solve=solve,
            tail_margins=partial(_margins, on_tail, self._claim) if on_tail else None,
        )

    def _proof(self, attempts: list[Attempt], cells: list[Cell], claim: Claim) -> Proof:
        training, validation = self._evidence.training, self._evidence.validation
        return Proof(
            attempts=tuple(attempts),
            cells=tuple(cells),
            claim=claim,
            complete=claim is self._claim,
            training=training.covered(cells),
            validation=validation.covered(cells) if validation else None,
            vacuous=False if cells and all(map(self._is_inhabited, cells)) else None,
            notes=tuple(self._notes),
        )

    def _is_inhabited(self, cell: Cell) -> bool:
        """Whether a training input meets the cell and the rule, judged over the reals."""
        query = self._proved.get(cell) or self.program.query(cell, self._claim.text)
        points = self._matches.points[cell.space]
        name, assumed = query.inputs[0].name, logic.conjoin([query.precondition, query.premise])
        inside = points[cell.contains(points)][:_WITNESSES_TRIED]
        return any(truth_at(assumed, query.inputs, {name: Exact.of(point)}) for point in inside)


def _bounding_box(samples: Samples) -> Cell:
    inputs = samples.points[Space.INPUT]
    return Cell.box(Space.INPUT, *rounded_outward(inputs.min(axis=0), inputs.max(axis=0)))


def _margins(tail: Network, claim: Claim, points: Array) -> Array:
    [scores] = tail.outputs.values()
    return claim.margins(evaluate([scores.node], {tail.inputs[0]: points.T})[scores.node].T)
