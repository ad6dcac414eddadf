"""The search for a proof in rationals. It splits a choice that the current solution breaks, and forgets idle splits."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from nesalc.audit.exact import ONE, Choice, Fact, Row, Theory
from nesalc.certify.script import Attempt, Script, stored_rationals
from nesalc.certify.simplex import Conflict, Simplex
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Formula

_DEEPEST = 400  # Python's stack holds two frames for each level.
_MOST_AT_ONCE = 400  # Up to so many unknowns are defined before any split. Beyond, layers are added as needed.


@dataclass(frozen=True)
class _Definitions:
    unknowns: list[int]
    then: _Proof


@dataclass(frozen=True)
class _Split:
    choice: Choice
    options: list[_Proof]


_Proof = _Definitions | _Split | Conflict
# Returns a proof and the facts that it needs, or None if there is none.
_Search = Generator[None, None, tuple[_Proof, set[Fact]] | None]


def prove_exactly(formula: Formula) -> Attempt:
    theory = Theory(formula)
    facts = theory.facts(formula)
    search = _ExactSearch(theory).refute(facts, [], frozenset(), 0)
    while True:
        try:
            next(search)
        except StopIteration as end:
            found = end.value
            break
        yield 0.0
    if found is None:
        return None
    script = Script()
    script.write("exact")
    _write(found[0], facts, theory, script)
    return script


class _ExactSearch:
    def __init__(self, theory: Theory) -> None:
        self._theory, self._simplex = theory, Simplex(theory.unknowns)

    def refute(self, added: list[Fact], earlier: list[Fact], defined: frozenset[int], depth: int) -> _Search:
        simplex, conflict = self._simplex, None
        mark = simplex.mark()
        for row in (fact for fact in added if isinstance(fact, Row)):
            if conflict := simplex.assume(row):
                break
            yield
        if conflict := conflict or (yield from simplex.solve()):
            found: tuple[_Proof, set[Fact]] | None = conflict, set(conflict)
        else:
            found = (yield from self._go_deeper(earlier + added, defined, depth + 1)) if depth < _DEEPEST else None
        simplex.retract(mark)
        return found

    def _holds(self, fact: Fact) -> bool:
        if isinstance(fact, Row):
            return self._simplex.satisfies(fact)
        return any(all(map(self._holds, option)) for option in fact.options)

    def _go_deeper(self, facts: list[Fact], defined: frozenset[int], depth: int) -> _Search:
        broken = next((fact for fact in facts if isinstance(fact, Choice) and not self._holds(fact)), None)
        unknowns = self._undefined(facts, defined) if broken is None or depth == 1 else []
        if unknowns and (broken is None or len(unknowns) <= _MOST_AT_ONCE):
            definitions = {unknown: self._theory.definition(unknown) for unknown in unknowns}
            added = [fact for each in definitions.values() for fact in each]
            if (found := (yield from self.refute(added, facts, defined.union(unknowns), depth))) is None:
                return None
            proof, used = found
            needed = [unknown for unknown, each in definitions.items() if not used.isdisjoint(each)]
            return (_Definitions(needed, proof) if needed else proof), used.difference(added)
        if broken is None:
            return None
        proofs, all_used = [], set[Fact]([broken])
        for option in broken.options:
            if (found := (yield from self.refute(option, facts, defined, depth))) is None or found[1].isdisjoint(
                option
            ):
                return found
            proofs.append(found[0])
            all_used |= found[1].difference(option)
        return _Split(broken, proofs), all_used

    def _undefined(self, facts: list[Fact], defined: frozenset[int]) -> list[int]:
        """Those that the facts mention and, while they are few, those that their definitions mention. Inputs first."""
        found: set[int] = set()
        while layer := {each for each in _mentioned(facts) - defined - found if self._theory.is_result(each)}:
            if found and len(found) + len(layer) > _MOST_AT_ONCE:
                break
            found |= layer
            facts = [fact for unknown in layer for fact in self._theory.definition(unknown)]
        return sorted(found)


def _mentioned(facts: list[Fact]) -> set[int]:
    unknowns: set[int] = set()
    pending, seen = list(facts), set[Fact]()
    while pending:
        if isinstance(fact := pending.pop(), Row):
            unknowns.update(fact.form)
        elif fact not in seen:
            seen.add(fact)
            pending += [inner for option in fact.options for inner in option]
    return unknowns - {ONE}


def _write(proof: _Proof, facts: list[Fact], theory: Theory, script: Script) -> None:
    if isinstance(proof, _Definitions):
        script.write("define", unknowns=np.array(proof.unknowns))
        _write(
            proof.then, facts + [fact for each in proof.unknowns for fact in theory.definition(each)], theory, script
        )
    elif isinstance(proof, _Split):
        script.write("choose", fact=facts.index(proof.choice))
        for option, inner in zip(proof.choice.options, proof.options, strict=True):
            _write(inner, facts + option, theory, script)
    else:
        positions = {fact: position for position, fact in enumerate(facts)}
        whole = Exact(Exact.of(list(proof.values())).integers()[0], 1)
        script.write("sum", facts=np.array([positions[row] for row in proof]), multipliers=stored_rationals(whole))
