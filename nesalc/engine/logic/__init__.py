"""Formulas as clauses over linear rows, decided in rationals by propagation and by learning from conflicts."""
