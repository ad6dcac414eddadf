"""Limits on input, far above real use. docs/limits.md lists them for users."""

NESTING = 100
TENSOR_ELEMENTS = 10_000_000
VARYING_ELEMENTS = 4_000_000  # Of an input, or a tensor joined from what depends on one.
LITERAL_EXPONENT = 400
INSTANCES = 1_000_000
DECOMPRESSED_BYTES = 256 * 2**20
NETWORK_BYTES = 2 * 2**30  # The most that one ONNX message holds.
UNROLLED_NODES = 200_000  # Of a model, with its loops and functions written out.
PROGRAM_CHARACTERS = 10_000_000
LITERAL_DIGITS = 1_000
NUMBER_DIGITS = 10_000  # Of a computed numerator or denominator.
EXPANSION = 2_000_000  # Operations in one constant or instance, with definitions and generators written out.
DATA_ELEMENTS = 100_000_000
STEPS = 100_000  # Of one `iterate` or `scan`.
POWER = 1_000  # The exponent of what is not a rational constant.
TREE_DEPTH = 4096
