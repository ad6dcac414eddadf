"""The files that a run read, as a rule for Make or Ninja."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from nesalc.diagnostics import InputError, Span

# No escape for these suits both tools. Make reads them as an assignment, a recipe, a wildcard, a home folder or a
# member of an archive, and Ninja as the end of the name.
_UNREADABLE = re.compile(r"""[\x00-\x1f\x7f=;|*?\[\\"'`&<>^]|^~|[ :)]$""")
_DIRECTIVES = ("define", "undefine")


def render_depfile(target: Path, dependencies: Iterable[Path]) -> bytes:
    """Names keep the bytes that the file system has. Raises `InputError` for one that a tool would misread."""
    if "%" in target.as_posix():
        raise _refusal(target, "%")
    names = list(dict.fromkeys(map(_escaped, dependencies)))
    rule = " \\\n  ".join([f"{_escaped(target)}:", *names])
    # With a rule of its own, a file that has since been removed causes a new run and not an error.
    own_rules = [f"{name}:" for name in names if "%" not in name]
    return os.fsencode("\n".join([rule, "", *own_rules, ""]))


def _escaped(path: Path) -> str:
    name = path.as_posix()
    if found := _UNREADABLE.search(name):
        raise _refusal(path, found[0])
    drive, rest = name[: len(path.drive)], name[len(path.drive) :]
    return ("./" if name in _DIRECTIVES else drive) + re.sub("([ #:])", r"\\\1", rest).replace("$", "$$")


def _refusal(path: Path, character: str) -> InputError:
    shown = f"`{character}`" if character.isprintable() else ascii(character)
    message = f"a depfile cannot name this file: Make or Ninja would misread the {shown} in its path"
    return InputError.at(Span(str(path)), message, "rename it, or reach it through a link with a plainer name")
