"""What certificates cost: for each proof of the engine, the search for a certificate, its audit and its size."""

import sys
import tempfile
import time
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from nesalc.audit.check import Auditor
from nesalc.certify.certifier import Uncertified, find_certificate
from nesalc.driver.certification import expects_tie
from nesalc.driver.conjuncts import ByConjunct
from nesalc.driver.options import RunOptions
from nesalc.outcome import Budget, Verdict
from tests.benchmarks.page import Table

_PATIENCE = 4  # Both searches together may take so many times the engine's limit.


class Cost(NamedTuple):
    """In CPU seconds, and in bytes."""

    engine: float
    search: float
    audit: float
    size: int


def unbroken_instances(suite, most=None):
    """Those with no known counterexample, or so many of them, evenly spaced."""
    pairs = [(item, at) for item in suite.items for at, row in enumerate(item.expected) if row["verdict"] != "violated"]
    if most is not None and most < len(pairs):
        pairs = [pairs[(2 * place + 1) * len(pairs) // (2 * most)] for place in range(most)]
    for item, chosen in groupby(pairs, key=lambda pair: pair[0]):
        instances = replace(suite, items=(item,)).instances()
        yield from (instances[at] for _, at in chosen)


def cost_of(instance, timeout):
    """None if the engine has no proof. A rejected certificate raises an error."""
    start, formula = time.process_time(), instance.query.negation
    outcome = ByConjunct(RunOptions().make_backend()).solve(instance.query, Budget.of(timeout))
    if outcome.verdict is not Verdict.HOLDS:
        return None
    proved = time.process_time()
    budget = Budget(start + _PATIENCE * timeout)
    content = find_certificate(formula, budget, expects_tie(outcome.backend)).as_certificate(formula)
    found = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        auditor = Auditor(Path(folder))
        auditor.path(formula).write_bytes(content)
        auditor.audit(formula)
    return Cost(proved - start, found - proved, time.process_time() - found, len(content))


def _row(suite, timeout, most):
    costs, tried, uncertified = [], 0, 0
    for tried, instance in enumerate(unbroken_instances(suite, most), 1):
        try:
            cost = cost_of(instance, timeout)
            note = "not proved" if cost is None else "{:.2f} s, {:.2f} s, {:.2f} s, {:,} bytes".format(*cost)
        except Uncertified as failure:
            cost, note, uncertified = None, f"NOT CERTIFIED: {failure}", uncertified + 1
        costs += [cost] if cost else []
        print(f"{tried:4} {Path(instance.file).name} {instance.property}: {note}", file=sys.stderr, flush=True)
    *seconds, size = map(sum, zip(Cost(0, 0, 0, 0), *costs, strict=True))
    counts = str(timeout), str(tried), f"{len(costs)} of {len(costs) + uncertified}"
    return [suite.name, *counts, *(f"{each:.1f}" for each in seconds), f"{size:,}"]


def certificates(suites, args):
    """On one core. Limits too are in CPU seconds, so a busy machine changes little."""
    with threadpool_limits(1), patch("time.monotonic", time.process_time):
        rows = [_row(suite, args.timeout, args.most) for suite in suites]
    return Table(["Suite"], ["Limit", "Tried", "Proofs certified", "Engine", "Search", "Audit", "Bytes"], rows)
