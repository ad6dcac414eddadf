"""Pickling instances for another process: without recursion, and with weights and models set apart."""

import hashlib
import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from nesalc.ir import graph
from nesalc.ir.exact import Exact
from nesalc.ir.nodes import Conv, Dense, Term
from nesalc.ir.query import Network

# Weights and model files by a digest of their content.
Bulk = Mapping[str, Exact | bytes]


@dataclass(frozen=True)
class Parcel:
    """A value that names its terms and its bulk by digest. Only our own processes make and open one."""

    content: bytes

    @classmethod
    def pack(cls, value: object) -> tuple[Self, Bulk]:
        survey = _Packer(io.BytesIO())
        survey.dump(value)
        order = graph.walk(survey.terms)
        packer = _Packer(stream := io.BytesIO())
        packer.dump(len(order))
        for term in order:  # Children first, so that no term's pickle holds another.
            if isinstance(term, Dense | Conv):
                packer.set_apart(term.weight, term.weight.key)
            packer.dump((type(term), vars(term)))
        packer.dump(value)
        return cls(stream.getvalue()), packer.bulk

    def open(self, bulk: Bulk) -> Any:
        opener = _Opener(self.content, bulk)
        for _ in range(opener.load()):
            kind, fields = opener.load()
            term = opener.known[fields["key"]] = object.__new__(kind)
            vars(term).update(fields)
        return opener.load()


class _Packer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.terms: list[Term] = []
        self.bulk: dict[str, Exact | bytes] = {}
        self._names: dict[int, str] = {}

    def set_apart(self, part: Exact | bytes, digest: bytes) -> None:
        self._names[id(part)] = digest.hex()
        self.bulk[digest.hex()] = part

    def persistent_id(self, value: object) -> str | bytes | None:
        if isinstance(value, Term):
            self.terms.append(value)
            return value.key
        if isinstance(value, Network) and id(value.onnx) not in self._names:
            self.set_apart(value.onnx, hashlib.sha256(value.onnx).digest())
        return self._names.get(id(value))


class _Opener(pickle.Unpickler):
    def __init__(self, content: bytes, bulk: Bulk) -> None:
        super().__init__(io.BytesIO(content))
        self.known: dict[Any, object] = dict(bulk)

    def persistent_load(self, name: str | bytes) -> object:
        return self.known[name]
