"""Compare nesalc with an exact oracle on random queries. The exit status is 1 if they ever disagree."""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from tests.stress.checks import CHECKS
from tests.stress.trial import run_trial


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.stress", description=__doc__)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first query; the others count up from it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--checks", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--each", type=int, help="run only so many of the checks on each query, taking them in turn")
    parser.add_argument("--keep", type=Path, default=Path("build/stress"), help="where disagreements are saved")
    parser.add_argument("--reasons", action="store_true", help="also count the reasons for unknown verdicts")
    return parser.parse_args(arguments)


def trial(args, seed):
    each = min(args.each or len(args.checks), len(args.checks))
    return run_trial(seed, [args.checks[(seed * each + i) % len(args.checks)] for i in range(each)], args.keep)


def report(args, findings):
    print(f"{'check':14}{'runs':>8}{'unknown':>9}{'disagree':>10}")
    for check in sorted({each.check for each in findings}):
        own = [each for each in findings if each.check == check]
        unknown = Counter(each.unknown for each in own if each.unknown)
        print(f"{check:14}{len(own):8}{unknown.total():9}{sum(bool(each.disagreement) for each in own):10}")
        for reason, count in unknown.most_common() if args.reasons else []:
            example = next(each.seed for each in own if each.unknown == reason)
            print(f"{count:31}  {reason} (as with seed {example})")
    disagreements = [each for each in findings if each.disagreement]
    for each in disagreements:
        print(f"{args.keep / str(each.seed)}: {each.check}: {each.disagreement.splitlines()[-1]}")
    unknowns = sum(bool(each.unknown) for each in findings)
    print(f"{args.queries} queries, {len(findings)} checks, {unknowns} unknown, {len(disagreements)} disagreements")


def main(arguments=None):
    args = parse(arguments)
    seeds = range(args.seed, args.seed + args.queries)
    # A fresh worker now and then, since z3 and the cache of networks keep what they have seen.
    with multiprocessing.Pool(args.jobs, threadpool_limits, (1,), maxtasksperchild=100) as pool:
        trials = tqdm(pool.imap(partial(trial, args), seeds, chunksize=5), total=len(seeds), disable=None)
        findings = [finding for own in trials for finding in own]
    report(args, findings)
    return int(any(each.disagreement for each in findings))


if __name__ == "__main__":
    sys.exit(main())
