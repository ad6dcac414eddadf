"""The built-in search: attack, bounds, and branch and bound."""
