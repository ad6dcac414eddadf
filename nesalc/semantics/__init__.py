"""Names, network bindings, shapes and constants: from a syntax tree to instances."""

from nesalc.semantics.options import CompileOptions
from nesalc.semantics.program import Compilation, compile_program
from nesalc.syntax.source import Source

__all__ = ["Compilation", "CompileOptions", "Source", "compile_program"]
