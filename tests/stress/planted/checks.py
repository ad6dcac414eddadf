"""What is asked of nesalc about a planted case. A check raises `WrongError`, or returns how many branches it saw."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from nesalc import work
from nesalc.audit.check import Auditor
from nesalc.certify.certifier import Certifier, Uncertified
from nesalc.engine.decide import decide
from nesalc.engine.frontier import Search
from nesalc.engine.strategy import SEARCHES, Options
from nesalc.outcome import Budget, Verdict
from nesalc.passes.cegar import InputSet
from nesalc.passes.cegar.abstractor import Abstractor, NoAbstraction
from nesalc.passes.cegar.noise import Reduced
from tests.stress.planted.bounds import WrongError, check_circuits, check_graph
from tests.stress.planted.guidance import guided

PROVED_AWAY = "the counterexample was proved away"
ACCEPTED = "the auditor accepted a certificate"
_CERTIFY_SECONDS = 10  # For each unit of work.


class Rationed(Budget):
    """It ends by work alone, and in the middle of a step too, so a run is the same on every machine."""

    def check(self):
        if work.spent() > self.most_work:
            raise TimeoutError


@dataclass(frozen=True)
class Check:
    run: object  # Of a case and an amount of work.
    wishes: dict = field(default_factory=dict)  # What a case must be like for the check to have anything to do.


def _search(planted, amount, only=None, is_guided=True):
    searches, start = [], Search.__init__

    def noted(search, *arguments, **options):
        searches.append(search)
        start(search, *arguments, **options)

    with guided(planted.point) if is_guided else nullcontext(), patch.object(Search, "__init__", noted):
        outcome = decide(planted.query, Rationed(inf, most_work=amount), Options(attack=False, only=only))
    if outcome.verdict is Verdict.HOLDS:
        raise WrongError(PROVED_AWAY)
    bound = outcome.progress and outcome.progress.bound
    if bound is not None and bound < planted.excess * planted.goal.step.unit * 99 / 100:
        raise WrongError(f"progress gives the bound {bound}, which the counterexample exceeds")
    return sum(search.visited for search in searches)


def _bounds(planted, amount):
    check_graph(planted)
    with work.afresh(), suppress(TimeoutError):
        check_circuits(planted, Rationed(inf, most_work=2 * amount))
    return _search(planted, amount / 2)


def _certify(planted, amount):
    """As `--certify` would, had the engine proved the property. The search for a certificate goes by time."""
    with TemporaryDirectory() as folder:
        try:
            Certifier(Auditor(Path(folder))).certify(planted.query.negation, Budget.of(_CERTIFY_SECONDS * amount))
        except Uncertified as refusal:
            if "a fault in nesalc" not in str(refusal):
                return 0
            raise WrongError(str(refusal)) from None
    raise WrongError(ACCEPTED)


@np.errstate(all="ignore")
def _noise(planted, amount):
    """The bounds of `--cegar`, and noise for every other neuron. The planted point must survive both."""
    query, budget = planted.query, Rationed(inf, most_work=4 * amount)
    try:
        with work.afresh():
            abstractor = Abstractor.of(query, InputSet.RANDOM, budget)
            restorer = abstractor.restorer
            kept = {band: np.isinf(band.width) | (np.arange(len(band.width)) % 2 == 1) for band in restorer.bands}
            abstract = abstractor.query_of(Reduced.of(restorer.formula, query.inputs, kept))
    except (NoAbstraction, TimeoutError):
        return 0
    if decide(abstract, Rationed(inf, most_work=amount / 2), Options(attack=False)).verdict is Verdict.HOLDS:
        raise WrongError(PROVED_AWAY)
    return 1


_WISHES = {"boxes of twins": {"has_twins": True}, "linear programs": {"is_piecewise": True}}

CHECKS = {
    **{name: Check(partial(_search, only=name), _WISHES.get(name, {})) for name in SEARCHES},
    "together": Check(_search),
    "unguided": Check(partial(_search, is_guided=False)),
    "bounds": Check(_bounds),
    "certify": Check(_certify),
    "noise": Check(_noise),
}
