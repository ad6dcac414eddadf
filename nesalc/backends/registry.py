"""The backends by name. Each is imported only when chosen, since solvers are slow to load."""

from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from nesalc.diagnostics import InputError, did_you_mean
from nesalc.outcome import Backend


class _Solver(NamedTuple):
    module: str  # In this package.
    factory: str
    arguments: tuple[str, ...]
    needs: str  # A module that may be absent.
    advice: str


# These take the device and the choice of differential bounds.
_ENGINES = {"auto": "Auto", "native": "Native"}

_SOLVERS = {
    "milp": _Solver("milp", "Milp", (), "highspy", "run `pip install highspy`"),
    "marabou": _Solver(
        "marabou", "Marabou", (), "maraboupy", "run `pip install maraboupy`, which has wheels up to Python 3.11"
    ),
    "z3": _Solver("smt", "Smt", ("z3",), "z3", "run `pip install z3-solver`"),
    "cvc5": _Solver("smt", "Smt", ("cvc5",), "cvc5", "run `pip install cvc5`"),
}

BACKEND_NAMES = (*_ENGINES, *_SOLVERS)
COMMAND_PREFIX = "command:"  # What follows is a program with the VNN-LIB standard's `verify`.


def make_backend(name: str, device: str = "cpu", differential: bool = True) -> Backend:
    if name in _ENGINES:
        return _construct(name, _ENGINES[name], device, differential)
    if name.startswith(COMMAND_PREFIX):
        from nesalc.backends.command import Command

        return Command.of(name, name.removeprefix(COMMAND_PREFIX))
    if name not in _SOLVERS:
        hint = did_you_mean(name, BACKEND_NAMES) or f"choose from {', '.join(BACKEND_NAMES)} or {COMMAND_PREFIX}PROGRAM"
        raise InputError.at(None, f"there is no backend `{name}`", hint)
    solver = _SOLVERS[name]
    if find_spec(solver.needs) is None:
        raise InputError.at(None, f"the solver for the backend `{name}` is not installed", solver.advice)
    return _construct(solver.module, solver.factory, *solver.arguments)


def _construct(module: str, factory: str, *arguments: object) -> Backend:
    backend: Backend = getattr(import_module(f"nesalc.backends.{module}"), factory)(*arguments)
    return backend
