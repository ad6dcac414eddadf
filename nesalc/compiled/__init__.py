"""Loops that are compiled for the processor at hand when first used. LLVM comes as a wheel: no compiler is needed."""
