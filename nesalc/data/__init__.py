"""Users' files: bytes, text, numerals, tables and arrays."""
