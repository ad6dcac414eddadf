"""Sequences of tensors, as a list in a scripted loop becomes. A sequence is held as its elements' values in a row."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from nesalc.ir.exact import Array
from nesalc.networks.operators.layout import combined, moved
from nesalc.networks.operators.operation import Constants, Operation, Operator, Translator, Typed, limited
from nesalc.networks.schema import element_type


def _places(operation: Operation) -> list[Array]:
    """Where each tensor of the first operand lies in its row."""
    sequence = operation.operand()
    if sequence.pieces is None:
        raise ValueError("its first operand is not a sequence")
    return sequence.split(np.arange(sequence.shape[0]))


def _picked(source: Typed, places: Sequence[Array]) -> Typed:
    """A sequence of the tensors at these flat positions."""
    row = np.concatenate([np.zeros(0, int), *(each.ravel() for each in places)])
    return replace(moved(source, lambda array: array.ravel()[row]), pieces=tuple(each.shape for each in places))


def _in_a_row(operands: Sequence[Typed]) -> Typed:
    limited([sum(math.prod(each.shape) for each in operands)])
    filled = [each for each in operands if 0 not in each.shape] or operands
    return combined(filled, lambda arrays: np.concatenate([array.ravel() for array in arrays]))


def _empty(operation: Operation) -> Typed:
    dtype = element_type(operation.attributes.get("dtype", 1))
    return Typed(np.zeros(0, dtype), dtype, pieces=())


def _construct(operation: Operation) -> Typed:
    operands = [operation.operand(index) for index in range(len(operation.operands))]
    return replace(_in_a_row(operands), pieces=tuple(each.shape for each in operands))


def _insert(operation: Operation) -> Typed:
    places, [start], tensor = _places(operation), operation.shape(0), operation.operand(1)
    [position] = operation.setting("position", 2, [len(places)])
    places.insert(position, start + np.arange(math.prod(tensor.shape)).reshape(tensor.shape))
    return _picked(_in_a_row([operation.operand(0), tensor]), places)


def _at(operation: Operation) -> Typed:
    place = _places(operation)[operation.array(1).item()]
    return moved(operation.operand(), lambda array: array[place])


def _concatenate(operation: Operation) -> Typed:
    join = np.stack if operation.attributes.get("new_axis") else np.concatenate
    places = join(_places(operation), operation.attributes["axis"])
    return moved(operation.operand(), lambda array: array[places])


def _split(operation: Operation) -> Typed:
    shape = operation.shape()
    axis = normalize_axis_index(operation.attributes.get("axis", 0), len(shape))
    lengths = operation.array(1) if operation.has(1) else np.array(1)
    ends = list(itertools.accumulate(lengths))[:-1] if lengths.ndim else range(int(lengths), shape[axis], int(lengths))
    places = np.split(np.arange(math.prod(shape)).reshape(shape), ends, axis)
    keeps_axis = operation.has(1) or operation.attributes.get("keepdims", 1)
    return _picked(operation.operand(), places if keeps_axis else [each.squeeze(axis) for each in places])


def _operator(translate: Translator, signature: str = "11") -> Operator:
    return Operator(translate, signature, constants=Constants.ANY)


OPERATORS = {
    "ConcatFromSequence": _operator(_concatenate, "11 axis new_axis?"),
    "SequenceAt": _operator(_at),
    "SequenceConstruct": _operator(_construct),
    "SequenceEmpty": _operator(_empty, "11 dtype"),
    "SequenceInsert": _operator(_insert),
    "SequenceLength": _operator(lambda operation: np.array(len(_places(operation)), np.int64)),
    "SplitToSequence": _operator(_split, "11 axis keepdims?; 24"),
}
