"""Sound bounds on the values of a graph."""
