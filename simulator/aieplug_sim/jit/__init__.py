"""Makes, keeps and loads host code.

`types` and `vector` are a NumPy-like builder, whose lines of LLVM IR go into a `function`.
`shifts` adds one operation that depends on the host, and `routines` sets long ones apart so that
they are compiled once. `engine` compiles and loads the result, which `cache` keeps on disk.
"""

from .function import Function
from .routines import return_if, routine
from .shifts import funnel
from .types import Type, boolean, f32, f64, i8, i16, i32, i64, integer, pointer, u8, u16, u32, u64
from .vector import Value, concatenate, constant, intrinsic, shuffle, where, zero_unless

__all__ = [
    "Function",
    "Type",
    "Value",
    "boolean",
    "concatenate",
    "constant",
    "f32",
    "f64",
    "funnel",
    "i8",
    "i16",
    "i32",
    "i64",
    "integer",
    "intrinsic",
    "pointer",
    "return_if",
    "routine",
    "shuffle",
    "u8",
    "u16",
    "u32",
    "u64",
    "where",
    "zero_unless",
]
