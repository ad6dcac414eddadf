"""Kernels: Python functions that run once, on symbols, and leave machine code behind.

A kernel computes on *vectors* of one cache line, whose lanes are independent columns. Indices are not checked.
Its arithmetic is IEEE's, except that a product and a sum may fuse.
"""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir

from nesalc.ir.exact import Array

_LINE = 64
_WHOLE = ir.IntType(64)
_ELEMENTS = {"f": ir.FloatType(), "d": ir.DoubleType(), "i": ir.IntType(32)}  # By NumPy's codes.
_COMPILING = threading.Lock()


def lanes_of(dtype: Any) -> int:
    return _LINE // int(np.dtype(dtype).itemsize)


def vectors(*shape: int, dtype: Any = np.float32) -> Array:
    """Zeros, with a last axis of lanes that never straddles two cache lines."""
    size = math.prod(shape) * _LINE
    memory = np.zeros(size + _LINE, np.uint8)
    start = -memory.ctypes.data % _LINE
    return np.reshape(memory[start : start + size].view(dtype), (*shape, lanes_of(dtype)))


def _arithmetic(name: str) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        builder, operands = self.code.builder, (self.held, self.alike(other))
        if self.is_whole:
            return Value(self.code, getattr(builder, name)(*operands))
        return Value(self.code, getattr(builder, "f" + name)(*operands, flags=["contract"]))

    return method


def _comparison(symbol: str) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        compare = self.code.builder.icmp_signed if self.is_whole else self.code.builder.fcmp_ordered
        return Value(self.code, compare(symbol, self.held, self.alike(other)))

    return method


@dataclass(frozen=True)
class Value:
    """A whole number or a vector, or the truth of a comparison of either."""

    code: Code
    held: Any

    @property
    def is_whole(self) -> bool:
        return isinstance(self.held.type, ir.IntType)

    def alike(self, other: Value | float) -> Any:
        return other.held if isinstance(other, Value) else ir.Constant(self.held.type, other)

    __add__, __sub__, __mul__, __truediv__ = map(_arithmetic, ("add", "sub", "mul", "div"))
    __lt__, __gt__ = map(_comparison, "<>")

    def __and__(self, other: Value) -> Value:
        return Value(self.code, self.code.builder.and_(self.held, other.held))

    def choose(self, then: Value, otherwise: Value | float) -> Value:
        return Value(self.code, self.code.builder.select(self.held, then.held, then.alike(otherwise)))

    def at_least(self, other: Value | float) -> Value:
        return (self > other).choose(self, other)

    def at_most(self, other: Value | float) -> Value:
        return (self < other).choose(self, other)

    def is_not_zero(self) -> Value:
        """The whole number 1 if some lane is not zero, and else 0. NaN is not zero."""
        builder = self.code.builder
        bits = builder.bitcast(builder.fcmp_unordered("!=", self.held, self.alike(0)), ir.IntType(self.code.lanes))
        return Value(self.code, builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), _WHOLE))

    def __abs__(self) -> Value:
        return self._intrinsic("fabs")

    def sqrt(self) -> Value:
        return self._intrinsic("sqrt")

    def _intrinsic(self, name: str) -> Value:
        kind, builder = self.held.type, self.code.builder
        name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        function = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(kind, [kind]))
        return Value(self.code, builder.call(function, [self.held]))


@dataclass(frozen=True)
class Memory:
    """An array. Of whole numbers, each element is one `Value`; of floats, each vector is."""

    code: Code
    address: Any

    def __add__(self, elements: Value | int) -> Memory:
        offset = elements.held if isinstance(elements, Value) else _WHOLE(elements)
        return Memory(self.code, self.code.builder.gep(self.address, [offset]))

    def _vector(self, index: Value | int) -> Any:
        return self.code.builder.bitcast((self + index * self.code.lanes).address, self.code.vector.as_pointer())

    def __getitem__(self, index: Value | int) -> Value:
        builder = self.code.builder
        if isinstance(self.address.type.pointee, ir.IntType):
            return Value(self.code, builder.sext(builder.load((self + index).address), _WHOLE))
        return Value(self.code, builder.load(self._vector(index), align=1))

    def __setitem__(self, index: Value | int, value: Value) -> None:
        builder = self.code.builder
        if value.is_whole:
            builder.store(builder.trunc(value.held, self.address.type.pointee), (self + index).address)
        else:
            builder.store(value.held, self._vector(index), align=1)

    def spread(self, index: Value | int) -> Value:
        """One float, in every lane."""
        builder, kind = self.code.builder, self.code.vector
        first = builder.insert_element(kind(ir.Undefined), builder.load((self + index).address), _WHOLE(0))
        everywhere = ir.VectorType(ir.IntType(32), kind.count)(None)
        return Value(self.code, builder.shuffle_vector(first, kind(ir.Undefined), everywhere))


class Code:
    def __init__(self, builder: Any, dtype: str) -> None:
        self.builder, self.lanes = builder, lanes_of(dtype)
        self.vector = ir.VectorType(_ELEMENTS[dtype], self.lanes)

    def constant(self, number: float) -> Value:
        return Value(self, ir.Constant(self.vector, number))

    def zeros(self, count: int) -> Memory:
        """Variables, which end up in registers."""
        with self.builder.goto_entry_block():
            room = self.builder.alloca(ir.ArrayType(self.vector, count))
        memory = Memory(self, self.builder.bitcast(room, self.vector.element.as_pointer()))
        for index in range(count):
            memory[index] = self.constant(0)
        return memory

    @contextmanager
    def loop(self, start: Value | int, stop: Value) -> Iterator[Value]:
        builder, before = self.builder, self.builder.block
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        index = Value(self, builder.phi(_WHOLE))
        index.held.add_incoming(stop.alike(start), before)
        builder.cbranch((index < stop).held, body, after)
        builder.position_at_end(body)
        yield index
        index.held.add_incoming((index + 1).held, builder.block)
        builder.branch(test)
        builder.position_at_end(after)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.held):
            yield


class Kernel:
    """Decorates a function of a `Code`, a `Memory` for each array and a `Value` for each whole number."""

    def __init__(self, body: Callable[..., None]) -> None:
        self._body = body
        self._compiled: dict[tuple[str, ...], tuple[Callable[..., None], Any]] = {}

    def bind(self, *arguments: Array | int) -> Callable[[], None]:
        """The call with these arguments. It runs without the interpreter's lock, and keeps the arrays alive."""
        kinds = tuple(each.dtype.char if isinstance(each, np.ndarray) else "" for each in arguments)
        if not all(each.flags.c_contiguous for each in arguments if isinstance(each, np.ndarray)):
            raise ValueError("a kernel reads its arrays in row order")
        with _COMPILING:
            if kinds not in self._compiled:
                self._compiled[kinds] = _compile(self._trace(kinds), kinds)
        passed = (each.ctypes.data_as(ctypes.c_void_p) if isinstance(each, np.ndarray) else each for each in arguments)
        return partial(self._compiled[kinds][0], *passed)

    def _trace(self, kinds: tuple[str, ...]) -> str:
        (dtype,) = {"f", "d"}.intersection(kinds)  # All floats are of one type.
        signature = ir.FunctionType(ir.VoidType(), [_ELEMENTS[k].as_pointer() if k else _WHOLE for k in kinds])
        function = ir.Function(ir.Module(), signature, "kernel")
        code = Code(ir.IRBuilder(function.append_basic_block()), dtype)
        start = function.append_basic_block()
        code.builder.branch(start)
        code.builder.position_at_end(start)
        self._body(code, *((Memory if k else Value)(code, each) for k, each in zip(kinds, function.args, strict=True)))
        code.builder.ret_void()
        return str(function.module)


def _compile(text: str, kinds: tuple[str, ...]) -> tuple[Callable[..., None], Any]:
    """The function, and the owner of its memory."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    module, passes = binding.parse_assembly(text), binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *(ctypes.c_void_p if kind else ctypes.c_int64 for kind in kinds))
    return prototype(engine.get_function_address("kernel")), engine
