"""The errors that `seeding` puts into nesalc, one at a time. Each changes one place in the body of a function."""

from typing import NamedTuple

PACKAGES = ("analysis", "bounds", "engine", "floats", "lp", "ops")

_GUARDS = "the front end writes guards with it, before there is a query; its own tests have an oracle"
_FLOATS = "only `--arithmetic float` uses it, and `tests.stress.rounding` compares that with ONNX Runtime"
_SOLVERS = "only outside solvers use it, and their tests have an oracle"
_ROUGH = "it only suggests tilts and multipliers, which `bounds/dual.py` judges"
EXEMPT = {
    "analysis/definedness.py": _GUARDS,
    "analysis/signs.py": _GUARDS,
    "analysis/undefined.py": _GUARDS,
    "analysis/overflow.py": _FLOATS,
    "bounds/gauges.py": _FLOATS,
    "floats/formats.py": _FLOATS,
    "bounds/quantisers.py": "tests/networks/test_quantised.py compares its proofs with ONNX Runtime",
    "bounds/slopes.py": "it serves margins of zero; tests/engine/test_jacobian.py has an oracle",
    "engine/rounding_attack.py": "it only looks for counterexamples",
    "engine/sieve.py": "it takes many boxes; tests/engine/test_sieve.py plants its own counterexamples",
    "lp/rational.py": "it is exact, and only rarely reached here; `python -m tests.stress` has an oracle for it",
    "ops/encodings.py": _SOLVERS,
    "ops/envelopes.py": _SOLVERS,
    "ops/sensitivity.py": "only the target `vnnlib` uses it, and its tests have an oracle",
    "bounds/compiled_dual.py": _ROUGH,
    "bounds/layout.py": _ROUGH,
    "bounds/tile.py": _ROUGH,
    "engine/branching.py": "it only chooses among splits",
    "bounds/reduced.py": "it is plain data",
    "bounds/gradient.py": "it only looks for counterexamples",
    "engine/attack.py": "it only looks for counterexamples",
    "engine/steps.py": "it is plain data",
    "lp/milp.py": "only `--backend milp` uses it, and that trusts its solver",
    "ops/definition.py": "it is abstract",
}


class Error(NamedTuple):
    file: str
    what: str
    right: str
    wrong: str
    check: str
    wishes: dict  # They only make the cases that reach the error less rare.


def error(file, what, right, wrong, check="bounds", **wishes):
    return Error(file, what, right, wrong, check, wishes)


def with_only(*names):
    return {"names": ("relu", *names), "is_piecewise": False, "choices": 0}


_LP = "linear programs"
_BALL = {"inputs": 12, "assumptions": ["ball"], "is_piecewise": False, "is_extreme": False}
_FEW = {"inputs": 2, "neurons": 50}

# fmt: off
ERRORS = [
    error("analysis/evaluate.py", "a non-strict comparison is read as strict",
          "values < 0 if atom.strict else values <= 0", "values < 0"),
    error("analysis/interval.py", "a layer's interval has no room for rounding",
          "DOUBLE.of_sum(2 * longest) * size", "0 * size", radius=1e-5),
    error("analysis/interval.py", "a sum too small for a float is lost",
          "[:, None]) + DOUBLE.tiny", "[:, None])", is_extreme=True),
    error("analysis/normal_form.py", "the last row of a disjunction is dropped",
          "[(row,) for row in rows]", "[(row,) for row in rows[1:] or rows]", "boxes"),
    error("analysis/region.py", "a limit implied by a row is 0.01% too near",
          "limits = room / slopes", "limits = room / slopes - 1e-4 * np.sign(slopes) * box.width", "boxes"),
    error("analysis/selects.py", "an `if` mixes in 0.01% of its other branch",
          "Exact.of([1] * signs.size)", "Exact.of([0.9999] * signs.size)", choices=1),
    error("analysis/simplify.py", "a maximum loses its first candidate",
          "+ np.arange(node.op.width)).ravel()", "+ np.arange(node.op.width).clip(min=1)).ravel()", "boxes"),
    error("bounds/backward.py", "the gap between planes counts 0.1% too little",
          "slack += weigh(", "slack += 0.999 * weigh(", **_FEW),
    error("bounds/circuit.py", "sums are taken to be exact",
          "self.arrays.precision.of_sum(length + additions)", "0.0"),
    error("bounds/circuit.py", "biases are rounded to singles",
          "offset.floats[:, None],", "offset.floats[:, None].astype(np.float32).astype(float),", "boxes"),
    error("bounds/condense.py", "a stable neuron's slope is off by a millionth",
          "(below.slope + above.slope) / 2", "(below.slope + above.slope) / 2.000002"),
    error("bounds/cuts.py", "a cut is 0.1% too low",
          "offset[neurons, 0], present[neurons] = offsets[wanted], 1",
          "offset[neurons, 0], present[neurons] = offsets[wanted] - 1e-3 * abs(offsets[wanted]), 1", is_piecewise=True),
    error("bounds/dual.py", "a constraint's edge is off by a millionth",
          '"nb,nb->b", push, self._edges[index])', '"nb,nb->b", push, self._edges[index] * (1 - 1e-6))'),
    error("bounds/forward.py", "a form's remainder lacks 1% of its planes' gap",
          "results) + offset_spread", "results) + 0.99 * offset_spread - 1e-3 * abs(ends[1][:results])", **_FEW),
    error("bounds/inputs.py", "the box is 0.01% too small",
          "box.middle, box.width / 2", "box.middle, box.width / 2.0002"),
    error("bounds/inputs.py", "a ball is 1% too small",
          "(excess - 1) / (2 * t)", "(excess - 0.98) / (2 * t)", "neurons", **_BALL),
    error("bounds/maps.py", "a convolution's magnitude is 0.1% too small",
          "Convolution(abs(self.weight),", "Convolution(0.999 * abs(self.weight),", **_FEW),
    error("bounds/maxima.py", "bounds through maxima are 0.01% too narrow",
          "= found[operand]", "= Bounds(found[operand].lower, found[operand].upper - 1e-4 * found[operand].width)"),
    error("bounds/prune.py", "a neuron that is barely on counts as off",
          "bounds.upper[:, 0] <= 0", "bounds.upper[:, 0] <= 0.01 * bounds.middle.max()", names=("relu",), choices=0),
    error("bounds/query.py", "a node's upper bound is 0.01% too low",
          "(low, -high)", "(low, -high + 1e-4 * (low + high))"),
    error("bounds/root.py", "a tightened bound goes 0.1% too far",
          "np.minimum(upper[neurons], -least[count:])",
          "np.minimum(upper[neurons], -least[count:] + 1e-3 * (least[:count] + least[count:]))", **_FEW),
    error("bounds/shortcuts.py", "a state's linear form is 1% too narrow",
          "least[half:]) / 2 + 2 * rounding", "least[half:]) / 2.02 + 2 * rounding",
          has_twins=False, is_repeated=True, **_FEW),
    error("bounds/routes.py", "a back-substituted bound ignores its own rounding",
          "sign * bias - error for", "sign * bias + error for"),
    error("bounds/sweep.py", "a box too small for a float is lost",
          "(stage.noise + self.underflow)", "stage.noise", is_extreme=True),
    error("bounds/twins.py", "a difference takes the first twin's weights",
          "_apply(second, second.weight, inner[0])", "_apply(second, first.weight, inner[0])", has_twins=True),
    error("bounds/windows.py", "a patch lacks its last row of pixels",
          "rows[0] : rows[-1] + 1,", "rows[0] : max(rows[-1], rows[0] + 1),", "neurons"),
    error("engine/balls.py", "a ball is not grown for its rounded centre",
          "SINGLE.raised(1 + 2 * moved)", "(1 - 1e-6)", "neurons", **_BALL),
    error("engine/boxes.py", "halves leave a gap of 1%",
          "children.share /= 2",
          "children.share /= 2; children.lower[variables, first + 1] += (upper - lower)[splittable] / 100", "boxes"),
    error("engine/cases.py", "the last of several regions is skipped",
          "for branch in branches:", "for branch in branches[:-1]:", "boxes", choices=1),
    error("engine/decide.py", "a region that is too close to call counts as proved",
          "left_open.append((region, step.failure))", "pass", "together", assumptions=["open"]),
    error("engine/frontier.py", "a branch that is given up counts as proved",
          "not (self._stack or self.stuck)", "not self._stack", _LP),
    error("engine/implied.py", "a norm's box is 10% too small",
          "(-offset / matrix.values)", "(-offset * offset.of(0.9) / matrix.values)",
          inputs=2, assumptions=["diamond"]),
    error("engine/neurons.py", "a bound in singles is believed",
          "bound[hopeful] = self._sound_bounds(branches.take(hopeful))", "pass", "neurons"),
    error("engine/problem.py", "the box is 0.01% too short",
          "return Bounds(lower[:, None], upper[:, None])",
          "return Bounds(lower[:, None], (upper - 1e-4 * (upper - lower))[:, None])", "boxes"),
    error("engine/simplex.py", "one side of a split is dropped",
          "else children[::-1]", "else children[1:]", _LP),
    error("engine/strategy.py", "a case is closed within a tolerance of 1e-9",
          "np.sort(-margins) < 0", "np.sort(-margins) < 1e-9", "neurons"),
    error("engine/substitution.py", "an equation is solved with a pivot off by 2^-30",
          "solved[-1:] * Exact(", "solved[-1:] * Exact.of(1 + 2**-30) * Exact(", "boxes", assumptions=["equation"]),
    error("engine/tightening.py", "a neuron's bound in singles is believed",
          "return self._sound_least(spread, index, neurons, setting)", "return self._get(_)", "tightening",
          radius=1e-5, is_piecewise=True, amount=0.1, **_FEW),
    error("engine/turns.py", "a search that gives up has proved it",
          "self._runners.remove(runner)", "from nesalc.engine.steps import Proved; return Proved(search.name)", _LP),
    error("floats/arrays.py", "a box is rounded to the nearest singles",
          "in_singles(bounds) if self.single else bounds", "bounds"),
    error("floats/rounding.py", "a sum's error is taken as 0.01% of its bound",
          "(terms + 16) * self.unit", "(terms + 16) * self.unit / 1e4"),
    error("lp/program.py", "HiGHS is believed within its tolerance",
          "> 0) and self._certified(optimum.prices) > 0", "> -1e-9)", _LP),
    error("lp/relaxation.py", "a chord is 1% too low",
          "self._chords[chords], chord.offset)", "self._chords[chords], 0.99 * chord.offset)", _LP),
    error("ops/__init__.py", "a network's result is scaled by 1 + 2^-30",
          "return term.operand if", "return build.scale(term.operand, Tensor.constant(1 + 2**-30).value) if", "boxes"),
    error("ops/curve.py", "a curve's plane is off by 1e-9",
          "side * (least - self.arrays.precision.pad(size))", "side * (least + 1e-9)"),
    error("ops/gates.py", "softplus is off by a millionth",
          "xp.log1p(xp.exp(-abs(z))))", "xp.log1p(xp.exp(-abs(z))) * (1 + 1e-6))", **with_only("softplus")),
    error("ops/noise.py", "an error is half as large",
          "self.relative * size +", "self.relative * size / 2 +", **with_only("rounding")),
    error("ops/piecewise.py", "a ReLU's chord is 0.01% too low",
          "raised(slope * below)", "raised(slope * below * 0.9999)"),
    error("ops/powers.py", "an even power's least value is missed",
          "turns=() if is_odd else (0,)", "turns=()", **with_only("power")),
    error("ops/product.py", "McCormick's planes are 0.1% too near",
          "(1 - t * t)", "(0.999 - t * t)", **with_only("mul")),
    error("ops/residue.py", "a residue's least value is 0.1% too high",
          "where(lower > -_HALF, lower, -_HALF)", "where(lower > -_HALF, lower, -0.999 * _HALF)",
          **with_only("residue")),
    error("ops/shares.py", "a normalisation's parameter is 0.1% too large",
          "Tensor.constant(self.op.parameters[0])", "Tensor.constant(self.op.parameters[0] * Fraction(1001, 1000))",
          **with_only("normalize")),
    error("ops/softsign.py", "its slope is 0.1% too small",
          "(1 + abs(z)) ** -2", "0.999 * (1 + abs(z)) ** -2", has_twins=True, **with_only("softsign")),
    error("ops/squashes.py", "the sigmoid's slope is 0.1% too small",
          "decay / (1 + decay) ** 2", "0.999 * decay / (1 + decay) ** 2", has_twins=True, **with_only("sigmoid")),
    error("ops/steps.py", "a staircase is taken for flat over one step",
          "zip((least, most), self.image(), strict=True)", "zip((least, most), [self.image().lower] * 2, strict=True)",
          **with_only("floor")),
    error("ops/trees.py", "the last tree's greatest leaf counts 0.1% too little",
          "totals[1] + errors[1])", "totals[1] - 1e-3 * abs(ends[1, -1]))", **with_only("trees")),
    error("ops/waves.py", "a wave's troughs are missed",
          "for peak in (crest, crest + math.pi):", "for peak in (crest,):", **with_only("sin", "cos")),
]
# fmt: on

# The faults by which 0.1.0 proved false properties, as they would read today. `ERRORS` has its underflows and its
# trust in HiGHS.
# fmt: off
MENDED = [
    error("bounds/condense.py", "a stable curve is taken for a ReLU",
          "(below.slope + above.slope) / 2, (below.offset + above.offset) / 2",
          "0 * below.slope + (lower >= 0), 0 * below.offset", **with_only("sigmoid", "max")),
    error("analysis/interval.py", "a weight's sign is read from its float",
          "node.weight.signed_floats", "node.weight.floats", is_extreme=True),
    error("bounds/circuit.py", "a weight too small for a float is zero",
          "from_dense(node.weight.signed_floats)", "from_dense(node.weight.floats)", is_extreme=True),
    error("engine/implied.py", "a norm's signs are read from floats",
          "(matrix.values.signs() > 0).all()", "(matrix.values.floats >= 0).all()",
          is_extreme=True, assumptions=["diamond"]),
    error("engine/problem.py", "a variable that is read faintly is idle",
          "term.terms[place][0].columns if",
          "term.terms[place][0].columns[term.terms[place][0].values.floats != 0] if",
          "together", is_extreme=True, assumptions=["open"]),
    error("bounds/circuit.py", "a difference ignores its twin",
          "self.operator is None or self.twin is None:", "self.operator is None or self.twin != -1:",
          "boxes of twins", has_twins=True),
    error("floats/rounding.py", "a NaN closes a branch",
          "values[~usable] = -np.inf", "values[values != values] = np.inf", "together", is_extreme=True),
]
# fmt: on
