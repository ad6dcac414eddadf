"""Whole numbers, trees, steps, logic, and margins of zero: what planes around a continuous function cannot settle."""
