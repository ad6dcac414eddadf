"""The modules of the standard library, each parsed once."""

from functools import cache

from nesalc.syntax import ast
from nesalc.syntax.parser import ParsedFile, parse
from nesalc.syntax.resources import STANDARD_LIBRARY
from nesalc.syntax.source import Source


@cache
def module_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in STANDARD_LIBRARY.glob("*.nesal")))


@cache
def parsed_module(name: str) -> tuple[Source, ParsedFile]:
    source = Source.read(STANDARD_LIBRARY / f"{name}.nesal")
    return source, parse(source)


def module_defining(name: str) -> str | None:
    for module in module_names():
        if any(
            isinstance(each, ast.Named) and each.name.text == name for each in parsed_module(module)[1].declarations
        ):
            return module
    return None
