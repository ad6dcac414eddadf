"""Establishing exactly that one formula implies another that differs from it only in its constants."""

import hashlib
from dataclasses import dataclass
from typing import Self

from nesalc.ir import build
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Atom, Formula


@dataclass(frozen=True)
class Profile:
    """A formula as a digest of its structure and linear parts, and each atom's offset and strictness."""

    key: bytes  # The formula's own.
    skeleton: bytes
    atoms: tuple[tuple[Exact, bool], ...]

    @classmethod
    def of(cls, formula: Formula) -> Self:
        digest = hashlib.sha256()
        atoms: list[tuple[Exact, bool]] = []
        numbers: dict[Formula, int] = {}

        def visit(part: Formula) -> int:
            if part not in numbers:
                if isinstance(part, Atom):
                    terms, offset = build.affine_parts(part.node)
                    atoms.append((offset, part.strict))
                    shape: object = part.every, offset.size, [(matrix.key, node.key) for matrix, node in terms]
                else:
                    shape = type(part).__name__, [visit(each) for each in part.parts]
                digest.update(repr(shape).encode())
                numbers[part] = len(numbers)
            return numbers[part]

        visit(formula)
        return cls(formula.key, digest.digest(), tuple(atoms))

    def implies(self, other: Self) -> bool:
        """True only if every input that satisfies this formula satisfies the other.

        Formulas have no negation, so it is enough that each atom implies its counterpart.
        """
        pairs = zip(self.atoms, other.atoms, strict=True)
        return self.skeleton == other.skeleton and all(_atom_implies(*mine, *theirs) for mine, theirs in pairs)


def _atom_implies(offset: Exact, strict: bool, other_offset: Exact, other_strict: bool) -> bool:
    """Whether `t + offset` below zero makes `t + other_offset` so, element by element."""
    needs_gap = other_strict and not strict
    if offset.key == other_offset.key:
        return not needs_gap
    if (offset.floats < other_offset.floats).any():  # Rounding keeps order, so doubles can say no.
        return False
    return bool(((offset - other_offset).signs() >= int(needs_gap)).all())
