"""Proving a rule, or the widest part of it that can be proved."""
