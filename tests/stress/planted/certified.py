"""Seed each error, and ask for certificates of planted cases. The exit status is 1 if the auditor accepts one.

The search for a certificate shares code with the engine, so it has the error too. The first case for each error is
one in which the error gives a wrong answer, if one is found.
"""

import argparse
import sys
import time
from unittest.mock import patch

from tests.stress.planted.checks import ACCEPTED, CHECKS
from tests.stress.planted.errors import ERRORS, MENDED
from tests.stress.planted.seeding import first_notice, seeded
from tests.stress.planted.trial import WORK, run_trial


def certified_seeds(error, seeds, amount=WORK):
    """Those whose false property gets a certificate. Its search goes by processor time here."""
    wishes = CHECKS[error.check].wishes | error.wishes | {"amount": amount}
    with seeded(error), patch("time.monotonic", time.process_time):
        return [seed for seed in seeds if run_trial(seed, "certify", **wishes).fault == ACCEPTED]


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.stress.planted.certified", description=__doc__)
    parser.add_argument("files", nargs="*", help="only those whose path in nesalc/ starts so, such as bounds/")
    parser.add_argument("--cases", type=int, default=3, help="to certify for each error")
    parser.add_argument("--tries", type=int, default=300, help="the most cases to try for a wrong answer")
    args = parser.parse_args(arguments)
    errors = [error for error in ERRORS + MENDED if error.file.startswith(tuple(args.files or [""]))]
    noticed = failed = 0
    for error in errors:
        try:
            finding = first_notice(error, range(args.tries))
            first = finding.seed if finding else 0
            accepted = certified_seeds(error, range(first, first + args.cases))
            outcome = f"wrong in case {first}" if finding else "no wrong answer"
            outcome += f", CERTIFIED: {accepted}" if accepted else ", not certified"
        except LookupError as stale:
            finding, accepted, outcome = None, True, f"NOT SEEDED: {stale}"
        noticed, failed = noticed + bool(finding), failed + bool(accepted)
        print(f"{error.file:26}{error.what:52}{outcome}", flush=True)
    print(f"{len(errors)} errors, {noticed} gave a wrong answer, {failed} were certified or not seeded")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
