"""What a target is given and what it returns, and the text that all targets write alike."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from nesalc.diagnostics import Diagnostic, InputError, Span
from nesalc.ir.nodes import Op
from nesalc.ir.query import Instance
from nesalc.lower.places import locate
from nesalc.lower.solver_query import SolverQuery


@dataclass(frozen=True)
class Job:
    instance: Instance
    target: str
    header: tuple[str, ...]  # Lines for a comment at the top.

    def refuse(self, what: str, hint: str, span: Span | None = None) -> NoReturn:
        message = f"`{self.instance.property}` cannot be written for the target `{self.target}`: {what}"
        raise InputError.at(span or self.instance.span, message, hint)

    def warning(self, message: str, hint: str | None = None) -> Diagnostic:
        return Diagnostic(message, self.instance.span, hint, "warning")

    def refuse_operator(self, op: Op, why: str = "") -> NoReturn:
        words, span = locate(op, self.instance.query)
        hint = "`smtlib` takes polynomials, quotients, roots and steps; `vnnlib` the operators of ONNX"
        if "network" in words:
            hint = 'cut the network before it with `to "TENSOR"`, or use the target `vnnlib2`'
        self.refuse(f"it depends on the value of {words}{why}", hint, span)

    def exact(self, problem: SolverQuery) -> SolverQuery:
        """Refuses a problem that lowering would relax."""
        for curve in problem.without_selects(bounded=False).curves:
            self.refuse_operator(curve.op)
        return problem


@dataclass(frozen=True)
class TargetFiles:
    query: str
    models: tuple[tuple[str, bytes], ...] = ()  # ONNX files, with the query's names for them.
    warnings: tuple[Diagnostic, ...] = ()


def comment(marker: str, lines: Iterable[str]) -> str:
    """No character of a user's text can end the comment."""
    return "".join(f"{marker} {line.encode('unicode_escape').decode()}\n" for line in lines)


def identifiers(names: Iterable[str], prefix: str = "", also: str = "") -> list[str]:
    """Distinct names in ASCII letters, digits, `_` and `also`. They differ even on a disk that ignores case."""
    foreign = re.compile(f"[^A-Za-z0-9_{re.escape(also)}]")
    taken: dict[str, str] = {}
    for name in names:
        base = unique = prefix + foreign.sub(lambda found: "_" if found[0].isascii() else f"u{ord(found[0]):x}", name)
        number = 1
        while unique.lower() in taken:
            number += 1
            unique = f"{base}_{number}"
        taken[unique.lower()] = unique
    return list(taken.values())
