"""The meaning of each ONNX operator. To add one, write a function of an `Operation` and give it a row in a table."""

from nesalc.networks.operators import activations, arithmetic, constants, layout, ml, resize, windows
from nesalc.networks.operators.operation import Operator

OPERATORS: dict[str, Operator] = {
    name: operator
    for module in (activations, arithmetic, constants, layout, ml, resize, windows)
    for name, operator in module.OPERATORS.items()
}

# The versions of the default domain that both these operators and ONNX Runtime follow.
OPSETS = range(7, 24)

# These take the place of the above where every operand is a constant.
CONSTANT_OPERATORS = constants.FOLDED
