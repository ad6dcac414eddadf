"""The meaning of each ONNX operator. To add one, write a function of an `Operation` and give it a row in a table.

The `OPERATORS` of every file in this package count.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib import import_module

from nesalc.networks.operators import constants
from nesalc.networks.operators.operation import ML_DOMAIN, RUNTIME_DOMAIN, Operator

# A file is imported once a name is not in those before it, so a plain network needs only the first few.
_COMMONEST = ("constants", "arithmetic", "products", "activations", "layout", "convolution", "curves", "pooling")


@cache
def _table(family: str) -> dict[str, Operator]:
    return getattr(import_module(f"{__name__}.{family}"), "OPERATORS", {})


def tables() -> Iterator[dict[str, Operator]]:
    yield from map(_table, _COMMONEST)
    yield from map(_table, _other_families())


@cache
def _other_families() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if module.name not in _COMMONEST]


@lru_cache(maxsize=512)
def _table_of(name: str) -> dict[str, Operator]:
    return next((table for table in tables() if name in table), {})


class _Catalogue(Mapping[str, Operator]):
    def __getitem__(self, name: str) -> Operator:
        return _table_of(name)[name]

    def __iter__(self) -> Iterator[str]:
        return (name for table in tables() for name in table)

    def __len__(self) -> int:
        return sum(map(len, tables()))


OPERATORS: Mapping[str, Operator] = _Catalogue()

# These take the place of the above where every operand is a constant.
CONSTANT_OPERATORS = constants.FOLDED

# The newest opset of each domain that the signatures follow.
DOMAINS = {"": 28, ML_DOMAIN: 5, RUNTIME_DOMAIN: 1}
OPSETS = range(7, DOMAINS[""] + 1)
