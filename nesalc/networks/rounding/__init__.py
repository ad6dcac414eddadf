"""A model as a runtime computes it: each node's real result, plus noise that covers its rounding."""
