"""What one instance teaches its siblings: verdicts that cover them, and witnesses to try first."""

import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from nesalc.analysis.simplify import violation
from nesalc.driver.implication import Profile
from nesalc.ir.query import Point, Query
from nesalc.outcome import Backend, Budget, Outcome, Verdict

_HINTS = 8
_WITNESSES = 32
_PROOFS = 256
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    """The witness satisfies a formula of this profile. Without a witness, no input does."""

    profile: Profile
    backend: str
    witness: Point | None
    is_certified: bool = False  # Then the profile is that of a query's negation, as its certificate has it.


class Memory:
    """The latest findings, from this worker and from the others."""

    def __init__(self) -> None:
        self._proofs: deque[Finding] = deque(maxlen=_PROOFS)
        self._refutations: deque[Finding] = deque(maxlen=_WITNESSES)
        self._certified: deque[Finding] = deque(maxlen=_PROOFS)
        self._news: list[Finding] = []

    def learn(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            proofs = self._certified if finding.is_certified else self._proofs
            (proofs if finding.witness is None else self._refutations).appendleft(finding)

    def note_certified(self, profile: Profile, backend: str) -> None:
        self._news.append(Finding(profile, backend, None, is_certified=True))
        self.learn(self._news[-1:])

    def certified_around(self, profile: Profile) -> list[Profile]:
        """The certified formulas that this one implies."""
        return [each.profile for each in self._certified if profile.implies(each.profile)]

    def take_news(self) -> list[Finding]:
        """What this worker has found out since it was last asked."""
        news, self._news = self._news, []
        return news

    def solve(self, backend: Backend, query: Query, budget: Budget) -> Outcome:
        profile = Profile.of(violation(query))
        for proof in self._proofs:
            if profile.implies(proof.profile):
                _LOG.info("an earlier proof covers it")
                return Outcome(Verdict.HOLDS, proof.backend)
        sizes = {each.name: each.size for each in query.inputs}
        witnesses: dict[tuple[bytes, ...], Point] = {}
        for finding in self._refutations:
            point = finding.witness or {}
            if {name: part.size for name, part in point.items()} == sizes:
                is_valid = all(point[each.name].is_whole for each in query.inputs if each.whole)
                if is_valid and finding.profile.implies(profile):
                    _LOG.info("an earlier counterexample breaks it")
                    return Outcome(Verdict.VIOLATED, finding.backend, point)
                witnesses.setdefault(tuple(part.key for part in point.values()), point)
        outcome = backend.solve(query, replace(budget, hints=tuple(islice(witnesses.values(), _HINTS))))
        if outcome.verdict is not Verdict.UNKNOWN:
            self._news.append(Finding(profile, outcome.backend, outcome.witness))
            self.learn(self._news[-1:])
        return outcome
