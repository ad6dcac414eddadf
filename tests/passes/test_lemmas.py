"""Rules as lemmas never change a verdict, whatever the rules say."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from nesalc.backends.registry import make_backend
from nesalc.networks import load_network
from nesalc.outcome import Budget, Verdict
from nesalc.passes.attack import Strike
from nesalc.passes.box_lemmas import WithBoxLemmas
from nesalc.passes.lemmas import Cut, Lemma, WithLemmas
from tests.support.commands import ROOT, nesalc
from tests.support.models import write_dense
from tests.support.oracle import TRUE, ExactOracle, Triple
from tests.support.programs import instances_of
from tests.support.random_queries import Case
from tests.support.rule_files import analyzed, random_layers, run_layers, steps

X, Y = ("name", "x"), ("name", "y")

# The network is [1, relu(x) + relu(-x)], and the rule for class 1 is about relu(x).
SIZE = """network f = "f.onnx"
property large(x) for low in [2, 3, 1.25, 0]: { low <= x <= 9 } y <- f(x) { argmax(y) == 1 }"""


@dataclass
class Recording:
    inputs: list = field(default_factory=list)

    def solve(self, query, budget):
        self.inputs.append([each.name.split()[0] for each in query.inputs])
        return make_backend("auto").solve(query, budget)


def write_size(path, scale=1):
    return write_dense(path, [([[scale], [-1]], [0, 0]), ([[0, 0], [1, 1]], [1, 0])])


def random_triple(layers, centre, random):
    """Goals and premises about the outputs alone, and about the inputs too."""
    outputs = run_layers(layers, centre[None])["output"][0]
    radius = Fraction(random.choice(["1/50", "1/5", "1"]))
    winner = "==", ("argmax", Y), ("numbers", int(outputs.argmax()))
    limit = "numbers", Fraction(float(outputs[0] + random.random()))
    goals = [winner, winner, ("<=", ("index", Y, 0), limit), ("<", ("+", ("index", Y, 0), ("index", X, 0)), limit)]
    premises = [TRUE, TRUE, (">=", ("index", Y, 1), ("index", Y, 2)), ("<=", ("index", X, 1), ("index", Y, 1))]
    box = "<=", ("norm_inf", ("-", X, ("numbers", *centre.tolist()))), ("numbers", radius)
    return Triple(
        {"f": steps(layers)}, {"x": 2}, box, (("y", "f", X),), premises[random.integers(4)], goals[random.integers(4)]
    )


def random_cut(path, name, activations, random):
    """One rule that the centre of the box matches, with a little room or a lot."""
    neurons = random.choice(len(activations), random.integers(1, 2 * len(activations)))
    above = random.random(len(neurons)) < 0.5
    thresholds = activations[neurons] + np.where(above, -1, 1) * random.choice([0.03, 0.3, 3])
    return Cut(load_network(path, end=name), [Lemma("a rule", neurons, above, thresholds)])


def test_the_oracle_agrees_whatever_the_rule_is(tmp_path):
    seen = Counter()
    for seed in range(36):
        random, layers = np.random.default_rng(seed), random_layers(seed, [2, 3, 3, 3])
        centre = random.integers(-8, 9, 2) / 8
        triple = random_triple(layers, centre, random)
        case, folder = Case(triple, ExactOracle(triple)), tmp_path / str(seed)
        folder.mkdir()
        write_dense(folder / "f.onnx", layers)
        [instance] = instances_of(case.program, folder)
        tensors = run_layers(layers, centre[None])
        names = [["hidden_0"], ["hidden_1", "linear_0"], ["linear_1"]][seed % 3]
        cuts = [random_cut(folder / "f.onnx", name, tensors[name][0], random) for name in names]
        outcome = WithLemmas(make_backend("auto"), cuts).solve(instance.query, Budget.of(600))
        assert outcome.verdict is (Verdict.HOLDS if case.oracle.holds(triple.goal) else Verdict.VIOLATED), seed
        seen[outcome.verdict, outcome.notes[-1].startswith("proved through")] += 1
    assert all(seen[each] >= 3 for each in itertools.product([Verdict.HOLDS], [True, False]))
    assert seen[Verdict.VIOLATED, False] >= 3


def test_one_tail_proof_serves_a_family_and_a_failed_front_falls_back(tmp_path):
    rule = Lemma("a rule", np.array([0]), np.array([True]), np.array([1.5]))
    recording = Recording()
    backend = WithLemmas(recording, [Cut(load_network(write_size(tmp_path / "f.onnx"), end="hidden_0"), [rule])])
    outcomes = [backend.solve(instance.query, Budget.of(600)) for instance in instances_of(SIZE, tmp_path)]
    assert [outcome.verdict for outcome in outcomes] == ["holds", "holds", "holds", "violated"]
    assert [outcome.notes[0].startswith("proved through") for outcome in outcomes] == [True, True, False, False]
    assert recording.inputs.count(["layer"]) == 1


def test_the_oracle_agrees_with_box_lemmas_that_no_attack_has_screened(tmp_path, monkeypatch):
    monkeypatch.setattr("nesalc.passes.box_lemmas.strike", lambda *_: Strike(None, None))
    seen = Counter()
    for seed in range(6):
        monkeypatch.setattr("nesalc.passes.box_lemmas._GROWTHS", [(1,), (0.1,)][seed % 2])
        random, layers = np.random.default_rng(seed), random_layers(seed, [2, 3, 3, 3])
        (folder := tmp_path / str(seed)).mkdir()
        write_dense(folder / "f.onnx", layers)
        centre, backend = random.integers(-8, 9, 2) / 8, WithBoxLemmas(make_backend("auto"))
        first = random_triple(layers, centre, random)
        for radius in ("1/50", "1/49", "1/5", "2"):
            box = "<=", first.precondition[1], ("numbers", Fraction(radius))
            triple = replace(first, precondition=box)
            case = Case(triple, ExactOracle(triple))
            outcome = backend.solve(instances_of(case.program, folder)[0].query, Budget.of(600))
            assert outcome.verdict is (Verdict.HOLDS if case.oracle.holds(triple.goal) else Verdict.VIOLATED), seed
            seen[outcome.verdict, *(note.split(" lemma")[0] for note in outcome.notes)] += 1
    assert seen["holds", "proved through a new"] and seen["holds", "proved through an earlier"] and seen["violated",]


def test_a_family_of_moving_flaws_asks_the_backend_a_few_times():
    recording = Recording()
    backend, program = WithBoxLemmas(recording), ROOT / "examples/rules/flaws.nesal"
    outcomes = [backend.solve(each.query, Budget.of(600)) for each in instances_of(program.read_text(), program.parent)]
    assert {outcome.verdict for outcome in outcomes} == {Verdict.HOLDS}
    assert len(recording.inputs) <= len(outcomes) / 2


def test_check_takes_a_rule_file_and_ignores_it_for_other_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_size(tmp_path / "f.onnx")
    write_size(tmp_path / "other.onnx", scale=0.1)
    (tmp_path / "p.nesal").write_text(SIZE)
    np.save("x.npy", [0.0, 0.5, 2.5, 3])
    analyzed("f.onnx", "--inputs", "x.npy", "--layer", "hidden_0")
    check = "check", "p.nesal", "--rules", "rules.json", "--format", "json", "--jobs", 1
    run, other = nesalc(*check), nesalc(*check, "-D", "f=other.onnx")
    assert run.verdicts == ["holds", "holds", "holds", "violated"]
    assert any("proved through the rule for label 1" in note for note in run.json["results"][0]["notes"])
    assert other.verdicts == ["violated"] * 4
