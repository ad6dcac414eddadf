"""Damage valid certificates at random, and offer them for false instances. The exit status is 1 if one is accepted.

Each instance is false by 1e-9, and differs from the certified one in a limit alone. The certificate's first record is
rewritten to name it, since the auditor would otherwise stop there.
"""

import argparse
import copy
import gzip
import re
import sys
from collections import Counter

import numpy as np

from nesalc.ir.nodes import Op
from tests.support.certificates import ROUTES, excess_for, find_proof, objection, records_of, script_of

_ODD_NUMBERS = [0, -0.0, 1, -1, 1e-300, 1e300, 6e4, np.inf, -np.inf, np.nan]
_ODD_VALUES = [None, True, -1, 0, 1, 2, 2**40, 0.5, "", "0", "-1", "split", [], {}, [[]], np.zeros(0, int), np.zeros(1)]


def specimens(seeds):
    """For each route: the records of a valid proof, and a formula just like its own that is satisfiable."""
    kinds = [*((route, Op("relu")) for route in ROUTES), ("boxes", Op("silu"))]
    for seed in seeds:
        for route, op in kinds:
            excess = excess_for(route, seed, op)
            if proof := find_proof(true := excess.beyond("0.02" if route in ROUTES[:3] else "0.1"), route, steps=200):
                assert objection(true, proof) is None
                yield records_of(proof, true), excess.beyond("-1e-9")


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _damaged_value(rng, value):
    if rng.random() < 0.08 or not (isinstance(value, int) or np.size(value) if not isinstance(value, list) else value):
        return _pick(rng, _ODD_VALUES)
    if isinstance(value, int):
        return value + int(rng.integers(-2, 3))
    if isinstance(value, list):
        place = rng.integers(len(value))
        return [*value[:place], *[_damaged_value(rng, value[place])] * _pick(rng, [0, 1, 1, 1, 2]), *value[place + 1 :]]
    if not isinstance(value, np.ndarray):
        return _pick(rng, _ODD_VALUES)
    hit = rng.random(value.shape) < _pick(rng, [1 / value.size, 0.3, 1])
    if value.dtype.kind == "f":
        other = _pick(rng, [_pick(rng, _ODD_NUMBERS), -value, value * rng.lognormal(size=value.shape), value + 1.0])
    else:
        other = _pick(rng, [0, 1, value.astype(int) + 1, rng.permutation(value.ravel()).reshape(value.shape)])
    return _pick(rng, [np.where(hit, np.asarray(other), value)] * 8 + [value[1:], value[::-1], value.T, value[None]])


def _damaged_records(rng, records):
    records, place, other = list(records), *rng.integers(len(records), size=2)
    match rng.integers(10):
        case 0:
            del records[place]
        case 1:
            records.insert(place, records[other])
        case 2:
            records[place], records[other] = records[other], records[place]
        case 3:  # Claim that all is closed, and stop.
            records = [
                *records[:place],
                *({**each, "closed": each["closed"] | 1} for each in records[place:] if "closed" in each),
            ][: place + 1]
        case _:
            record = records[place] = copy.copy(records[place])
            name = _pick(rng, [name for name in record if name != "step"] or ["step"])
            record[name] = _damaged_value(rng, record[name])
    return records


def _damaged_bytes(rng, content):
    place = rng.integers(len(content))
    return (
        content[:place]
        + _pick(rng, [b"", rng.bytes(1), b"1", b"9"])
        + content[place + _pick(rng, [0, 1, 1, 9, 10**9]) :]
    )


def damaged(rng, records, formula):
    with np.errstate(all="ignore"):
        for _ in range(_pick(rng, [1, 1, 2, 5, 20])):
            try:
                records = _damaged_records(rng, records) or records
            except (TypeError, ValueError):  # Earlier damage has left nothing of this kind to damage.
                continue
    content = script_of(records).as_certificate(formula)
    if (level := rng.random()) < 0.2:
        return gzip.compress(_damaged_bytes(rng, gzip.decompress(content)), 1)
    return _damaged_bytes(rng, content) if level < 0.25 else content


def run(trials, seeds):
    """How often each objection was made. None stands for acceptance."""
    rng, known, objections = np.random.default_rng(0), list(specimens(seeds)), Counter()
    for trial in range(trials):
        records, formula = known[trial % len(known)]
        text = objection(formula, damaged(rng, records, formula))
        objections[
            text
            and re.sub(r"^the certificate is (rejected.*?: |(damaged).*)|(cannot be read).*", r"\2\3", text, flags=re.S)
        ] += 1
    return objections


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stress.damage", description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--networks", type=int, default=4, help="for each route")
    args = parser.parse_args()
    objections = run(args.trials, range(args.networks))
    for text, count in objections.most_common():
        print(f"{count:6}  {text or 'ACCEPTED'}")
    print(f"{args.trials} trials, {objections[None]} accepted")
    return int(objections[None] > 0)


if __name__ == "__main__":
    sys.exit(main())
