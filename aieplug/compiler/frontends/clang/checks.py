"""Refuses the calls and the types for which a tile has no code."""

import re

from aieplug.compiler import ir, runtime
from aieplug.compiler.ir.intrinsics import EVENT

_MOST_INLINED = 100_000  # instructions, before they are optimised


def check_supported(module: ir.Module, entry: ir.Function) -> None:
    """Every function that the kernel reaches must exist, and is to be inlined."""
    lengths: dict[ir.Function, int] = {}

    def inlined_length(function: ir.Function) -> int:
        if function not in lengths:
            lengths[function] = length = 0  # a recursive call is not inlined
            for it in function.instructions():
                _check_type(it)
                callee = module.functions.get(it.callee)
                if it.callee and not callee:
                    _check_supplied(it)
                length += inlined_length(callee) if callee else 1
                if length > _MOST_INLINED:
                    reason = "with its calls inlined, this is too long for a tile: use loops"
                    raise ir.Unsupported(reason, it.line)
            lengths[function] = length
        return lengths[function]

    try:
        inlined_length(entry)
    except RecursionError:
        raise ir.Unsupported("calls nest too deeply for a tile: use loops") from None


def _check_type(it: ir.Instruction) -> None:
    if it.is_vector:
        raise ir.Unsupported("there are no vector types: write scalar code", it.line)
    if it.type.kind == "half":
        raise ir.Unsupported("a tile has no 16-bit float but bfloat16", it.line)


def _check_supplied(call: ir.Instruction) -> None:
    if (
        call.callee.startswith(("llvm.", "aieplug_"))
        or call.intrinsic == EVENT
        or call.callee in runtime.NAMES
    ):
        return
    mangled = re.match(r"_Z(\d+)(.*)", call.callee)
    name = mangled[2][: int(mangled[1])] if mangled else call.callee
    if name.startswith(("_Zn", "_Zd")) or name in ("malloc", "calloc", "free"):
        raise ir.Unsupported("a tile has no heap: use a local or a static array", call.line)
    raise ir.Unsupported(f"a tile has no {name}: define it in the kernel's source", call.line)
