"""Arrays in a tile's memory: their elements' addresses, and the indices that cannot be right."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import numbers
from aieplug.compiler.frontends.python.bounds import Bounds
from aieplug.compiler.frontends.python.known_values import MOST_ITEMS, is_long_range, leaves
from aieplug.compiler.frontends.python.numbers import BOOL, INT32, MAYBE, SURELY, DType, Number
from aieplug.compiler.frontends.python.source import Refusal
from aieplug.compiler.ir import intrinsics

_TOO_LARGE = "this table is too large for a tile: pass it as an argument"


@dataclass(frozen=True, eq=False)
class Array:
    """With the shape (), one element."""

    name: str
    pointer: ir.Value
    dtype: DType
    shape: tuple[int, ...]
    why_read_only: str = ""
    weak: bool = False  # made from a list of Python's numbers
    bounds: Bounds | None = None  # of those, if they are ints
    offsets: Any = None  # samples of where it starts in an argument, if it is part of one

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def form(self) -> Hashable:
        """What two arrays must share for one variable to be either."""
        return self.dtype, self.shape, self.weak, self.bounds

    @property
    def description(self) -> str:
        return f"an array: take one element, as in {self.name}[{', '.join('ijkl'[: self.ndim])}]"

    def at(self, builder: ir.Builder, indices: tuple[Any, ...], reached: Any) -> "Array":
        """An element, or a part such as a row. `reached` says which samples get here."""
        if len(indices) > self.ndim:
            raise Refusal(
                f"{self.name} has the shape {self.shape}, too few dimensions for {len(indices)} "
                "indices: pass an array with more, or work out one index"
            )
        offset: ir.Value = ir.Constant(ir.I32, 0)
        offsets = self.offsets
        for axis, index in enumerate(map(numbers.number, indices)):
            value = self._index(builder, axis, index, reached)
            stride = prod(self.shape[axis + 1 :]) * self.dtype.itemsize
            step = builder.binary("mul", value, stride, ["nsw"])
            offset = builder.binary("add", offset, step, ["nsw"])
            samples = index.samples
            offsets = None if offsets is None or samples is None else offsets + stride * samples
        pointer = builder.ptradd(self.pointer, offset, ["inbounds"])
        return replace(self, pointer=pointer, shape=self.shape[len(indices) :], offsets=offsets)

    def is_shared(self, size: tuple[int, ...]) -> bool:
        """Whether the work items along some dimension all have this element, in no set order."""
        if self.offsets is None:
            return False
        extents = np.shape(self.offsets)[::-1] + (1,) * len(size)
        return any(extent == 1 < count for extent, count in zip(extents, size, strict=False))

    def _index(self, builder: ir.Builder, axis: int, index: Number, reached: Any) -> ir.Value:
        if index.dtype.kind not in "iu":
            raise Refusal(f"an index must be an integer, not {index.dtype}: write int(x), or //")
        if index.literal is not None:
            index = numbers.number(int(index.literal))
            if not numbers.fits(index.bounds, INT32):
                raise Refusal(f"no array has an element {index.literal}")
        length, value = self.shape[axis], numbers.cast(builder, index, INT32).value
        from_end = index.span[1] < 0
        may_be_negative = index.samples is None and _may_count_from_the_end(index, length)
        if index.samples is not None:
            samples, reached = np.broadcast_arrays(index.samples, reached)
            place = samples + length * from_end
            may_be_negative = index.span[0] < 0 and (samples[reached == MAYBE] < 0).any().item()
            wrong = samples[(reached == SURELY) & ((place < 0) | (place >= length))]
            if wrong.size:
                raise Refusal(
                    f"this index reaches {max(wrong, key=abs)}, but {self.name} has 0 to "
                    f"{length - 1}{f' along axis {axis}' * (self.ndim > 1)}: guard it with `if`, "
                    "clamp it with min and max, or run a smaller size"
                )
        if from_end:
            return builder.binary("add", value, length)
        if not may_be_negative:
            return value
        if length & length - 1 == 0:
            return builder.binary("and", value, length - 1)
        return builder.intrinsic("umin", value, builder.binary("add", value, length))

    def load(self, builder: ir.Builder) -> Number:
        if self.dtype == BOOL:
            is_set = builder.compare("ne", builder.load(ir.I8, self.pointer), 0)
            return Number(is_set, BOOL, self.weak)
        value = builder.load(numbers.ir_type(self.dtype), self.pointer)
        return Number(value, self.dtype, self.weak, bounds=self.bounds)

    def store(self, builder: ir.Builder, x: Number) -> None:
        if self.why_read_only:
            raise Refusal(self.why_read_only)
        if self.shape:
            raise Refusal(f"a kernel assigns to one number at a time, not to {self.description}")
        value = numbers.implicitly(builder, x, self.dtype)
        stored = builder.cast("zext", value, ir.I8) if self.dtype == BOOL else value
        builder.store(stored, self.pointer)


def _may_count_from_the_end(index: Number, length: int) -> bool:
    """A counter that could be anything is taken to be in range, so that its steps stay regular."""
    if index.span[0] >= 0 or (index.weak and index.span[0] >= -length):
        return index.span[0] < 0
    pending, seen, is_loaded = [index.value], set(), False
    while pending:
        if isinstance(it := pending.pop(), ir.Instruction) and it not in seen:
            if it.op == "phi" or it.intrinsic == intrinsics.GLOBAL_ID:
                return False
            seen.add(it)
            is_loaded |= it.op == "load"
            pending += it.operands if it.op != "load" else []
    return is_loaded


def constant_array(module: ir.Module, name: str, values: Any) -> Array:
    """Put a captured array, or a sequence of constants, in the tile's memory."""
    if any(map(is_long_range, leaves(values))):
        raise Refusal(_TOO_LARGE)
    try:
        data = np.asarray(values)
        if data.dtype == numbers.FLOAT64 and not isinstance(values, np.ndarray):
            exact = np.asarray(values, object)
            if all(isinstance(each, int) for each in exact.flat):  # NumPy rounds some past 2**63
                data = exact.astype(numbers.UINT64)
    except (ValueError, OverflowError):
        data = np.asarray(None)
    if data.dtype == object or not data.ndim:
        raise Refusal(
            f"{name} needs an index that is a constant: to choose while running, make it an "
            "array, as in np.array([a, b], np.int32)"
        )
    if data.size > MOST_ITEMS:
        raise Refusal(_TOO_LARGE)
    weak = not any(isinstance(each, np.generic | np.ndarray) for each in leaves(values))
    bounds = (int(data.min()), int(data.max())) if weak and data.dtype.kind in "iu" else None
    if bounds:
        data = data.astype(numbers.holder(bounds))
    why = f"{name} is a constant: make a local copy with np.array({name}), or pass it as InOut"
    dtype = numbers.checked_dtype(data.dtype)
    pointer = constant_data(module, data.astype(dtype).tobytes(), align=64)
    return Array(name, pointer, dtype, data.shape, why, weak, bounds)


def constant_data(module: ir.Module, data: bytes, align: int) -> ir.Symbol:
    same = (item for item in module.globals.values() if (item.data, item.align) == (data, align))
    return module.add(next(same, ir.Global(f"constant.{len(module.globals)}", data, align)))
