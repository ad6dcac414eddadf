"""Abstraction refinement: merge neurons or let noise stand for them, solve that, and refine where it misleads."""

from nesalc.passes.cegar.loop import Cegar, abstract_query
from nesalc.passes.cegar.samples import InputSet

__all__ = ["Cegar", "InputSet", "abstract_query"]
