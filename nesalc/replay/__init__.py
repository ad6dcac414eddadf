"""The judge of every witness."""
