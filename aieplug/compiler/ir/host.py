"""Runs IR on the host's processor, to test a stage of the compiler without those after it.

The host's pointers are wider than a tile's, so code that stores pointers or turns them into
integers cannot run here.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.builder import Builder
from aieplug.compiler.ir.optimiser import host_machine, verified
from aieplug.compiler.ir.text.printer import print_module
from aieplug.compiler.ir.text.reader import read_module
from aieplug.compiler.ir.types import I32, I64, PTR
from aieplug.compiler.ir.values import (
    Argument,
    Constant,
    Function,
    Global,
    Instruction,
    Module,
    Value,
)
from aieplug.errors import CompileError

# LLVM calls these to round to bfloat16, and not every C library has them.
_TO_BFLOAT = """
define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %nan = fcmp uno float %x, %x
  %word = select i1 %nan, i32 %quiet, i32 %rounded
  %half = trunc i32 %word to i16
  %result = bitcast i16 %half to bfloat
  ret bfloat %result
}
define bfloat @__truncdfbf2(double %x) {
  %bits = bitcast double %x to i64
  %low = and i64 %bits, 536870911
  %sticky = add i64 %low, 536870911
  %marked = or i64 %bits, %sticky
  %cut = and i64 %marked, -536870912
  %exact = bitcast i64 %cut to double
  %single = fptrunc double %exact to float
  %result = call bfloat @__truncsfbf2(float %single)
  ret bfloat %result
}
"""


def run_on_host(
    module: Module, name: str, arguments: Sequence[Any], size: Sequence[int] = ()
) -> None:
    """Call a function once for each work item. Arguments are arrays and scalars, from NumPy."""
    # The runtime's own conversions to bfloat16 return integers, so they must not be LLVM's.
    text = print_module(module).replace("@__trunc", "@tile.__trunc")
    module = read_module(str(verified(text)))
    ids = module.add(Global("host.ids", bytes(4 * len(size) + 4), constant=False, internal=False))

    def on_host(builder: Builder, call: Instruction) -> Value | None:
        if call.intrinsic == intrinsics.GLOBAL_ID:
            return builder.load(I32, builder.ptradd(ids, 4 * intrinsics.number(call)))
        if call.intrinsic == intrinsics.SHIFT:
            return intrinsics.Shift.of(call).expand(builder, *call.operands)
        return Constant(I32, 0) if call.intrinsic == intrinsics.EVENT else None

    for function in module.functions.values():
        intrinsics.rewrite(function, on_host)
        for each in function.instructions():
            known = each.intrinsic or each.callee in module.functions
            if each.callee and not known:
                raise CompileError(f"the host has no function {each.callee}")
            each.align = min(each.align, 1) if each.op != "alloca" else each.align
        for argument in function.arguments:
            argument.align = 0
    module.add(_entry(module.functions[name]))
    machine = host_machine()
    parsed = verified(print_module(module) + _TO_BFLOAT)
    parsed.data_layout = str(machine.target_data)
    with llvm.create_mcjit_compiler(parsed, machine) as engine:
        engine.finalize_object()
        entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("host.entry"))
        current = (ctypes.c_int32 * len(size)).from_address(
            engine.get_global_value_address(ids.name)
        )
        arrays = [np.asarray(argument) for argument in arguments]
        table = np.array([array.ctypes.data for array in arrays], np.uint64)
        for index in np.ndindex(*size):
            current[:] = list(index)
            entry(table.ctypes.data)


def _entry(function: Function) -> Function:
    """Takes a table of every argument's address."""
    entry = Function("host.entry", arguments=[Argument(PTR)])
    builder = Builder(entry.add_block())
    values = []
    for index, argument in enumerate(function.arguments):
        word = builder.load(I64, builder.ptradd(entry.arguments[0], 8 * index))
        address = builder.cast("inttoptr", word, PTR)
        values.append(address if argument.type == PTR else builder.load(argument.type, address))
        argument.attributes -= {"signext", "zeroext"}
    builder.call(function.name, function.returns, *values)
    builder.ret()
    return entry
