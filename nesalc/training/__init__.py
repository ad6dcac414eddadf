"""Properties as PyTorch losses, and `nesalc repair`. Call `require_torch` before importing a module of this package."""

from importlib.util import find_spec

from nesalc.diagnostics import InputError


def require_torch(needed_by: str) -> None:
    if find_spec("torch") is None:
        raise InputError.at(None, f"{needed_by} needs PyTorch", "install it with `pip install 'nesalc[torch]'`")
