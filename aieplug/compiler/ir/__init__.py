"""LLVM IR as small mutable objects, and what every stage of the compiler does with it.

    types, values, intrinsics, kernel   what it is
    builder, folding, editing           making and changing it
    narrowing                           64-bit arithmetic in 32 bits, where that is enough
    flow, linear, ranges                analyses: loops, sums and intervals
    text/                               to and from LLVM's text
    optimiser, host                     LLVM's passes, and running on the host

The last two are not imported here, since they load LLVM.
"""

from aieplug.compiler.ir.builder import Builder
from aieplug.compiler.ir.flow import Dominators, Loop, natural_loops, reverse_postorder
from aieplug.compiler.ir.kernel import Parameter, ScalarKernel
from aieplug.compiler.ir.text.printer import FunctionPrinter, print_function, print_module
from aieplug.compiler.ir.text.reader import read_module
from aieplug.compiler.ir.types import (
    BF16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    PTR,
    VOID,
    Type,
    integer,
)
from aieplug.compiler.ir.values import (
    BINARY,
    CASTS,
    Argument,
    Block,
    Constant,
    ConstantVector,
    Function,
    Global,
    Instruction,
    Module,
    SourceLine,
    Symbol,
    Undefined,
    Unsupported,
    Value,
)

__all__ = [
    "BF16",
    "BINARY",
    "CASTS",
    "F32",
    "F64",
    "I1",
    "I8",
    "I16",
    "I32",
    "I64",
    "PTR",
    "VOID",
    "Argument",
    "Block",
    "Builder",
    "Constant",
    "ConstantVector",
    "Dominators",
    "Function",
    "FunctionPrinter",
    "Global",
    "Instruction",
    "Loop",
    "Module",
    "Parameter",
    "ScalarKernel",
    "SourceLine",
    "Symbol",
    "Type",
    "Undefined",
    "Unsupported",
    "Value",
    "integer",
    "natural_loops",
    "print_function",
    "print_module",
    "read_module",
    "reverse_postorder",
]
