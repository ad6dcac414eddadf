"""How each ONNX operator rounds. One that is not listed here is refused."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from nesalc.floats.formats import FLOAT32, Format
from nesalc.ir import reads
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Input, Node
from nesalc.ir.tensor import Tensor
from nesalc.networks.model import Model
from nesalc.networks.operators.operation import ML_DOMAIN, Operation, Operator, Typed, UnsupportedError, as_tensor
from nesalc.networks.operators.quantised import Requantised, as_float_operator
from nesalc.networks.operators.saturation import kernel_of
from nesalc.networks.operators.trees import tests_categories
from nesalc.networks.rounding.errors import Errors, working_format
from nesalc.ops.noise import rounding

# They pick, compare or count.
_EXACT = """Abs And ArgMax ArgMin ArrayFeatureExtractor Binarizer Ceil Clip Compress Concat ConcatFromSequence Constant
    ConstantOfShape ConvInteger DepthToSpace Dropout Equal Expand Flatten Floor Gather GatherElements GatherND
    GlobalMaxPool Greater GreaterOrEqual Identity If Imputer IsNaN LabelEncoder Less LessOrEqual Loop MatMulInteger Max
    MaxPool Min Mod Neg Not OneHot OneHotEncoder Or Pad ReduceMax ReduceMin Relu Reshape Round Scan SequenceAt
    SequenceConstruct SequenceEmpty SequenceInsert SequenceLength Shape Sign Size Slice SpaceToDepth Split
    SplitToSequence Squeeze ThresholdedRelu Tile Transpose Trilu Unsqueeze Where Xor"""
# With the number of roundings before the last. Their errors are relative to their results.
_FEW_ROUNDINGS = {"Add": 0, "Sub": 0, "Mul": 0, "Div": 2, "Sqrt": 2, "Reciprocal": 2, "DequantizeLinear": 1}
# A runtime takes the same steps as the graph that the importer makes of them.
_STEP_BY_STEP = """Attention AveragePool BatchNormalization Celu Conv ConvTranspose Cos Cosh CumSum
    DynamicQuantizeLinear Einsum Elu Erf Exp GRU Gelu Gemm GlobalAveragePool GroupNormalization HardSigmoid HardSwish
    InstanceNormalization LSTM LayerNormalization LeakyRelu LinearClassifier LinearRegressor Log LogSoftmax
    LpNormalization MatMul Mean Mish Normalizer PRelu Pow RMSNormalization RNN ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMean ReduceProd ReduceSum ReduceSumSquare Resize RotaryEmbedding Scaler Scatter
    ScatterElements ScatterND Selu Sigmoid Sin Sinh Softmax Softplus Softsign Sum Swish Tan Tanh TreeEnsemble
    TreeEnsembleClassifier TreeEnsembleRegressor Upsample"""
# The operands that are added to other constants, so that the graph does not show their sizes.
_ADDED = {"BatchNormalization": slice(2, 3), "Sum": slice(None), "Mean": slice(None)}
_ADDED |= dict.fromkeys(("LSTM", "GRU", "RNN"), slice(3, 4))
_GRID_STEPS = 512  # The terms from which a quantised kernel makes a result span no more, in its largest scale.
_REQUANTISING = 16  # Roundings.

Results = list[Typed | None]
Translate = Callable[[Operation], Results]


def rounded_input(given: Typed) -> Typed:
    if given.dtype.kind != "f":
        return given
    return _changed(given, lambda node: reads.add(node, reads.apply(rounding(Format(given.dtype)), node)))


class Rounder:
    def __init__(self, model: Model, part: object) -> None:
        """Errors of different models, or of different parts of one, get different labels."""
        digest = hashlib.sha256(model.message.SerializeToString() + repr(part).encode()).digest()
        self._labels = itertools.count(int.from_bytes(digest[:16]) << 32)

    def rounds(self, name: str) -> bool:
        return name not in _EXACT.split()

    def results(self, operator: Operator, operation: Operation, translate: Translate) -> Results:
        name = operation.node.op_type
        if tests_categories(operation.node):
            raise _not_modelled("its tests of categories")
        if isinstance(operator.translate, Requantised) and name != "QLinearSoftmax":
            return [self._requantised(operator.translate, operation)]
        if name == "QuantizeLinear":
            return translate(self._with_rounded_quotient(operation))
        if name in ("Cast", "CastLike"):
            return [each and self._cast(operation, each) for each in translate(operation)]
        if name in _FEW_ROUNDINGS and not _has_subnormal_constant(operation, name):
            return [each and self._kept(each, _FEW_ROUNDINGS[name]) for each in translate(operation)]
        if not self.rounds(name) or (operator.slack and operation.attributes.get("mode", "nearest") == "nearest"):
            results = translate(operation)
        elif name in (*_STEP_BY_STEP.split(), "Mul"):
            results = self._step_by_step(operator, operation, translate)
        else:
            raise _not_modelled("its rounding")
        return [each and _changed(each, lambda node: self._saturated(operation, node)) for each in results]

    def _errors(self, stored: np.dtype[Any], others: Iterable[np.dtype[Any]] = (), hidden: float = 0.0) -> Errors:
        return Errors(working_format([stored, *others]), Format(stored), self._labels, hidden)

    def _kept(self, result: Typed, roundings: int) -> Typed:
        if result.dtype.kind != "f":
            return result
        return _changed(result, lambda node: self._errors(result.dtype).kept(node, roundings))

    def _cast(self, operation: Operation, result: Typed) -> Typed:
        source = operation.dtype()
        is_lossless = source.itemsize < result.dtype.itemsize or source == result.dtype
        return result if is_lossless else self._kept(result, 1)

    def _step_by_step(self, operator: Operator, operation: Operation, translate: Translate) -> Results:
        """On stand-ins, so that the operands' own terms do not mingle with the node's."""
        stand_ins: dict[Node, Node] = {}

        def stand_in(operand: Typed | None) -> Typed | None:
            if operand is None or operand.known is not None or not isinstance(operand.value, Tensor):
                return operand
            node = operand.value.node
            fresh = (reads.PartialInput if node.partial else Input)(f"operand {len(stand_ins)}", (node.size,))
            return replace(operand, value=Tensor(stand_ins.setdefault(node, fresh), operand.shape))

        results = translate(replace(operation, operands=list(map(stand_in, operation.operands))))
        dtypes = [each.dtype for each in (*operation.operands, *results) if each and each.dtype.kind == "f"]
        if not dtypes:
            return translate(operation)
        # These may compute in float32 whatever their operands are.
        is_single = operator.domain == ML_DOMAIN or operation.node.op_type.endswith(("Normalization", "Attention"))
        added = operation.operands[_ADDED.get(operation.node.op_type, slice(0))]
        hidden = 2 * sum(_largest(each) for each in added if each and each.known is not None)
        errors = self._errors(min(dtypes, key=lambda each: each.itemsize), [FLOAT32.dtype] * is_single, hidden)
        originals = {fresh: node for node, fresh in stand_ins.items()}

        def rounded(result: Typed) -> Typed:
            def with_errors(node: Node) -> Node:
                (node,) = reads.substitute([errors.throughout(node)], originals)
                if operator.slack:
                    largest = abs(operation.tensor()).max().broadcast_to((node.size,))
                    node = reads.add(node, errors.noise(largest.node, operator.slack))
                return errors.kept(node) if result.dtype == np.float16 else node

            return _changed(result, with_errors)

        return [each and rounded(each) for each in results]

    def _saturated(self, operation: Operation, result: Node) -> Node:
        """Whether or not the processor's kernel saturates."""
        if (kernel := kernel_of(operation)) is None:
            return result
        return reads.add(result, self._errors(FLOAT32.dtype).noise(kernel.loss(), 1))

    def _with_rounded_quotient(self, operation: Operation) -> Operation:
        operand, errors = operation.operand(), self._errors(operation.dtype(1))
        blurred = _changed(operand, lambda node: reads.add(node, errors.noise(node, 4 * errors.stored.unit, 0)))
        return replace(operation, operands=[blurred, *operation.operands[1:]])

    def _requantised(self, requantised: Requantised, operation: Operation) -> Typed:
        """Sums of whole numbers are exact. Scales, zero points and pools are worked out in floats."""
        real = as_tensor(as_float_operator(requantised.name, operation, requantised.operands(operation)))
        scales = [each for each in operation.operands if each and each.dtype.kind == "f"]
        terms = math.prod(operation.shape()[2:]) if "Pool" in requantised.name else 0
        relative = FLOAT32.of_sum(_REQUANTISING + terms)
        absolute = relative * max(_GRID_STEPS * max(map(_largest, scales)), 2 * (requantised.name == "Sigmoid"))
        node = self._saturated(operation, real.node)
        node = reads.add(node, self._errors(FLOAT32.dtype).noise(node, relative, absolute, FLOAT32.limit))
        blurred = Tensor(node, real.shape)
        if operation.has(requantised.output):
            return requantised.grid(operation).stored(blurred)
        return Typed(blurred, FLOAT32.dtype)


def _changed(typed: Typed, change: Callable[[Node], Node]) -> Typed:
    value = typed.value
    if not isinstance(value, Tensor) or not value.size:
        return typed
    return replace(typed, value=Tensor(change(value.node), value.shape))


def _sizes(constant: Typed) -> Any:
    known = constant.known
    sizes = abs(known.floats if isinstance(known, Exact) else np.asarray(known, np.float64))
    return sizes[np.isfinite(sizes) & (sizes > 0)]


def _largest(constant: Typed) -> float:
    return float(_sizes(constant).max(initial=0))


def _has_subnormal_constant(operation: Operation, name: str) -> bool:
    """If one is flushed, all of a product or a quotient is an error."""
    factors = (each for each in operation.operands if each and each.known is not None and each.dtype.kind == "f")
    return name in ("Mul", "Div") and any((_sizes(each) < Format(each.dtype).least).any() for each in factors)


def _not_modelled(what: str) -> UnsupportedError:
    return UnsupportedError(f"`--arithmetic float` has no model of {what}", "check it over the reals, with a margin")
