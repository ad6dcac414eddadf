"""Seed a small error in each file that a proof rests on. The exit status is 1 unless the planted cases notice all."""

import argparse
import gc
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType

import nesalc
from nesalc import ops
from tests.stress.planted.errors import ERRORS, EXEMPT, PACKAGES
from tests.stress.planted.trial import run_trial

_SOURCE = Path(nesalc.__file__).parent


def _codes(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _swap(old, new):
    replacements = dict(zip(_codes(old), _codes(new), strict=True))
    for function in gc.get_objects():
        if type(function) is FunctionType and function.__code__.co_filename == old.co_filename:
            function.__code__ = replacements.get(function.__code__, function.__code__)
    ops.of.cache_clear()


@contextmanager
def seeded(error):
    """The functions of the file run as if it had the error. Nothing on disk changes."""
    path = import_module(
        "nesalc." + error.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    ).__file__
    text = Path(path).read_text(encoding="utf-8")
    if text.count(error.right) != 1:
        raise LookupError(f"`{error.right}` is not in {error.file} just once")
    right, wrong = (compile(each, path, "exec") for each in (text, text.replace(error.right, error.wrong)))
    _swap(right, wrong)
    try:
        yield
    finally:
        _swap(wrong, right)


def first_notice(error, seeds):
    """The first finding of a wrong answer that is gone without the error. A crash does not count."""
    for seed in seeds:
        with seeded(error):
            finding = run_trial(seed, error.check, **error.wishes)
        if finding.fault and not finding.is_crash and not run_trial(seed, error.check, **error.wishes).fault:
            return finding
    return None


def files_without_an_error():
    files = {path.relative_to(_SOURCE).as_posix() for package in PACKAGES for path in (_SOURCE / package).glob("*.py")}
    with_code = {
        file for file in files if "\ndef " in (text := (_SOURCE / file).read_text("utf-8")) or "class " in text
    }
    return sorted(with_code - {error.file for error in ERRORS} - set(EXEMPT))


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.stress.planted.seeding", description=__doc__)
    parser.add_argument("files", nargs="*", help="only those whose path in nesalc/ starts so, such as bounds/")
    parser.add_argument("--cases", type=int, default=300, help="the most to try for each error")
    args = parser.parse_args(arguments)
    errors = [error for error in ERRORS if error.file.startswith(tuple(args.files or [""]))]
    missed, forgotten = 0, files_without_an_error()
    for error in errors:
        try:
            finding = first_notice(error, range(args.cases))
            outcome = f"case {finding.seed}: {finding.fault[:60]}" if finding else "NOT NOTICED"
        except LookupError as stale:
            finding, outcome = None, f"NOT SEEDED: {stale}"
        missed += finding is None
        print(f"{error.file:26}{error.what:52}{outcome}", flush=True)
    for file in forgotten:
        print(f"{file:26}has no error, and no reason for having none")
    print(f"{len(errors) - missed} of {len(errors)} errors in {len({error.file for error in errors})} files noticed")
    return int(bool(missed or forgotten))


if __name__ == "__main__":
    sys.exit(main())
