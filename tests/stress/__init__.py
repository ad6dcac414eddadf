"""Random queries through every backend, pass and target, judged by an exact oracle."""
