"""Stage 1: rewrites LLVM IR into the smaller language that selection knows."""

from aieplug.compiler import ir
from aieplug.compiler.codegen.lowering.nests import collapse_a_nest
from aieplug.compiler.codegen.lowering.operations import lower_operations
from aieplug.compiler.codegen.lowering.preheaders import shape_loops
from aieplug.compiler.codegen.lowering.records import share_records
from aieplug.compiler.runtime import soften


def lower(function: ir.Function) -> None:
    soften(function)
    lower_operations(function)
    share_records(function)
    shape_loops(function)
    while collapse_a_nest(function):
        shape_loops(function)
    function.remove_dead_code()
