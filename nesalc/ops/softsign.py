"""z / (1 + |z|)."""

from nesalc.ir.exact import Exact
from nesalc.ops.squashes import squash

OPERATORS = {
    "softsign": lambda op: squash(
        onnx="Softsign",
        least=-1,
        steepest=1,
        function=lambda xp, z: z / (1 + abs(z)),
        derivative=lambda xp, z: (1 + abs(z)) ** -2,
        with_slope=lambda xp, slope: slope**-0.5 - 1,
        rational=lambda z: z / (Exact.of(1) + z.maximum(-z)),
    )
}
