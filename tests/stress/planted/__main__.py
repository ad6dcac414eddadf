"""Plant counterexamples in random networks, and switch the attack off. The exit status is 1 if one is proved away."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from tests.stress.planted.checks import CHECKS
from tests.stress.planted.trial import WORK, in_turn


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.stress.planted", description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the others count up from it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    engine = [name for name in CHECKS if name != "certify"]
    checks = parser.add_mutually_exclusive_group()
    checks.add_argument("--checks", nargs="+", choices=CHECKS, default=engine, help="the cases take them in turn")
    checks.add_argument(
        "--certify", dest="checks", action="store_const", const=["certify"], help="ask for certificates"
    )
    parser.add_argument("--work", type=float, default=WORK, help="for each case, in nominal seconds")
    return parser.parse_args(arguments)


def announced(finding):
    """A fault is shown at once, with the flags that repeat it."""
    if finding.fault:
        tqdm.write(f"--seed {finding.seed} --cases 1 --checks '{finding.check}': {finding.fault}")
    return finding


def print_row(name, *cells):
    print(f"{name:16}" + "".join(f"{cell:>10}" for cell in cells))


def report(findings):
    print_row("check", "cases", "searched", "branches", "faults", "seconds")
    for check in dict.fromkeys(each.check for each in findings):
        _, _, _, branches, seconds, faults = zip(*(each for each in findings if each.check == check), strict=True)
        counts = len(branches), sum(map(bool, branches)), sum(branches), sum(map(bool, faults))
        print_row(check, *counts, f"{sum(seconds):.1f}")
    sizes, faults = [each.neurons for each in findings], sum(bool(each.fault) for each in findings)
    print(f"{len(findings)} cases of {min(sizes)} to {max(sizes)} neurons, {faults} faults")


def main(arguments=None):
    args = parse(arguments)
    seeds, trial = range(args.seed, args.seed + args.cases), partial(in_turn, checks=args.checks, amount=args.work)
    with ProcessPoolExecutor(args.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        findings = list(map(announced, tqdm(pool.map(trial, seeds, chunksize=5), total=len(seeds), disable=None)))
    report(findings)
    return int(any(each.fault for each in findings))


if __name__ == "__main__":
    sys.exit(main())
