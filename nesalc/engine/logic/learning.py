"""Conflict-driven clause learning, where a variable may stand for a linear row.

A literal is twice its variable, plus one if it is negated. A true variable asserts its row, and a false one says
nothing. Each clause keeps its derivation, which is all that a certificate needs.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from nesalc import work
from nesalc.engine.logic.limits import Limits
from nesalc.lp.rational import Conflict, Row, Simplex

_WORK_PER_STEP = 2e-7
_DECAY = 1.05
_FIRST_RESTART = 64


@dataclass(eq=False)
class Clause:
    literals: list[int]  # The first two are watched.
    antecedents: Sequence[Clause] = ()  # Resolving these in order gives it.
    multipliers: dict[int, Fraction] | None = None  # By variable: under these, the rows add up to a contradiction.


class Learner:
    def __init__(self, unknowns: int) -> None:
        self.simplex, self._limits = Simplex[Row](unknowns), Limits()
        self.refutation: Clause | None = None  # The empty clause, once it is derived.
        self.conflicts = 0
        self._rows: list[Row | None] = []
        self._variables: dict[Row, int] = {}
        self._given: list[Clause] = []
        self._truth: list[bool | None] = []  # By literal, like `_watchers`.
        self._watchers: list[list[Clause]] = []
        self._activity: list[float] = []
        self._reasons: dict[int, tuple[int, Clause | None]] = {}  # By variable: its level, and what implied it.
        self._trail: list[int] = []
        self._levels: list[tuple[int, int]] = []  # Where each begins, on the trail and in the limits.
        self._marks: list[int] = []  # The simplex's, before each literal that it has been told.
        self._propagated, self._steps, self._bump = 0, 0, 1.0
        self._needs_simplex = False

    def add_variable(self, row: Row | None) -> int:
        variable = len(self._rows)
        self._rows.append(row)
        self._truth += [None, None]
        self._watchers += [[], []]
        self._activity.append(0.0)
        if row is not None:
            self._variables[row] = variable
            self._limits.watch(variable, row)
        return variable

    def add_clause(self, literals: Iterable[int]) -> Clause:
        self._backjump(0)
        self._given.append(clause := Clause(list(dict.fromkeys(literals))))
        if self.refutation is None and self._attach(clause) is not None:
            self.refutation = self._without_facts([clause], clause.literals)
        return clause

    def solve(self) -> Generator[None, None, bool]:
        """Whether the clauses can be met. Then `simplex` has a solution; otherwise there is a `refutation`."""
        restart = self.conflicts + _FIRST_RESTART
        while self.refutation is None:
            self._charge()
            yield
            conflict = self._propagate()
            literal = None if conflict else self._decision()
            if conflict is None and (literal is None or self._needs_simplex):
                conflict = yield from self._check_rows()
            if conflict is not None:
                self._learn(conflict)
            elif literal is None:
                return True
            elif self.conflicts >= restart:
                restart = self.conflicts * 3 // 2
                self._backjump(0)
            else:
                self._levels.append((len(self._trail), self._limits.mark()))
                self._assign(literal, None)
        return False

    def _charge(self) -> None:
        work.charge(_WORK_PER_STEP * (50 + self._steps + self._limits.effort + self.simplex.effort))
        self._steps = self._limits.effort = self.simplex.effort = 0

    def _assign(self, literal: int, reason: Clause | None) -> None:
        if reason is not None and not self._levels and len(reason.literals) > 1:
            reason = self._without_facts([reason], [each for each in reason.literals if each != literal], [literal])
        self._truth[literal], self._truth[literal ^ 1] = True, False
        self._reasons[literal >> 1] = len(self._levels), reason
        self._trail.append(literal)

    def _without_facts(self, chain: list[Clause], false: Iterable[int], left: Iterable[int] = ()) -> Clause:
        """The chain goes on with the unit clauses against these literals, which are false before any decision."""
        units = (self._reasons[each >> 1][1] for each in false)
        return Clause(list(left), chain + [unit for unit in units if unit is not None])

    def _attach(self, clause: Clause) -> Clause | None:
        """Watch it, and assign what it implies. It is returned if it is false."""
        truth, literals = self._truth, clause.literals
        literals.sort(key=lambda each: -self._reasons[each >> 1][0] if truth[each] is False else -len(truth))
        for literal in literals[:2] if len(literals) > 1 else ():
            self._watchers[literal].append(clause)
        if not literals or truth[literals[0]] is False:
            return clause
        if truth[literals[0]] is None and (len(literals) == 1 or truth[literals[1]] is False):
            self._assign(literals[0], clause)
        return None

    def _propagate(self) -> Clause | None:
        while self._propagated < len(self._trail):
            literal = self._trail[self._propagated]
            self._propagated += 1
            if conflict := self._visit_watchers(literal ^ 1):
                return conflict
            if literal % 2 == 0 and self._rows[literal >> 1] is not None:
                for multipliers in self._limits.assume(literal >> 1, self._truth):
                    if conflict := self._attach(_exclusion(multipliers)):
                        return conflict
        return None

    def _visit_watchers(self, false: int) -> Clause | None:
        truth, waiting, self._watchers[false] = self._truth, self._watchers[false], []
        self._steps += 10 + 5 * len(waiting)
        for done, clause in enumerate(waiting):
            literals = clause.literals
            if literals[0] == false:
                literals[:2] = literals[1], false
            if not truth[literals[0]]:
                place = next((at for at in range(2, len(literals)) if truth[literals[at]] is not False), 1)
                literals[1], literals[place] = literals[place], false
            self._watchers[literals[1]].append(clause)
            if literals[1] == false and truth[literals[0]] is None:
                self._assign(literals[0], clause)
            elif literals[1] == false and truth[literals[0]] is False:
                self._watchers[false] += waiting[done + 1 :]
                return clause
        return None

    def _check_rows(self) -> Generator[None, None, Clause | None]:
        conflict: Conflict[Row] | None = None
        while conflict is None and len(self._marks) < len(self._trail):
            literal, mark = self._trail[len(self._marks)], self.simplex.mark()
            if literal % 2 == 0 and (row := self._rows[literal >> 1]) is not None:
                conflict = self.simplex.assume(row)
                self._steps += 40 * len(row.form)
            self._marks.append(mark)
        pivots = self.simplex.solve()
        try:
            while conflict is None:
                next(pivots)
                self._charge()
                yield
        except StopIteration as end:
            conflict = end.value
        if conflict is None:
            return None
        self._needs_simplex = True
        return _exclusion({self._variables[row]: factor for row, factor in conflict.items()})

    def _decision(self) -> int | None:
        """The most active literal of a given clause that would be false if all open variables were."""
        truth, activity, best, most = self._truth, self._activity, None, -1.0
        self._steps += 3 * len(self._given)
        for clause in self._given:
            if not any(truth[each] or (each % 2 and truth[each] is None) for each in clause.literals):
                for literal in clause.literals:
                    if truth[literal] is None and activity[literal >> 1] > most:
                        best, most = literal, activity[literal >> 1]
        return best

    def _learn(self, conflict: Clause) -> None:
        """Resolve until one literal of the last level is left, and go back to where the result implies it."""
        self.conflicts += 1
        level = max((self._reasons[each >> 1][0] for each in conflict.literals), default=0)
        if level == 0:
            self.refutation = self._without_facts([conflict], conflict.literals)
            return
        chain, false = [conflict], set(conflict.literals)
        for literal in reversed(self._trail):
            if literal ^ 1 in false:
                reason = self._reasons[literal >> 1][1]
                if reason is None or sum(self._reasons[each >> 1][0] == level for each in false) == 1:
                    break
                chain.append(reason)
                false = (false | set(reason.literals)) - {literal, literal ^ 1}
        self._reward(chain)
        facts = {each for each in false if self._reasons[each >> 1][0] == 0}
        learnt = self._without_facts(chain, facts, sorted(false - facts))
        self._backjump(sorted([0, *(self._reasons[each >> 1][0] for each in learnt.literals)])[-2])
        self._attach(learnt)

    def _reward(self, chain: list[Clause]) -> None:
        variables = {literal >> 1 for clause in chain for literal in clause.literals}
        self._steps += len(variables) * (len(chain) + 10)
        for variable in variables:
            self._activity[variable] += self._bump
        self._bump *= _DECAY
        if self._bump > 1e100:
            self._activity, self._bump = [each / self._bump for each in self._activity], 1.0

    def _backjump(self, level: int) -> None:
        if level < len(self._levels):
            length, mark = self._levels[level]
            for literal in self._trail[length:]:
                self._truth[literal] = self._truth[literal ^ 1] = None
            if length < len(self._marks):
                self.simplex.retract(self._marks[length])
            self._limits.retract(mark)
            del self._levels[level:], self._trail[length:], self._marks[length:]
            self._propagated = length


def _exclusion(multipliers: dict[int, Fraction]) -> Clause:
    return Clause([2 * variable + 1 for variable in multipliers], multipliers=multipliers)
