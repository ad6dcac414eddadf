"""What a caller may change about a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from nesalc.ir.exact import Array


@dataclass(frozen=True)
class Measure:
    """An expression and a formula in the names of a property, to take the place of its postcondition."""

    of: str
    where: str | None = None


@dataclass(frozen=True)
class CompileOptions:
    """Names that the program lacks are ignored: the caller judges them over all its files."""

    defines: Mapping[str, str] = field(default_factory=dict)  # An expression for a `const`, or else a path.
    only: str | None = None
    models: Mapping[str, bytes] = field(default_factory=dict)
    arrays: Mapping[str, Array] = field(default_factory=dict)
    pinned: Mapping[str, Fraction] = field(default_factory=dict)  # For a `const` or a family's variable.
    sample: int | None = None  # Compile only this many instances of each family, as an editor does.
    measure: Measure | None = None
    # Networks whose weights will change. No call of one is folded, or merged with another's.
    changing: Sequence[str] = ()
    arithmetic: str = "real"
