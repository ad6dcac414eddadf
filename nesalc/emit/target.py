"""What a target is given and what it returns, and the text that all targets write alike."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from nesalc.diagnostics import Diagnostic, InputError
from nesalc.ir.query import Instance
from nesalc.lower.problem import Problem


@dataclass(frozen=True)
class Job:
    instance: Instance
    target: str
    header: tuple[str, ...]  # Lines for a comment at the top.

    def refuse(self, what: str, hint: str) -> NoReturn:
        message = f"`{self.instance.property}` cannot be written for the target `{self.target}`: {what}"
        raise InputError.at(self.instance.span, message, hint)

    def warning(self, message: str, hint: str | None = None) -> Diagnostic:
        return Diagnostic(message, self.instance.span, hint, "warning")

    def piecewise_linear_problem(self) -> Problem:
        problem = Problem.of(self.instance.query)
        for function in problem.without_selects(bounded=False).curves.values():
            hint = 'cut the network before it with `to "TENSOR"`, or use the target `vnnlib` or `vnnlib2`'
            self.refuse(f"it depends on the value of a {function}", hint)
        return problem


@dataclass(frozen=True)
class Product:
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
