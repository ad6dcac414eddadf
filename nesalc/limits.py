"""Limits on input, far above real use. docs/limits.md lists them for users."""

NESTING = 100
TENSOR_ELEMENTS = 10_000_000
LITERAL_EXPONENT = 400
INSTANCES = 1_000_000
DECOMPRESSED_BYTES = 256 * 2**20
