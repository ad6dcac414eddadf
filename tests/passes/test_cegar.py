"""The loop around a backend, on programs."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

from nesalc.analysis.simplify import violation
from nesalc.backends.registry import make_backend
from nesalc.emit import TARGETS
from nesalc.ir import graph
from nesalc.ir.nodes import Select
from nesalc.outcome import Abstraction, Budget, Outcome, Verdict
from nesalc.passes.cegar import Cegar, InputSet, abstract_query
from nesalc.passes.cegar.abstractor import count_relus
from nesalc.replay.confirm import confirm
from tests.support.commands import ROOT, nesalc
from tests.support.models import write_dense
from tests.support.programs import compiled

WIDE = ROOT / "examples" / "wide.nesal"


@dataclass
class Recording:
    queries: list = field(default_factory=list)
    gives_up_first: bool = False

    def solve(self, query, budget):
        self.queries.append(query)
        if self.gives_up_first and len(self.queries) == 1:
            return Outcome(Verdict.UNKNOWN, "recording", reason="it gave up")
        return make_backend("auto").solve(query, budget)


def write_copies(path, hidden, bias, outputs, seed=0):
    """One hidden layer, with 20 near copies of each neuron."""
    first = np.array(hidden, float).repeat(20, axis=0)
    first *= 1 + 1e-4 * np.random.default_rng(seed).normal(size=first.shape)
    last = np.array(outputs, float).repeat(20, axis=1) / 20
    write_dense(path, [(first, np.repeat(bias, 20).astype(float)), (last, np.zeros(len(last)))])


@pytest.fixture
def query_of(tmp_path, monkeypatch):
    """f and g are both close to |x0| + relu(x1 - 0.5). Only merging is on, since bounds alone would often do."""
    monkeypatch.setattr("nesalc.passes.cegar.restoring.Restorer.coarsest", lambda _: None)
    for seed, name in enumerate("fg"):
        write_copies(tmp_path / f"{name}.onnx", [[1, 0], [-1, 0], [0, 1]], [0, 0, -0.5], [[1, 1, 1]], seed)

    def query_of(postcondition, precondition="-1 <= x <= 1"):
        text = 'network f = "f.onnx" network g = "g.onnx" property p(x): {%s} y <- f(x) z <- g(x) {%s}'
        return compiled(text % (precondition, postcondition), tmp_path).instances[0].query

    return query_of


def solve(query, backend=None, **options):
    return Cegar(backend or Recording(), **options).solve(query, Budget.of(60))


@pytest.mark.parametrize("input_set", InputSet)
@pytest.mark.parametrize(
    "postcondition",
    ["y <= 1.7", "norm_inf(y - z) <= 0.2", "y >= 1.2 -> z >= 0.9", "y <= 0.5 or abs(x[0]) > 0.1 or x[1] > 0.5"],
)
def test_a_redundant_network_is_proved_on_a_quarter_of_its_relus(query_of, postcondition, input_set):
    outcome = solve(query_of(postcondition), input_set=input_set)
    assert outcome.verdict is Verdict.HOLDS
    assert outcome.abstraction.abstract <= outcome.abstraction.neurons / 4


@pytest.mark.parametrize("input_set", InputSet)
def test_a_violation_at_negative_inputs_is_not_merged_away(query_of, input_set):
    query = query_of("y <= 1.499", "[-1, -1] <= x <= [0.2, 1]")
    outcome = solve(query, input_set=input_set)
    assert outcome.verdict is Verdict.VIOLATED and confirm(query, outcome.witness)


def test_a_spurious_counterexample_leads_to_a_finer_abstraction(tmp_path):
    # The two neurons differ only in one corner, which random points in eight dimensions do not reach.
    write_copies(tmp_path / "f.onnx", [[1] * 8, [1] * 7 + [-1]], [-7.5, -6.5], [[1, 1]])
    text = 'network f = "f.onnx" property p(x): { 0 <= x <= 1 } y <- f(x) { y <= 0.8 }'
    backend = Recording()
    outcome = solve(compiled(text, tmp_path).instances[0].query, backend, input_set=InputSet.RANDOM)
    assert (outcome.verdict, outcome.abstraction) == (Verdict.HOLDS, Abstraction(40, 2, 2))
    assert [count_relus(query) for query in backend.queries] == [1, 2]


def test_stable_neurons_are_dropped(query_of, monkeypatch):
    monkeypatch.undo()
    assert solve(query_of("y <= 1.7", "0.6 <= x <= 1")).abstraction == Abstraction(60, 0, 0)


@pytest.mark.parametrize(
    ("precondition", "postcondition", "reason"),
    [("-1 <= x <= 1", "x[0] <= 2", "no layer of neurons"), ("x <= 1", "y <= 2", "unbounded")],
)
def test_a_query_with_nothing_to_abstract_is_passed_on_unchanged(query_of, precondition, postcondition, reason):
    query, backend = query_of(postcondition, precondition), Recording()
    assert reason in solve(query, backend).notes[-1]
    assert backend.queries == [query]
    assert abstract_query(query) == (query, None)


def test_what_cannot_be_abstracted_is_left_as_it_is(query_of):
    abstract, sizes = abstract_query(query_of("y + (if x[0] > 0 then sum(relu(x)) else 0) <= 4"))
    assert (sizes.neurons, sizes.abstract, count_relus(abstract)) == (62, 5, 5)
    assert any(isinstance(term, Select) for term in graph.walk([violation(abstract)]))


@pytest.mark.parametrize("region", ["-1 <= x <= 0 or 0.5 <= x <= 1", "0 <= x and sum(x) <= 1"])
def test_a_region_need_not_be_a_box(query_of, region):
    outcome = solve(query_of("y <= 1.9", region))
    assert outcome.verdict is Verdict.HOLDS and outcome.abstraction.abstract <= 15


def test_the_original_is_solved_when_the_abstraction_is_not_decided(query_of):
    query, backend = query_of("y <= 1.7"), Recording(gives_up_first=True)
    outcome = solve(query, backend)
    assert (outcome.verdict, outcome.abstraction) == (Verdict.HOLDS, Abstraction(60, 60, 2))
    assert backend.queries[1] is query


def test_no_solver_is_asked_where_the_bounds_suffice(query_of, monkeypatch):
    monkeypatch.undo()
    backend = Recording()
    outcome = solve(query_of("y <= 1.7"), backend)
    assert (outcome.verdict, outcome.backend, outcome.abstraction) == (Verdict.HOLDS, "cegar", Abstraction(60, 0, 0))
    assert backend.queries == []


def test_with_no_time_left_the_verdict_is_unknown(query_of):
    outcome = Cegar(make_backend("z3")).solve(query_of("y <= 1.7"), replace(Budget.of(1), deadline=0))
    assert outcome.verdict is Verdict.UNKNOWN


def test_check_reports_the_sizes():
    (result,) = nesalc("check", WIDE, "--cegar", "--format", "json").json["results"]
    assert (result["verdict"], result["vacuous"], result["cegar"]["neurons"]) == ("holds", False, 280)
    assert result["cegar"]["abstract"] <= 70 and result["cegar"]["rounds"] >= 1


@pytest.mark.parametrize("target", TARGETS)
def test_an_emitted_abstraction_says_what_it_is(tmp_path, target):
    assert nesalc("emit", WIDE, "--cegar", "--target", target, "-o", tmp_path).status == 0
    (query,) = tmp_path.glob("bounded.*")
    assert "only `unsat` carries over" in query.read_text()


def test_an_emitted_abstraction_is_proved(tmp_path):
    assert nesalc("emit", WIDE, "--cegar", "--target", "vnnlib", "-o", tmp_path).status == 0
    assert nesalc("check", tmp_path / "instances.csv", "--format", "json").verdicts == ["holds"]
