"""What one instance teaches its siblings: witnesses to try first, and proofs that cover them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from nesalc.driver.implication import Profile
from nesalc.ir.query import Point, Query
from nesalc.outcome import Backend, Budget, Outcome, Verdict

_WITNESSES = 8
_PROOFS = 256


@dataclass(frozen=True)
class Proof:
    """No input satisfies a formula of this profile."""

    profile: Profile
    backend: str


Lesson = Proof | Point


class Memory:
    """The latest lessons, from this worker and from the others."""

    def __init__(self) -> None:
        self._proofs: deque[Proof] = deque(maxlen=_PROOFS)
        self._witnesses: dict[tuple[bytes, ...], Point] = {}
        self._news: list[Lesson] = []

    def learn(self, lessons: Iterable[Lesson]) -> None:
        for lesson in lessons:
            self._keep(lesson)

    def take_news(self) -> list[Lesson]:
        """What this worker has found out since it was last asked."""
        news, self._news = self._news, []
        return news

    def solve(self, backend: Backend, query: Query, budget: Budget) -> Outcome:
        profile = Profile.of(query.violation)
        for proof in self._proofs:
            if profile.implies(proof.profile):
                return Outcome(Verdict.HOLDS, proof.backend)
        outcome = backend.solve(query, replace(budget, hints=self._hints(query)))
        lesson = Proof(profile, outcome.backend) if outcome.verdict is Verdict.HOLDS else outcome.witness
        if lesson is not None and self._keep(lesson):
            self._news.append(lesson)
        return outcome

    def _hints(self, query: Query) -> tuple[Point, ...]:
        sizes = {each.name: each.size for each in query.inputs}
        latest_first = reversed(self._witnesses.values())
        return tuple(point for point in latest_first if {name: part.size for name, part in point.items()} == sizes)

    def _keep(self, lesson: Lesson) -> bool:
        """Put the lesson first in line, and tell whether it is new."""
        if isinstance(lesson, Proof):
            self._proofs.appendleft(lesson)
            return True
        key = tuple(part.key for part in lesson.values())
        known = self._witnesses.pop(key, None)
        self._witnesses[key] = lesson
        if len(self._witnesses) > _WITNESSES:
            del self._witnesses[next(iter(self._witnesses))]
        return known is None
