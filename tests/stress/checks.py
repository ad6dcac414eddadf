"""The ways of getting a verdict out of nesalc."""

import os
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import z3

from nesalc.backends.registry import BACKEND_NAMES, make_backend
from nesalc.data.files import write_atomically
from nesalc.diagnostics import InputError
from nesalc.driver.decider import Decider
from nesalc.driver.load import load_files
from nesalc.driver.options import LoadOptions, RunOptions
from nesalc.emit import emit
from nesalc.engine.decide import decide
from nesalc.engine.strategy import Options
from nesalc.ir.query import Instance
from nesalc.networks import load_network
from nesalc.outcome import Budget, Verdict
from nesalc.passes.cegar import Cegar, InputSet, abstract_query
from nesalc.passes.cegar.abstractor import Abstractor, NoAbstraction
from nesalc.passes.cegar.merge import Merged
from nesalc.passes.cegar.noise import Reduced
from nesalc.passes.cegar.similarity import Likeness
from nesalc.passes.lemmas import Cut, Lemma, WithLemmas
from nesalc.vnnlib import read_instances

_HOLDS = {Verdict.HOLDS: True, Verdict.VIOLATED: False, Verdict.UNKNOWN: None, "unsat": True, "sat": False}


@dataclass(frozen=True)
class Question:
    program: Path  # Its first network is `f.onnx`, beside it.
    instance: Instance
    seconds: float  # For each solver that is called.


@dataclass(frozen=True)
class Answer:
    holds: bool | None = None
    vacuous: bool | None = None
    witness: dict | None = None  # Lists of fractions, by input.
    reason: str | None = None  # Why there is no verdict.

    def if_proof(self):
        """For a relaxed query, whose counterexamples mean nothing."""
        return Answer(reason="a relaxation is satisfiable") if self.holds is False else self


def load(program, **defines):
    loaded = load_files([program], LoadOptions(defines))
    if loaded.errors:
        raise InputError(*loaded.errors)
    return loaded.instances[0]


def _fractions(point):
    return point and {name: values.fractions() for name, values in point.items()}


def _check(question, slacks=(), **options):
    """As a worker of `nesalc check` decides it, after the siblings with these slacks."""
    decider = Decider(RunOptions(timeout=question.seconds, **options), lambda: 1, lambda *_: None)
    for slack in slacks:
        decider.decide(load(question.program, slack=slack))
    result = decider.decide(question.instance)
    witness = result.counterexample and _fractions(result.counterexample.point)
    return Answer(_HOLDS[result.verdict], result.vacuous, witness, result.reason)


def _solve(backend, question):
    outcome = backend.solve(question.instance.query, Budget.of(question.seconds))
    return Answer(_HOLDS[outcome.verdict], witness=_fractions(outcome.witness), reason=outcome.reason)


def _bounds_alone(question):
    """The engine with every counterexample ignored. Otherwise its attack would hide most faults of its bounds."""
    engine = SimpleNamespace(solve=partial(decide, options=Options(attack=False)))
    return _solve(engine, replace(question, seconds=question.seconds / 4))


def _cegar_on_random_inputs(question):
    """Without gradient ascent to find them first, more false properties reach the abstraction."""
    return _solve(Cegar(make_backend("z3"), InputSet.RANDOM), question)


@np.errstate(all="ignore")
def _merging(question):
    """Merge half of the neurons whether or not that pays, which puts far more queries to an abstraction."""
    query, budget = question.instance.query, Budget.of(question.seconds)
    try:
        abstractor = Abstractor.of(query, InputSet.RANDOM, budget)
        twins = abstractor.twins
    except (NoAbstraction, TimeoutError):
        twins = None
    if twins is None:
        return Answer(reason="there is nothing to abstract")
    likenesses = [Likeness(half, abstractor.samples) for half in twins.halves]
    groups = {each.half: each.groups(np.median([0, *each.heights])) for each in likenesses}
    outcome = make_backend("z3").solve(abstractor.query_of(Merged(twins, groups)), budget)
    return Answer(_HOLDS[outcome.verdict], reason=outcome.reason).if_proof()


@np.errstate(all="ignore")
def _noise(question):
    """Let noise stand for every other neuron, whether or not that pays."""
    query, budget = question.instance.query, Budget.of(question.seconds)
    try:
        abstractor = Abstractor.of(query, InputSet.RANDOM, budget)
        restorer = abstractor.restorer
        kept = {band: np.isinf(band.width) | (np.arange(len(band.width)) % 2 == 1) for band in restorer.bands}
        abstract = abstractor.query_of(Reduced.of(restorer.formula, query.inputs, kept))
    except (NoAbstraction, TimeoutError):
        return Answer(reason="there is nothing to abstract")
    outcome = make_backend("auto").solve(abstract, budget)
    return Answer(_HOLDS[outcome.verdict], reason=outcome.reason).if_proof()


def _lemmas(question):
    """Every on-off pattern of the first two neurons is a rule. Most are of no use, and none may mislead."""
    try:
        head = load_network(question.program.with_name("f.onnx"), end="step_1")
    except InputError:
        return Answer(reason="the network has no hidden layer")
    count = min(2, *(output.size for output in head.outputs.values()))
    patterns = product([False, True], repeat=count)
    rules = [Lemma("a pattern", np.arange(count), np.array(above), np.zeros(count)) for above in patterns]
    return _solve(WithLemmas(make_backend("auto"), [Cut(head, rules)]), question)


def _solve_smtlib(path, seconds):
    solver = z3.SimpleSolver()
    solver.set(timeout=round(1000 * seconds))
    solver.from_file(str(path))
    return Answer(_HOLDS.get(str(solver.check())))


def _solve_marabou(path, seconds):
    marabou = shutil.which("Marabou", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    command = [marabou, "--input-query", path, "--verbosity", "0"]
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return Answer(reason="Marabou ran out of time")
    verdicts = [_HOLDS[line] for line in run.stdout.splitlines() if line in ("sat", "unsat")]
    return Answer(verdicts[0]).if_proof() if verdicts else Answer(reason="Marabou gave no answer")


def _solve_vnnlib(path, seconds):
    (row,) = read_instances(path.with_name("instances.csv"))
    outcome = make_backend("auto").solve(row.load()[0].query, Budget.of(seconds))
    return Answer(_HOLDS[outcome.verdict], reason=outcome.reason)


_READERS = {"smtlib": _solve_smtlib, "marabou": _solve_marabou, "vnnlib": _solve_vnnlib, "vnnlib2": _solve_vnnlib}


def _emit(question, target):
    try:
        emitted = emit([question.instance], target)
    except InputError:
        return Answer(reason="the target refuses the query")
    folder = question.program.with_name(target)
    for name, content in emitted.files.items():
        write_atomically(folder / name, content)
    answer = _READERS[target](folder / next(iter(emitted.files)), question.seconds)
    return answer.if_proof() if emitted.warnings else answer


def _emit_abstraction(question):
    query, sizes = abstract_query(question.instance.query)
    if sizes is None:
        return Answer(reason="there is nothing to abstract")
    return _emit(replace(question, instance=replace(question.instance, query=query)), "smtlib").if_proof()


_ALL = {
    **{name: partial(_check, backend=name) for name in BACKEND_NAMES},
    "bounds": _bounds_alone,
    "siblings": partial(_check, slacks=["1e-9", "-1e-9"]),
    "certify": partial(_check, certify=True),
    "cegar": partial(_check, cegar=True),
    "cegar-random": _cegar_on_random_inputs,
    "merging": _merging,
    "noise": _noise,
    "lemmas": _lemmas,
    **{f"emit-{target}": partial(_emit, target=target) for target in _READERS},
    "emit-cegar": _emit_abstraction,
}

# Each takes a `Question` and gives an `Answer`. Marabou has no wheel for some platforms.
CHECKS = {name: check for name, check in _ALL.items() if "marabou" not in name or find_spec("maraboupy")}
