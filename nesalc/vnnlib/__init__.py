"""VNN-LIB 1.0 and 2.0 queries, and VNN-COMP's tables of them, as instances."""

from nesalc.vnnlib.document import read_document
from nesalc.vnnlib.instances import Row, read_instances
from nesalc.vnnlib.query import read_query

__all__ = ["Row", "read_document", "read_instances", "read_query"]
