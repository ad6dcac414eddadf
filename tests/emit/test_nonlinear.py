"""Operators beyond the piecewise linear ones: each target and solver takes them exactly, or names them."""

from fractions import Fraction

import cvc5
import numpy as np
import onnxruntime
import pytest
import z3

from nesalc import ops
from nesalc.analysis.evaluate import evaluate
from nesalc.backends.registry import make_backend
from nesalc.backends.smt import Smt
from nesalc.diagnostics import InputError
from nesalc.emit import emit
from nesalc.emit.smtlib import Encoding, Formulas
from nesalc.ir import build, logic
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Apply, Input, Op
from nesalc.ir.query import Query
from nesalc.lower.lowering import lower
from nesalc.lower.solver_query import SolverQuery
from nesalc.ops.encodings import ENCODINGS
from nesalc.outcome import Budget, Verdict
from nesalc.vnnlib import read_instances
from tests.emit.readers import write
from tests.support.forests import as_trees
from tests.support.programs import instances_of

PARAMETERS = {"power": [Op("power", (n,)) for n in (3, 6)], "normalize": [Op("normalize", (Fraction(1, 8),), 2)]}
FOREST = [(0, -2.5, True, 1.0, (1, 1.5, False, 2.0, 3.0)), (1, 4.0, False, (0, 0.25, True, 0.5, 8.0), -4.0), 0.125]
PARAMETERS["trees"] = [Op("trees", width=2, reduces=True, trees=as_trees(FOREST))]


def instance(precondition, goal):
    return instances_of(f"property p(x: real, y: real):\n{{ {precondition} }}\n{{ {goal} }}")[0]


def decide(query, backend="z3"):
    return next(Smt(backend).decide(query, lower(SolverQuery.of(query).with_encodings(True)))).verdict


@pytest.mark.parametrize("op", [op for name in ENCODINGS for op in PARAMETERS.get(name, [Op(name)])], ids=str)
def test_an_encoding_allows_the_operators_value_and_no_other(op):
    points = np.array([-3.5, -2.5, -0.5, 0, 0.25, 1.5, 2.5, 4])
    points = points[ops.of(op).traits.domain.admits(np.sign(points))]
    x = Input("x", points.shape)
    node = Apply(op, (x,))
    error = build.subtract(node, build.constant(Exact(evaluate([node], {x: points[:, None]})[node])))
    room = build.constant(Exact(np.full(2 * node.size, 1e-9)))
    near = logic.less(build.concat([error, build.negate(error)]), room, True)
    for goal, is_satisfiable in ((near, False), (logic.negate(near), True)):
        query = Query((x,), logic.equal(x, build.constant(Exact(points))), goal)
        with Formulas() as environment:
            system = lower(SolverQuery.of(query).with_encodings(False), bounded=False)
            encoding = Encoding(system, environment.formula_manager)
            assert Smt()._solver(environment, system, encoding, np.inf).solve() == is_satisfiable


CLAIMS = [
    ("true", "2 * x * y <= x ** 2 + y ** 2", "2 * x * y < x ** 2 + y ** 2", "QF_NRA"),
    ("x > 0", "x + 1 / x >= 2", "x + 1 / x > 2", "QF_NRA"),
    ("y >= 0", "x >= 0 -> 2 * sqrt(x) <= x + 1", "2 * sqrt(x) <= x + 1", "QF_NRA"),
    ("true", "abs(x - round(x)) <= 0.5", "abs(x - round(x)) < 0.5", "QF_LIRA"),
    ("true", "sign(x) * 2 >= sign(x) - 1", "sign(x) != 0", "QF_LRA"),
]


@pytest.mark.parametrize(("precondition", "true", "false", "logic_name"), CLAIMS)
def test_smt_decides_ties(precondition, true, false, logic_name):
    for goal, verdict, answer in ((true, Verdict.HOLDS, "unsat"), (false, Verdict.VIOLATED, "sat")):
        claim = instance(precondition, goal)
        assert [decide(claim.query, backend) for backend in ("z3", "cvc5")] == [verdict] * 2
        (text,) = (content.decode() for content in emit([claim], "smtlib").files.values())
        assert f"(set-logic {logic_name})" in text
        solver = z3.Solver()
        solver.from_string(text)
        assert str(solver.check()) == answer
        parser = cvc5.InputParser(strict := cvc5.Solver())
        parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, text, "query")
        printed = [command.invoke(strict, parser.getSymbolManager()) for command in iter_commands(parser)]
        assert printed[-1].strip() == answer


def iter_commands(parser):
    while not (command := parser.nextCommand()).isNull():
        yield command


@pytest.mark.parametrize("backend", ["z3", "cvc5"])
def test_an_irrational_point_is_not_called_a_counterexample(backend):
    assert decide(instance("x * x == 2", "x < 0").query, backend) is Verdict.UNKNOWN


def test_vnnlib2_keeps_polynomials(tmp_path):
    for top, verdict in ((0.25, Verdict.HOLDS), (0.24, Verdict.VIOLATED)):
        path = write(instance("0 <= x <= 1 and y == 1", f"x * (y - x) / y <= {top}"), "vnnlib2", tmp_path / str(top))
        (row,) = read_instances(path.with_name("instances.csv"))
        assert decide(row.load()[0].query) is verdict


def test_vnnlib_computes_curves_in_its_model():
    claim = instance("1 <= x <= 2 and 1 <= y <= 2", "sin(0.1 * x) * y ** 3 + log(0.3 * x) / y + x ** 2 <= 1")
    files = emit([claim], "vnnlib").files
    (model,) = (content for name, content in files.items() if name.endswith(".onnx"))
    (found,) = onnxruntime.InferenceSession(model).run(None, {"X": np.float32([[1.5, 2]])})
    assert abs(found.item()) == pytest.approx(np.sin(0.15) * 8 + np.log(0.45) / 2 + 2.25)


@pytest.mark.parametrize(
    ("target", "goal", "message"),
    [
        ("smtlib", "x * y + sin(x) < 1", "3:11: .* value of `sin`"),
        ("marabou", "1 + x * y < 1", "3:7: .* value of `mul`"),
        ("marabou", "norm_2([x, y]) + x < 1", "3:3: .* value of `power`"),
        ("vnnlib2", "y + exp(x) < 1", "3:7: .* value of `exp`"),
        ("vnnlib2", "y + floor(x) < 1", "3:7: .* value of `floor`"),
        ("vnnlib", "y + log(x) < 1", "3:7: .* value of `log`, which may be undefined"),
        ("vnnlib", "y + floor(x / 3) < 1", "3:7: .* value of `floor`, which rounding"),
    ],
)
def test_a_target_names_what_it_cannot_express(target, goal, message):
    with pytest.raises(InputError, match=message):
        emit([instance("-9 <= [x, y] <= 9", goal)], target)


def test_a_solver_names_what_it_cannot_express():
    outcome = make_backend("milp").solve(instance("0 <= x <= 1", "x * (1 - x) <= 0.3").query, Budget.of(60))
    assert outcome.verdict is Verdict.UNKNOWN
    assert "`mul` (main.nesal:3:3)" in outcome.reason


@pytest.mark.parametrize("backend", ["z3", "milp"])
@pytest.mark.parametrize(
    ("precondition", "goal"),
    [
        ("0 <= x <= 1", "relu(1e-400 * x) <= 0"),
        ("0 <= x <= 1e-400", "relu(x) * 1e400 < 1"),
        ("1e400 <= x <= 2e400", "relu(1e-400 * x - 1) < 0.5"),
    ],
)
def test_numbers_beyond_doubles_keep_their_signs(backend, precondition, goal):
    assert make_backend(backend).solve(instance(precondition, goal).query, Budget.of(60)).verdict is Verdict.VIOLATED
