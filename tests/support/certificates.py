"""Small formulas with known answers, and finding, reading and offering their certificates."""

import gzip
import io
import tempfile
from fractions import Fraction
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np

from nesalc.analysis.evaluate import evaluate, evaluate_exactly
from nesalc.audit.check import Auditor
from nesalc.audit.records import Reader, Rejected
from nesalc.certify import numeric, prover
from nesalc.certify.race import Runner
from nesalc.certify.script import Script
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input

_SIZES = {
    "rationals": (2, 4, 3, 2),
    "boxes": (3, 12, 12, 2),
    "twins": (3, 12, 12, 2),
    "linear programs": (9, 5, 4, 2),
    "neurons": (12, 12, 10, 2),
    "tightening": (12, 12, 10, 2),
}
ROUTES = tuple(_SIZES)


def constant(values):
    return build.constant(Exact.of(values))


def within(x, lower, upper):
    lower, upper = (constant(np.broadcast_to(np.asarray(side, object), x.size).tolist()) for side in (lower, upper))
    return logic.conjoin([logic.less(lower, x, False), logic.less(x, upper, False)])


def layers_of(rng, *sizes):
    shapes = zip(sizes[1:], sizes, strict=False)
    return [
        (np.float32(rng.normal(size=shape) / shape[1] ** 0.5), np.float32(rng.normal(size=shape[0]) / 4))
        for shape in shapes
    ]


def network(layers, node, op=build.RELU):
    for depth, (weight, bias) in enumerate(layers):
        node = build.add(build.dense(Exact.of(weight), build.apply(op, node) if depth else node), constant(bias))
    return node


def exactly(term, x, point):
    values = {x: Exact.of(point)}
    evaluate_exactly([term], values)
    return values[term]


class Excess:
    """That some element of `value` exceeds a limit on the box from -1 to 1. The limit is relative to a high point."""

    def __init__(self, x, value, seed=0):
        self.x, self.value, rng = x, value, np.random.default_rng(seed)
        points, heights = np.zeros((x.size, 300)), np.full(300, -np.inf)
        for reach in np.geomspace(3, 0.01, 150):
            tried = (points + reach * rng.normal(size=points.shape) * (rng.random(points.shape) < 0.4)).clip(-1, 1)
            found = evaluate([value], {x: tried})[value].max(0)
            points, heights = np.where(found > heights, tried, points), np.maximum(found, heights)
        self.height = Fraction(heights.max())

    def beyond(self, room):
        """Satisfiable if `room` is below zero by more than rounding."""
        limit = constant([self.height + Fraction(room)] * self.value.size)
        return logic.conjoin([within(self.x, -1, 1), logic.atom(build.subtract(limit, self.value), True, every=False)])


def excess_for(route, seed=0, op=build.RELU):
    """A network that suits the route, and that bounds on the whole box do not settle."""
    rng = np.random.default_rng(seed)
    sizes = _SIZES[route]
    x, layers = Input("x", sizes[:1]), layers_of(rng, *sizes)
    value = network(layers, x, op)
    if route == "twins" or (route == "linear programs" and seed % 2):
        copy = [(weight * np.float32(1 + 0.05 * rng.normal(size=weight.shape)), bias) for weight, bias in layers]
        value = build.subtract(network(copy, x, op), value)
    return Excess(x, value, seed)


def _giving_up():
    return
    yield


def find_proof(formula, route=None, steps=600):
    """The proof that this route alone finds in so many steps, or None."""

    def runner(name, attempt, *rest, **named):
        leads_there = (name, route) != ("bounds", "rationals") and name in ("bounds", "the whole box")
        leads_there &= (name, route) not in (("the whole box", "boxes"), ("the whole box", "twins"))
        return Runner(name, attempt if route in (None, name) or leads_there else _giving_up(), *rest, **named)

    found = []

    def attempt():
        found.append((yield from prover.Prover().prove(formula)))

    with patch.object(numeric, "Runner", runner), patch.object(prover, "Runner", runner), np.errstate(all="ignore"):
        list(islice(attempt(), steps))
    return found[0] if found else None


def records_of(proof, formula):
    """Without the first, which names the formula."""
    stream = io.BytesIO(content := gzip.decompress(proof.as_certificate(formula)))
    reader, records = Reader(stream), []
    while stream.tell() < len(content):
        records.append(next(reader))
    return records[1:]


def script_of(records):
    script = Script()
    for record in records:
        script.append(record)
    return script


def objection(formula, certificate):
    """Why the auditor rejects these bytes, or this proof, for the formula. None if it accepts them."""
    with tempfile.TemporaryDirectory() as folder:
        auditor = Auditor(Path(folder))
        content = certificate if isinstance(certificate, bytes) else certificate.as_certificate(formula)
        auditor.path(formula).write_bytes(content)
        try:
            auditor.audit(formula)
        except Rejected as rejection:
            return str(rejection)
    return None
