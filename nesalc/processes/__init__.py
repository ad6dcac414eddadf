"""Child processes, and what travels to them."""
