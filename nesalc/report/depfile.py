"""The files that a run read, as a rule for Make or Ninja."""

import re
from collections.abc import Iterable
from pathlib import Path


def render_depfile(target: Path, dependencies: Iterable[Path]) -> str:
    names = list(dict.fromkeys(map(_escaped, dependencies)))
    rule = " \\\n  ".join([f"{_escaped(target)}:", *names])
    # With a rule of its own, a file that has since been removed causes a new run and not an error.
    return "\n".join([rule, "", *(f"{name}:" for name in names), ""])


def _escaped(path: Path) -> str:
    return re.sub(r"([ #]|:(?!/))", r"\\\1", path.as_posix()).replace("$", "$$")
