"""A counterexample in the forms that the VNN-LIB standard and VNN-COMP prescribe."""

from collections.abc import Iterator, Mapping

import numpy as np

from nesalc.ir.exact import Array
from nesalc.networks.schema import from_array
from nesalc.vnnlib.document import Document

# The values of every declared tensor, by name.
Assignment = Mapping[str, Array]


def assignment_lines(document: Document, assignment: Assignment) -> Iterator[str]:
    """Each tensor's declaration, and then its values, one on a line."""
    for tensor in document.tensors:
        yield f"{tensor.variable.name} {tensor.element_type} [{','.join(map(str, tensor.variable.shape))}]"
        values = assignment[tensor.variable.name].flat
        yield from map("{:.0f}".format if "int" in tensor.element_type else _decimal, values)


def competition_lines(document: Document, assignment: Assignment) -> list[str]:
    if document.version > 1:
        return list(assignment_lines(document, assignment))
    pairs = (f"({name}_{index} {_decimal(value)})" for name in "XY" for index, value in enumerate(assignment[name]))
    return ["(" + "\n ".join(pairs) + ")"]


def serialised(document: Document, assignment: Assignment) -> Iterator[tuple[str, bytes]]:
    """Each tensor's name and its ONNX `TensorProto`, in its declared type or, if that is `real`, in doubles."""
    for tensor in document.tensors:
        name, dtype = tensor.variable.name, "float64" if tensor.element_type == "real" else tensor.element_type
        with np.errstate(over="ignore"):
            yield name, from_array(name, assignment[name].astype(dtype)).SerializeToString()


def _decimal(value: float) -> str:
    return np.format_float_positional(value + 0.0, trim="0")  # The sum turns -0 into 0.
