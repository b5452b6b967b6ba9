"""The most that one tile can do in a cycle. docs/reference/roofline.md gives the sources."""

import re
from functools import cache

from aieplug.arch import registers
from aieplug.arch.devices import BANK_BYTES, Device
from aieplug.arch.multiplies import AIE2P_BLOCK_SHAPES, dense_shapes
from aieplug.arch.shapes import Shape
from aieplug.errors import UsageError

LEVELS = ("host", "memory tile", "tile memory", "core")

_DMAS = {"host": registers.SHIM, "memory tile": registers.MEMORY, "tile memory": registers.COMPUTE}
_LOAD_UNITS = 2
_SIGNIFICAND_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
_INTEGER = re.compile(r"u?int(4|8|16|32|64)")
_TYPE_NAMES = "int4 to int64, uint4 to uint64, bfloat16, float16 to float64 and bfp16"


def bytes_a_cycle(device: Device, level: str) -> tuple[int, int]:
    """What one tile can read, and at the same time write, at one of `LEVELS`."""
    if level == "core":
        access = 2 * BANK_BYTES[device.isa]  # a load or a store spans a pair of banks
        return _LOAD_UNITS * access, access
    each_way = _DMAS[level].channels * 4 * device.stream_words
    return each_way, each_way


@cache
def macs_a_cycle(device: Device, operands: str) -> float:
    """One core's peak for operands such as "int16xint8", or "int8" for two alike.

    Operands wider than any multiply's count as the partial products that make them up.
    """
    a, _, b = operands.partition("x")
    b = b or a
    if a == b == "bfp16":
        if device.isa == "aie2":
            raise UsageError(f"{device.name} has no bfp16 multiply")
        return max(map(_products, AIE2P_BLOCK_SHAPES.values()))
    wide, narrow = sorted((_bits(a, operands), _bits(b, operands)), reverse=True)
    if a in _SIGNIFICAND_BITS or b in _SIGNIFICAND_BITS:
        most = max(map(_products, dense_shapes(device.isa, floating=True).values()))
        piece = _SIGNIFICAND_BITS["bfloat16"]
        return most / (_pieces(wide, piece) * _pieces(narrow, piece))
    return max(
        _products(shape) / (_pieces(wide, shape.a_bits) * _pieces(narrow, shape.b_bits))
        for shape in dense_shapes(device.isa, floating=False).values()
    )


def _bits(name: str, operands: str) -> int:
    if integer := _INTEGER.fullmatch(name):
        return int(integer[1])
    if name not in _SIGNIFICAND_BITS:
        raise UsageError(
            f"no peak is known for {operands!r}: the types are {_TYPE_NAMES}, "
            "alone or as a pair such as 'int16xint8'"
        )
    return _SIGNIFICAND_BITS[name]


def _pieces(bits: int, piece: int) -> int:
    return -(-bits // piece)


def _products(shape: Shape) -> int:
    return shape.layout.lanes * shape.layout.terms
