"""`nesalc bound`: the proved range of an expression. Each end is a least value, of the expression or its negation."""
