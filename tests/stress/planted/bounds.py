"""Each bound on the way to a verdict, against the values at some points."""

from itertools import islice

import numpy as np

from nesalc.analysis.interval import intervals
from nesalc.analysis.region import enclosing_box
from nesalc.analysis.selects import without_selects
from nesalc.analysis.simplify import violation
from nesalc.bounds.cuts import STAGE
from nesalc.bounds.dual import Dual, Pace, Setting
from nesalc.bounds.query import survey
from nesalc.bounds.root import Root
from nesalc.bounds.sweep import Sweep
from nesalc.engine.cases import regions_of
from nesalc.engine.implied import with_norm_boxes
from nesalc.engine.problem import Problem
from nesalc.floats.arrays import Arrays
from nesalc.floats.rounding import Bounds
from nesalc.ir import graph
from nesalc.ir.exact import Exact
from nesalc.outcome import Budget
from nesalc.replay.confirm import confirm, truth_at
from tests.stress.planted.points import ROUNDED, Values, exactly, in_variables, stage_values

_POINTS = 8
_MOST_TILTED = 70  # Neurons. Tilted planes are dear.
_MOST_REGIONS = 8
_NEARBY = np.array([0, 1e-9, 1e-3, 1])  # The sizes of the boxes around some points, as shares of the whole.
_ORACLE_SHARE = 2.0**-8  # Of a planted case's doubts.


class WrongError(AssertionError):
    pass


def _require_inside(what, values, lower, upper):
    if (is_outside := values.are_outside(lower, upper)).any():
        place = tuple(np.argwhere(is_outside)[0])
        value, low, high = (np.broadcast_to(each, is_outside.shape)[place] for each in (values.middle, lower, upper))
        raise WrongError(f"{what}: {value} is not between {low} and {high}")


def _require_equal(what, first, second):
    _require_inside(what, first, second.middle - second.doubt, second.middle + second.doubt)


def check_graph(planted):
    """What works on the IR itself, against the oracle's values at the counterexample."""
    query, point = planted.query, {name: Exact.of(values) for name, values in planted.point.items()}
    forms = {
        "as written": query.negation,
        "simplified": violation(query),
        "with implied boxes": with_norm_boxes(violation(query)),
        "without `if`s": graph.rewrite([violation(query)], without_selects)[0],
    }
    for formula, what in {formula: what for what, formula in reversed(forms.items())}.items():
        if truth_at(formula, query.inputs, point) is False:
            raise WrongError(f"the violation {what} is false at the counterexample")
    if confirm(planted.with_slack(2 * planted.excess).query, point):
        raise WrongError("replay confirms a point that meets the goal")
    at_point = {each: (point[each.name].rounded_down(), point[each.name].rounded_up()) for each in query.inputs}
    box = enclosing_box(violation(query), query.inputs)
    found = {
        "intervals": intervals([query.negation], at_point),
        "node bounds": survey(
            query.negation, query.inputs, box, Budget(np.inf), planted.neurons <= _MOST_TILTED
        ).bounds,
    }
    for step, value in planted.values.items():
        unit = np.longdouble(str(step.unit.numerator)) / np.longdouble(str(step.unit.denominator))
        doubt = _ORACLE_SHARE * (planted.doubts[step] + 2.0**-50 * abs(value)) + np.longdouble(1e-300)
        for what, bounds in found.items():
            if (node := planted.lowering.nodes[step]) in bounds:
                _require_inside(what, Values(value * unit, doubt * unit), *bounds[node])


def check_circuits(planted, budget):
    """Those of the first region that has any. Each is checked against its own values at the points."""
    query = planted.query
    problems = (
        Problem.of(query, region) for region in islice(regions_of(violation(query), query.inputs), _MOST_REGIONS)
    )
    problem = next((each for each in problems if each is not None and each.is_bounded), None)
    if problem is not None:
        _Audit(problem, planted, budget).run()


class _Audit:
    def __init__(self, problem, planted, budget):
        self._problem, self._budget, self._random = problem, budget, np.random.default_rng(0)
        box, worst = problem.box, in_variables(problem, planted.point)
        shares = self._random.uniform(-1, 2, (len(box.lower), _POINTS)).clip(0, 1)
        points = box.lower / 2 + box.upper / 2 + (2 * shares - 1) * (box.upper / 2 - box.lower / 2)
        points[:, :1] = points[:, :1] if worst is None else worst.middle
        self._points = points.clip(*box) if problem.ball is None else _within(problem.ball, points.clip(*box), box)

    def run(self):
        problem, budget = self._problem, self._budget
        values = self._values(problem.circuit)
        self._sweeps(problem.circuit, values, "")
        if (twins := problem.differential) is not None:
            self._same_rows("the rows of twins", twins)
            self._sweeps(twins, self._values(twins), " of twins")
        root = Root.of(problem.circuit, problem.box, "cpu", budget, problem.known)
        self._root("a root", root)
        self._cuts(root, values)
        self._dual(root, values[0])
        root = root.condensed(budget)
        self._same_rows("condensed rows", root.circuit)
        self._root("a condensed root", root)
        self._root("a tightened root", root.tightened(Pace(3), budget))

    def _values(self, circuit, *unit):
        return stage_values(circuit, exactly(self._points), *unit)

    def _same_rows(self, what, circuit):
        _require_equal(what, *(self._values(each, ROUNDED)[0][-1] for each in (circuit, self._problem.circuit)))

    def _sweeps(self, circuit, values, suffix):
        """In each precision, half of the points get a box around them."""
        whole = self._problem.box
        for single, columns in ((True, np.s_[:, ::2]), (False, np.s_[:, 1::2])):
            points, what = self._points[columns], f"a sweep{suffix} in {'singles' if single else 'doubles'}"
            reach = _NEARBY * whole.width * self._random.integers(2, size=(2, *points.shape))
            box = Bounds(np.fmax(points - reach[0], whole.lower), np.fmin(points + reach[1], whole.upper))
            sweep = Sweep(circuit.to(Arrays(single=single)), box, self._budget)
            arguments, results = ([each.take(columns) for each in part] for part in values)
            for index, argument in enumerate(arguments):
                _require_inside(f"{what}, stage {index}", argument, *sweep.bounds[index])
                if (enclosure := sweep.enclosures.get(index)) is not None:
                    below, above = (
                        _height(plane, argument, len(results[index].middle)) for plane in enclosure.planes()
                    )
                    slack = sweep.underflow + sweep.errors[index].max(axis=0)
                    lower, upper = below.middle - below.doubt - slack, above.middle + above.doubt + slack
                    _require_inside(f"{what}, planes of stage {index}", results[index], lower, upper)
            chosen = np.arange(min(len(arguments[-1].middle), 16))
            linear = sweep.rows(chosen[:, None].repeat(sweep.batch, axis=1))
            terms = linear.slopes * points.astype(np.longdouble)[:, None]
            plane = terms.sum(axis=0) + linear.offset - sweep.circuit.rounding[0] * abs(terms).sum(axis=0)
            _require_inside(f"{what}, rows", arguments[-1].take(chosen), np.fmax(plane, linear.least), np.inf)

    def _root(self, what, root):
        arguments, _ = self._values(root.circuit, ROUNDED)
        for index, argument in enumerate(arguments):
            _require_inside(f"{what}, stage {index}", argument, *root.bounds[index])
        _require_inside(f"{what}, rows", arguments[-1], root.row_bounds(self._budget), np.inf)

    def _cuts(self, root, values):
        if (layer := root.first_layer) is not None:
            prices, size = -self._random.random(layer.size), len(self._points)
            cuts, _ = layer.cuts_for(prices, prices / 2, self._random.normal(size=size))
            heights = cuts.slopes.push(self._points.astype(np.longdouble)) + cuts.offset
            _require_inside("cuts", values[1][STAGE], -np.inf, np.where(cuts.present, heights, np.inf))

    def _dual(self, root, arguments):
        """With narrow bounds around the first point, constraints that it barely meets, and any setting."""
        random, arguments = self._random, [each.take(np.s_[:, :1]) for each in arguments]
        bounds, share = [], random.choice([0, 1e-3])
        for (middle, doubt), whole in zip(arguments, root.bounds, strict=True):
            room = doubt + 2.0**-52 * abs(middle) + share * whole.width * random.integers(2, size=(2, *middle.shape))
            bounds.append(Bounds(np.fmax(middle - room[0], whole.lower), np.fmin(middle + room[1], whole.upper)))
        sides = {index: random.choice([-1, 0, 0, 1], bounds[index].lower.shape) for index in root.unstable}
        rows, weights = arguments[-1], random.normal(size=bounds[-1].lower.shape)
        dual = Dual(root.circuit, bounds, sides, {len(bounds) - 1: weights})
        setting = Setting(
            *({i: random.random(each.shape) for i, each in part.items()} for part in dual.first_setting())
        )
        value = Values(weights.T @ rows.middle, abs(weights.T) @ rows.doubt)
        _require_inside("a dual bound", value, dual.certify(setting, root.sweep), np.inf)


def _within(ball, points, box):
    """Moved towards the centre where need be. NaN stands for those that this takes out of the box."""
    lengths = np.sqrt((ball.weights * (points - ball.centre) ** 2).sum(axis=0)) * (1 + 1e-9)
    moved = np.where(ball.weights * (lengths > 1), ball.centre + (points - ball.centre) / lengths, points)
    return np.where(((box.lower <= moved) & (moved <= box.upper)).all(axis=0), moved, np.nan)


def _height(plane, argument, results):
    parts = plane.slope * argument.middle, abs(plane.slope) * argument.doubt
    middle, doubt = (part.reshape(-1, results, part.shape[1]).sum(axis=0) for part in parts)
    return Values(middle + plane.offset, doubt)
