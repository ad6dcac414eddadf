"""A compiler and verifier for properties of neural networks."""
