"""Compare nesalc with an exact oracle on random queries. The exit status is 1 if they ever disagree."""

import argparse
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from tests.stress.checks import CHECKS
from tests.stress.trial import run_trial

_ENGINES = ["auto", "native", "bounds"]


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.stress", description=__doc__)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first query; the others count up from it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--checks",
        nargs="+",
        choices=[*CHECKS, "all"],
        help="run these on every query (default: one of auto, native and bounds, and one other, in turn)",
    )
    parser.add_argument("--timeout", type=float, default=0.3, help="seconds for each check")
    parser.add_argument("--keep", type=Path, default=Path("build/stress"), help="where disagreements are saved")
    parser.add_argument("--reasons", action="store_true", help="also count the reasons for unknown verdicts")
    return parser.parse_args(arguments)


def trial(args, seed):
    others = [check for check in CHECKS if check not in _ENGINES]
    lap, turn = divmod(seed, len(others))
    checks = args.checks or [_ENGINES[lap % len(_ENGINES)], others[turn]]
    return run_trial(seed, CHECKS if "all" in checks else checks, args.timeout, args.keep)


def announced(finding):
    """A disagreement is shown at once, with the flags that repeat it."""
    if finding.disagreement:
        summary = finding.disagreement.splitlines()[-1]
        tqdm.write(f"--seed {finding.seed} --queries 1 --checks {finding.check}: {summary}")
    return finding


def print_row(name, *cells):
    print(f"{name:14}" + "".join(f"{cell:>10}" for cell in cells))


def counts(findings):
    fields = ("unknown", "unjudged", "disagreement")
    return len(findings), *(sum(bool(getattr(each, field)) for each in findings) for field in fields)


def print_reasons(findings):
    seeds = {each.unknown: each.seed for each in reversed(findings)}
    for reason, count in Counter(each.unknown for each in findings if each.unknown).most_common():
        print(f"{count:34}  {reason} (as with seed {seeds[reason]})")


def report(args, findings):
    print_row("check", "runs", "unknown", "unjudged", "disagree", "seconds")
    for check in sorted({each.check for each in findings}):
        own = [each for each in findings if each.check == check]
        print_row(check, *counts(own), f"{sum(each.seconds for each in own):.1f}")
        if args.reasons:
            print_reasons(own)
    runs, unknown, unjudged, wrong = counts(findings)
    print(f"{args.queries} queries, {runs} checks, {unknown} unknown, {unjudged} unjudged, {wrong} disagreements")


def main(arguments=None):
    args = parse(arguments)
    seeds = range(args.seed, args.seed + args.queries)
    with ProcessPoolExecutor(args.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        trials = tqdm(pool.map(partial(trial, args), seeds, chunksize=5), total=len(seeds), disable=None)
        findings = [announced(finding) for own in trials for finding in own]
    report(args, findings)
    return int(any(each.disagreement for each in findings))


if __name__ == "__main__":
    sys.exit(main())
