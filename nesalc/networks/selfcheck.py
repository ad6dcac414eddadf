"""Comparing an imported network with ONNX Runtime, so that a fault in the import is an error and never a verdict.

A dead neuron or a large neighbour hides a fault from the outputs, so every step is compared alone, on operands of its
own. The whole network is compared too. Where it differs, its layers may only be amplifying the runtime's rounding,
so each step is then compared again, on the values that the imported network has there.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.diagnostics import InputError
from nesalc.ir.exact import Array
from nesalc.ir.nodes import Input
from nesalc.ir.query import Network
from nesalc.ir.tensor import Tensor
from nesalc.networks import runtime
from nesalc.networks.model import Model
from nesalc.networks.operators.operation import Typed
from nesalc.networks.operators.trees import tests_categories
from nesalc.networks.specimens import kind_of, on_own_operands
from nesalc.networks.translate import Step
from nesalc.networks.trials import TOLERANCES, Trial, run_trials

_LARGE_INPUT = 10_000
_REMEMBERED_STEPS = 10_000
# The kinds of step that have agreed. The models of a suite mostly differ in their weights alone.
_agreed: set[Hashable] = set()


def check_against_runtime(model: Model, network: Network, steps: Sequence[Step]) -> None:
    try:
        try:
            _check(model, network, steps, single=False)
        except runtime.RuntimeRefusedError:
            _check(model, network, steps, single=True)
    except runtime.RuntimeRefusedError as error:
        hint = f"if the runtime does not know opset {model.opset}, export the model with another, such as 17"
        raise model.error(
            f"ONNX Runtime cannot run the model: {error}", hint if "opset" in str(error) else None
        ) from None


def _check(model: Model, network: Network, steps: Sequence[Step], single: bool) -> None:
    session = runtime.shared_session(runtime.in_single_precision(network.onnx) if single else network.onnx)
    random = np.random.default_rng(0)
    lows = (-1,) if sum(each.size for each in network.inputs) > _LARGE_INPUT else (-1, 0)
    samples = [
        runtime.as_feeds(session, [random.uniform(low, 1, each.size) for each in network.inputs]) for low in lows
    ]
    theirs = [runtime.run_session(session, feeds) for feeds in samples]
    _check_alone(model, steps, single)
    given = {each: np.stack([feeds[each.name].ravel() for feeds in samples], axis=1) for each in network.inputs}
    values = evaluate([output.node for output in network.outputs.values()], given)
    agree = True
    for index, (name, output) in enumerate(network.outputs.items()):
        if any(results[index].size != output.size for results in theirs):
            raise model.error(f"ONNX Runtime gives the output `{name}` another shape, {list(theirs[0][index].shape)}")
        agree &= _agree(values[output.node], np.stack([results[index].ravel() for results in theirs], axis=1))
    if not agree:
        _check_in_place(model, steps, given, single)


def _agree(ours: Array, theirs: Array) -> bool:
    with np.errstate(all="ignore"):
        allowed = TOLERANCES.get(theirs.dtype.name, 0) * abs(ours).max(axis=0)
        return bool((~np.isfinite(theirs) | (abs(ours - theirs) <= allowed)).all())


def _check_alone(model: Model, steps: Sequence[Step], single: bool) -> None:
    opsets = tuple(model.opsets.items())
    kinds = {(opsets, kind_of(step)): step for step in reversed(steps)}
    fresh = {kind: step for kind, step in reversed(kinds.items()) if kind not in _agreed}
    try:
        run_trials(model, on_own_operands(model, fresh.values(), small=True), single)
    except (InputError, runtime.RuntimeRefusedError):
        # Shorter axes may not fit each other, as the gates of a recurrent layer.
        run_trials(model, on_own_operands(model, fresh.values(), small=False), single)
    if len(_agreed) > _REMEMBERED_STEPS:
        _agreed.clear()
    if not model.functions:  # A loop may call one, and then its kind depends on the model.
        _agreed.update(fresh)


def _check_in_place(model: Model, steps: Sequence[Step], given: Mapping[Input, Array], single: bool) -> None:
    steps = [step for step in steps if any(each.known is None for each in step.operands.values())]
    steps = [step for step in steps if not (step.saturating_weights or tests_categories(step.nodes[0]))]
    tensors = [each.value for step in steps for each in (*step.operands.values(), *step.results.values())]
    values = evaluate([each.node for each in tensors if isinstance(each, Tensor)], given)

    def computed(named: Mapping[str, Typed]) -> dict[str, Array]:
        unknown = {name: each.value for name, each in named.items() if each.known is None}
        return {name: values[each.node] for name, each in unknown.items() if isinstance(each, Tensor)}

    run_trials(model, [Trial(model, step, computed(step.operands), computed(step.results)) for step in steps], single)
