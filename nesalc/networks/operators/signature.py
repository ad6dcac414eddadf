"""The versions, attributes and attribute values of an operator that its translation knows.

A signature lists the operator's versions, each with the attributes that it adds or, after `-`, drops:
`"1 axes keepdims?; 11; 18 -axes mode=DCR|CRD"`. An attribute takes any value, 0 or 1 (`?`), or those after `=`.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from nesalc.networks.operators.operation import UnsupportedError


@cache
def versions(signature: str) -> dict[int, dict[str, list[str]]]:
    """For each version, its attributes and their values; none stands for any."""
    known: dict[str, list[str]] = {}
    table = {}
    for version, *changes in map(str.split, signature.split(";")):
        for change in changes:
            name, _, values = change.replace("?", "=0|1").partition("=")
            if name.startswith("-"):
                del known[name[1:]]
            else:
                known[name] = values.split("|") if values else []
        table[int(version)] = dict(known)
    return table


def check_signature(signature: str, opset: int, newest: int, attributes: Mapping[str, Any]) -> int:
    """The operator's own version in this opset."""
    table = versions(signature)
    if opset > newest:
        raise UnsupportedError(
            f"opset {opset} is newer than {newest}, the last that is known", "export the model with an older opset"
        )
    if opset < min(table):
        raise UnsupportedError(
            f"it is known from opset {min(table)} on, not in opset {opset}", "export the model with a newer opset"
        )
    version = max(each for each in table if each <= opset)
    for name, value in attributes.items():
        if name not in table[version]:
            raise UnsupportedError(f"the attribute `{name}` is not known in version {version} of the operator")
        allowed = table[version][name]
        for each in (value if isinstance(value, list) else [value]) if allowed else ():
            if str(each) not in allowed:
                listed = ", ".join(f"`{choice}`" for choice in allowed if choice)
                raise UnsupportedError(f"`{each}` is not supported as its `{name}`, only {listed}")
    return version
