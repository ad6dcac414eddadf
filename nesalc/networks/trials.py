"""Comparing steps with ONNX Runtime, each on operands given to it, and all in one session."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nesalc.analysis.evaluate import evaluate
from nesalc.ir.exact import Array, Exact
from nesalc.ir.tensor import Tensor
from nesalc.networks import runtime
from nesalc.networks.model import Model
from nesalc.networks.nesting import renamed
from nesalc.networks.operators import OPERATORS
from nesalc.networks.operators.operation import Typed
from nesalc.networks.schema import proto, value_info
from nesalc.networks.translate import Step, Translation, describe

# What one node's rounding may come to, relative to the size of its terms. Far below what a wrong operator changes.
# Some operators compute doubles in float32.
TOLERANCES = {"float16": 5e-3, "float32": 3e-5, "float64": 3e-5}
_NUDGES = 4


def slots(step: Step) -> dict[str, str]:
    """For each operand, the first of the names that its value has."""
    first: dict[object, str] = {}

    def identity(name: str, each: Typed) -> object:
        return (
            (each.value.node, each.shape, each.dtype, each.pieces)
            if isinstance(each.value, Tensor) and each.is_finite
            else name
        )

    return {name: first.setdefault(identity(name, each), name) for name, each in step.operands.items()}


@dataclass(frozen=True)
class Trial:
    """Arrays are [elements, samples]."""

    model: Model
    step: Step
    samples: Mapping[str, Array]  # Of the operands that are not constant.
    in_place: Mapping[str, Array] | None = None  # The results that the whole network has at those samples.

    @cached_property
    def slots(self) -> dict[str, str]:
        return slots(self.step)

    @cached_property
    def _inputs(self) -> dict[str, Tensor]:
        return {name: Tensor.input(name, self.step.operands[name].shape) for name in self.samples}

    @cached_property
    def _alone(self) -> dict[str, Typed]:
        """The results of the step, translated anew on inputs of its own."""
        operands = {
            name: replace(each, value=self._inputs.get(self.slots[name], each.value))
            for name, each in self.step.operands.items()
        }
        translation = Translation(self.model, operands)
        translation.run(self.step.nodes)
        return {name: translation[name] for name in self.step.results}

    def feeds(self, sample: int, single: bool) -> Iterator[tuple[str, Array | list[Array]]]:
        for name in set(self.slots.values()):
            operand, values = self.step.operands[name], self._feed(name, sample)
            values = np.asarray(values, np.float32 if single and values.dtype == np.float64 else None)
            yield name, values if operand.pieces is None else operand.split(values)

    def _feed(self, name: str, sample: int) -> Array:
        operand = self.step.operands[name]
        if name not in self.samples:
            return operand.array()
        values = operand.with_infinities(self.samples[name][:, sample].reshape(operand.shape))
        return (values if operand.dtype.kind == "f" else np.rint(values)).astype(operand.dtype)

    def agrees(self, name: str, results: Sequence[Array]) -> bool:
        """`results` are the runtime's, one for each sample."""
        result = (self._alone if self.in_place is None else self.step.results)[name]
        if result.pieces is not None:
            if any(tuple(piece.shape for piece in each) != result.pieces for each in results):
                return False
            results = [np.concatenate([np.zeros(0, result.dtype), *map(np.ravel, each)]) for each in results]
        if any(each.shape != result.shape for each in results):
            return False
        if result.known is not None and result.dtype.kind != "f":
            return all(np.array_equal(each, result.array()) for each in results)
        ours = (self.in_place or {}).get(name)
        ours = self._evaluate(result, self.samples) if ours is None else ours
        theirs = np.stack([each.ravel() for each in results], axis=1)
        if result.infinite is not None and (np.isinf(theirs) < (result.infinite.reshape(-1, 1) != 0)).any():
            return False
        types = [theirs.dtype, *(each.dtype for each in self.step.operands.values())]
        tolerance = max(TOLERANCES.get(dtype.name, 0) for dtype in types)
        # Where the runtime overflows, or the value is undefined, there is nothing to compare.
        compared = np.isfinite(theirs)
        for values in self.samples.values():
            compared &= np.isfinite(values).all(axis=0)
        # The runtime approximates curves to an absolute error, however small the result.
        errors, allowed = np.where(compared, abs(ours - theirs), 0), tolerance * (1 + np.nan_to_num(abs(ours)))
        operator = OPERATORS.get(self.step.nodes[-1].op_type)
        if operator and operator.slack:
            allowed = allowed + operator.slack * abs(ours).max(axis=0)
        if (errors <= allowed).all():
            return True
        allowed = allowed + _NUDGES * self._sensitivity(name, tolerance)
        return bool((errors <= (allowed if self.in_place is None else allowed.max(axis=0))).all())

    def _sensitivity(self, name: str, tolerance: float) -> Array:
        """How far a result moves when the operands are nudged, which shows the terms that cancel in it, and jumps."""
        result, random = self._alone[name], np.random.default_rng(0)
        centre = self._evaluate(result, self.samples)
        farthest = np.zeros_like(centre)
        for _ in range(_NUDGES):
            nudges = {key: tolerance * random.normal(size=values.shape) for key, values in self.samples.items()}
            for sign in (-1, 1):
                nudged = {key: values * (1 + sign * nudges[key]) for key, values in self.samples.items()}
                farthest = np.fmax(farthest, abs(self._evaluate(result, nudged) - centre))
        return farthest

    def _evaluate(self, result: Typed, samples: Mapping[str, Array]) -> Array:
        value = result.value
        if isinstance(value, Tensor):
            given = {self._inputs[name].node: values for name, values in samples.items()}
            return evaluate([value.node], given)[value.node]
        return np.asarray(value.floats if isinstance(value, Exact) else value, np.float64).reshape(-1, 1)


def run_trials(model: Model, trials: Sequence[Trial], single: bool) -> None:
    """Raises an error for the first step that disagrees. `single` takes float32 for float64."""
    if not trials:
        return
    content = _side_by_side(model, trials)
    session = runtime.open_session(runtime.in_single_precision(content) if single else content)
    count = max((values.shape[1] for trial in trials for values in trial.samples.values()), default=1)
    with np.errstate(all="ignore"):
        runs = []
        for sample in range(count):
            feeds = {
                f"{index}:{name}": values
                for index, trial in enumerate(trials)
                for name, values in trial.feeds(sample, single)
            }
            runs.append(runtime.run_session(session, feeds))
        compared = [(trial, name) for trial in trials for name in trial.step.results]
        for (trial, name), *results in zip(compared, *runs, strict=True):
            if not trial.agrees(name, results):
                raise model.error(
                    f"the import of {describe(trial.step.nodes[-1])} disagrees with ONNX Runtime, "
                    "so no verdict could be trusted",
                    "please report this model as a fault in nesalc",
                )


def _side_by_side(model: Model, trials: Sequence[Trial]) -> bytes:
    part = model.blank()
    for index, trial in enumerate(trials):
        _add(part.graph, trial, f"{index}:")
    return bytes(part.SerializeToString())


def _add(graph: proto.GraphProto, trial: Trial, prefix: str) -> None:
    step = trial.step
    graph.node.extend(renamed(node, lambda name: prefix + trial.slots.get(name, name)) for node in step.nodes)
    for name in dict.fromkeys(trial.slots.values()):
        operand = step.operands[name]
        info = value_info(prefix + name, operand.dtype, operand.shape)
        if operand.pieces is not None:
            element = info.type.tensor_type.elem_type
            info.type.sequence_type.elem_type.tensor_type.elem_type = element
        graph.input.append(info)
    graph.output.extend(proto.ValueInfoProto(name=prefix + name) for name in step.results)
