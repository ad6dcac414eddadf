"""Computing in floats: where the arrays live, and what rounding can do to them."""
