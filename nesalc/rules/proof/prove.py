"""From the widest statement to narrower ones: the rule on the tail, the rule over the data's box, then a search."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.diagnostics import InputError
from nesalc.ir import logic
from nesalc.ir.exact import Array, Exact
from nesalc.ir.query import Network, Query
from nesalc.networks import load_network
from nesalc.outcome import Backend, Budget, Outcome, Verdict
from nesalc.replay.confirm import truth_at
from nesalc.rules.proof.claim import Claim
from nesalc.rules.proof.counterexamples import Counterexample, among_the_data, worth_keeping
from nesalc.rules.proof.evidence import Covered, Evidence, Samples
from nesalc.rules.proof.program import Program
from nesalc.rules.proof.region import Cell, Space, rounded_outward
from nesalc.rules.proof.schedule import run_searches
from nesalc.rules.proof.search import Cover, Search

# Shares of the time limit for first tries. What is not decided then is taken up again if time is left.
_WHOLE_RULE = 0.1  # For each of the two attempts at the whole rule.
_ONE_CELL = 0.05
_WITNESSES_TRIED = 5


@dataclass(frozen=True)
class Attempt:
    """An attempt at the whole rule, on the tail or over the box of its training inputs."""

    cell: Cell
    verdicts: dict[str, Verdict]  # By the name of the claim's part, such as a rival class.

    @property
    def is_proof(self) -> bool:
        return set(self.verdicts.values()) <= {Verdict.HOLDS}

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
    counterexamples: tuple[Counterexample, ...]

    @property
    def is_whole(self) -> bool:
        """Whether the region is that of an attempt, with no narrowing."""
        return any(attempt.cell in self.cells for attempt in self.attempts)


class Prover:
    def __init__(self, evidence: Evidence, claim: Claim, backend: Backend, file: Path) -> None:
        """`file` is where the proof's NeSAL text would be written."""
        self._evidence, self._claim, self._backend = evidence, claim, backend
        self.program = Program(evidence.model, evidence.rule, file, evidence.rectified)
        self._matches = evidence.training.matches
        self._notes: list[str] = []
        self._proved: dict[Cell, Query] = {}  # Kept, since a large cell takes a second to compile.
        self._counterexamples = among_the_data(evidence, claim)
        self._whole = load_network(
            evidence.model.path, end=evidence.model.scores
        )  # An unsupported operator is an error.
        self._tail = self._load_tail(evidence.rule.layer)

    def prove(self, budget: Budget) -> Proof:
        seconds = budget.remaining
        attempts: list[Attempt] = []
        for cell in self._whole_cells():
            known = attempts[-1].named(Verdict.HOLDS) if attempts else []
            untried = {part.name: Verdict.UNKNOWN for part in self._claim.parts} | dict.fromkeys(known, Verdict.HOLDS)
            attempts.append(self._advance(Attempt(cell, untried), budget.capped(_WHOLE_RULE * seconds)))
            if attempts[-1].is_proof:
                return self._proof(attempts, [cell], self._claim)
        cover = Cover(self._claim.margins(self._matches.outputs).min(axis=1))
        searches = [self._search(attempt.cell.space, cover, _ONE_CELL * seconds) for attempt in attempts]
        # The space of fewer dimensions is the one in which the data can be covered.
        run_searches(sorted(searches, key=lambda search: search.points.shape[1]), cover, budget)
        for position, attempt in enumerate(attempts):
            if not (cover.cells and attempt.named(Verdict.VIOLATED)):
                attempts[position] = self._advance(
                    attempt, budget.capped(budget.remaining / (len(attempts) - position))
                )
                if attempts[position].is_proof:
                    return self._proof(attempts, [attempt.cell], self._claim)
        if cover.cells:
            return self._proof(attempts, cover.cells, self._claim)
        best = max(attempts, key=lambda attempt: len(attempt.named(Verdict.HOLDS)))
        excluded = best.named(Verdict.HOLDS)
        return self._proof(attempts, [best.cell] if excluded else [], self._claim.only(excluded))

    def _load_tail(self, layer: str) -> Network | None:
        model = self._evidence.model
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

    def _advance(self, attempt: Attempt, budget: Budget) -> Attempt:
        """One query for each undecided part, so that a partial proof can name the rivals that it excludes."""
        verdicts = dict(attempt.verdicts)
        parts = [part for part in self._claim.parts if verdicts[part.name] is Verdict.UNKNOWN]
        for done, part in enumerate(parts):
            if budget.remaining > 0:
                share = budget.capped(2 * budget.remaining / (len(parts) - done + 1))
                outcome = self._backend.solve(self.program.query(attempt.cell, part.text), share)
                verdicts[part.name] = outcome.verdict
                self._keep(outcome, attempt.cell.space, part.name)
        return Attempt(attempt.cell, verdicts)

    def _search(self, space: Space, cover: Cover, seconds_each: float) -> Search:
        def solve(cell: Cell, budget: Budget) -> Outcome:
            query = self.program.query(cell, self._claim.text)
            outcome = self._backend.solve(query, budget)
            if outcome.verdict is Verdict.HOLDS:
                self._proved[cell] = query
            elif cell.space is Space.INPUT:
                self._keep(outcome, cell.space)
            return outcome

        rule, frame, tail = self._evidence.rule, self._evidence.layer_range, self._tail
        if space is Space.INPUT:
            frame, tail = _bounding_box(self._evidence.training), None
        elif (rectified := self._evidence.rectified) and (rest := self._load_tail(rectified.layer)):
            rule, frame, tail = rectified, Cell.box(Space.RECTIFIED, frame.lower.clip(min=0), frame.upper), rest
        points = self._matches.points[frame.space].astype(np.float64)
        margins = partial(_margins, tail, self._claim) if tail else None
        return Search(rule, frame, points, cover, solve, margins, seconds_each)

    def _keep(self, outcome: Outcome, space: Space, breaks: str | None = None) -> None:
        if outcome.witness is not None:
            [values] = (value.floats for value in outcome.witness.values())
            if breaks is None:
                margins = _margins(self._whole, self._claim, values[None], self._evidence.model.input_sizes)
                breaks = self._claim.parts[margins.argmin()].name
            self._counterexamples.append(Counterexample(space, values, breaks, "solver"))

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
            counterexamples=tuple(worth_keeping(self._counterexamples, self._matches.points[Space.INPUT])),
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


def _margins(network: Network, claim: Claim, points: Array, sizes: Mapping[str, int] | None = None) -> Array:
    """`sizes` says how a point divides among several inputs."""
    sizes = sizes or {network.inputs[0].name: points.shape[1]}
    parts = dict(zip(sizes, np.split(points.T, np.cumsum(list(sizes.values()))), strict=False))
    [scores] = network.outputs.values()
    return claim.margins(evaluate([scores.node], {each: parts[each.name] for each in network.inputs})[scores.node].T)
