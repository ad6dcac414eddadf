"""The search for a proof in rationals. It splits a choice that the current solution breaks, and forgets idle splits."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise, product

import numpy as np

from nesalc.audit.exact import ONE, Choice, Fact, Row, Theory, lemma
from nesalc.audit.operators import INCREASING
from nesalc.audit.records import Record
from nesalc.certify.script import Attempt, Script, as_read, stored_rationals
from nesalc.ir.build import MUL, SQUARE
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Formula, Op
from nesalc.lp.rational import Conflict, Number, Simplex

_DEEPEST = 250  # Python's stack holds up to three frames for each level.
_PRODUCT_DEPTH = 20  # What a plane on a product counts as, since ever more of them may get nowhere.
_MOST_AT_ONCE = 400  # Up to so many unknowns are defined before any split. Beyond, layers are added as needed.


@dataclass(frozen=True)
class _Lemma:
    record: Record
    facts: list[Fact]
    then: _Proof


@dataclass(frozen=True)
class _Split:
    choice: Choice
    options: list[_Proof]


_Proof = _Lemma | _Split | Conflict[Row]
# Returns a proof and the facts that it needs, or None if there is none.
_Search = Generator[None, None, tuple[_Proof, set[Fact]] | None]


def prove_exactly(formula: Formula) -> Attempt:
    theory = Theory(formula)
    facts = theory.facts(formula)
    search = ExactSearch(theory).refute(facts, [], frozenset(), 0)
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
    write_proof(found[0], facts, script)
    return script


class ExactSearch:
    def __init__(self, theory: Theory) -> None:
        self._theory, self._simplex = theory, Simplex[Row](theory.unknowns)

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
            kept = [fact for unknown in needed for fact in definitions[unknown]]
            return (_Lemma(_record("define", needed), kept, proof) if needed else proof), used.difference(added)
        if broken is None:
            return (yield from self._add_lemma(facts, defined, depth))
        proofs, all_used = [], set[Fact]([broken])
        facts = [fact for fact in facts if fact is not broken]
        for option in broken.options:
            if (found := (yield from self.refute(option, facts, defined, depth))) is None or found[1].isdisjoint(
                option
            ):
                return found
            proofs.append(found[0])
            all_used |= found[1].difference(option)
        return _Split(broken, proofs), all_used

    def _add_lemma(self, facts: list[Fact], defined: frozenset[int], depth: int) -> _Search:
        """The solution meets all facts so far, so look for one about a product, a curve or a step that it breaks."""
        for record in self._lemmas(sorted(defined)):
            added = lemma(self._theory, as_read(record))
            if not all(map(self._holds, added)):
                cost = _PRODUCT_DEPTH if record["step"] == "multiply" else 0
                found = yield from self.refute(added, facts, defined, depth + cost)
                if found is None or found[1].isdisjoint(added):
                    return found
                return _Lemma(record, added, found[0]), found[1].difference(added)
        return None

    def _lemmas(self, unknowns: list[int]) -> Iterator[Record]:
        value_of, curves, products = self._simplex.value_of, dict[Op, list[tuple[Number, int]]](), []
        for unknown in unknowns:
            op, operands = self._theory.operation(unknown)
            if op in (MUL, SQUARE):
                products.append((unknown, operands[0], operands[-1]))
            elif op is not None and op.name in ("floor", "round"):
                value, infinitesimal = value_of({unknown: Fraction(1)})
                yield _record("whole", [unknown], [value - (value.denominator == 1 and infinitesimal < 0)])
                yield _record("whole", [unknown], [value - 1])
            elif op is not None and INCREASING.get(op.name) is not None:
                curves.setdefault(op, []).append((value_of(operands[0]), unknown))
        for members in curves.values():
            yield from (_record("compare", sorted([one, other])) for (_, one), (_, other) in pairwise(sorted(members)))
        # The corners of a product's box give McCormick's planes. A plane at the solution itself is a last resort.
        for unknown, a, b in products:
            corners = product(self._simplex.limits_of(a), self._simplex.limits_of(b))
            yield from (_record("multiply", [unknown], corner) for corner in corners)
        yield from (_record("multiply", [unknown], [value_of(a)[0], value_of(b)[0]]) for unknown, a, b in products)

    def _undefined(self, facts: list[Fact], defined: frozenset[int]) -> list[int]:
        """Those that the facts mention and, while they are few, those that their definitions mention. Inputs first."""
        found: set[int] = set()
        while layer := {each for each in _mentioned(facts) - defined - found if self._theory.is_result(each)}:
            if found and len(found) + len(layer) > _MOST_AT_ONCE:
                break
            found |= layer
            facts = [fact for unknown in layer for fact in self._theory.definition(unknown)]
        return sorted(found)


def _record(step: str, unknowns: list[int], numbers: Sequence[Fraction] = ()) -> Record:
    stored = {"numbers": stored_rationals(Exact.of(list(numbers)))} if numbers else {}
    return {"step": step, "unknowns": np.array(unknowns), **stored}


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


def write_proof(proof: _Proof, facts: list[Fact], script: Script) -> None:
    if isinstance(proof, _Lemma):
        script.append(proof.record)
        write_proof(proof.then, facts + proof.facts, script)
    elif isinstance(proof, _Split):
        script.write("choose", fact=facts.index(proof.choice))
        for option, inner in zip(proof.choice.options, proof.options, strict=True):
            write_proof(inner, facts + option, script)
    else:
        positions = {fact: position for position, fact in enumerate(facts)}
        whole = Exact(Exact.of(list(proof.values())).integers()[0], 1)
        script.write("sum", facts=np.array([positions[row] for row in proof]), multipliers=stored_rationals(whole))
