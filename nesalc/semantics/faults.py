"""How compilation fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from nesalc.diagnostics import Diagnostic, InputError


class Fault(Exception):
    """An error that has no place yet. The evaluator gives it that of the expression at hand."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        self.message, self.hint = message, hint


class Log:
    """Diagnostics in the order found, each once."""

    def __init__(self) -> None:
        self._found: dict[Diagnostic, None] = {}
        self._interrupted = False

    def add(self, *diagnostics: Diagnostic) -> None:
        self._found.update(dict.fromkeys(diagnostics))

    @contextmanager
    def recovering(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._interrupted = True
            self.add(*error.diagnostics)

    def raise_if_interrupted(self) -> None:
        if self._interrupted:
            raise InputError(*self._found)

    def of(self, severity: str) -> tuple[Diagnostic, ...]:
        return tuple(each for each in self._found if each.severity == severity)


def already_reported() -> InputError:
    """Abandons an expression that uses something faulty, without a second message."""
    return InputError()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
