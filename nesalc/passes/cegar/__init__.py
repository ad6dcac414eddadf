"""Abstraction refinement: merge similar neurons, solve the smaller query, and split them again where it misleads."""

from nesalc.passes.cegar.loop import Cegar, abstract_query
from nesalc.passes.cegar.samples import InputSet

__all__ = ["Cegar", "InputSet", "abstract_query"]
