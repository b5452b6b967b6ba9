"""The back end: LLVM IR in, an object of scheduled AIE2 or AIE2P code out.

Its stages are `lowering`, `selection` (with `vector`), `pipelining`, `registers` and `bundling`, in
that order. `machine` has what they share.
"""

from dataclasses import dataclass

from aieplug.arch.assembler import assemble_object
from aieplug.arch.devices import NPU1
from aieplug.arch.objects import ObjectFile
from aieplug.compiler import ir
from aieplug.compiler.codegen.bundling.assembly import AssemblyWriter
from aieplug.compiler.codegen.bundling.layout import lay_out
from aieplug.compiler.codegen.lowering import lower
from aieplug.compiler.codegen.machine.code import Function, Kind, LoopReport
from aieplug.compiler.codegen.machine.target import load_target
from aieplug.compiler.codegen.pipelining.delays import LONGEST_DELAY
from aieplug.compiler.codegen.pipelining.installing import pipeline_loops
from aieplug.compiler.codegen.registers.allocator import allocate
from aieplug.compiler.codegen.registers.coalescer import coalesce
from aieplug.compiler.codegen.registers.frame import build_frame
from aieplug.compiler.codegen.selection.modes import set_modes
from aieplug.compiler.codegen.selection.walk import select
from aieplug.errors import CompileError

__all__ = ["LONGEST_DELAY", "Compiled", "LoopReport", "compile_module"]

_MOST_INSTRUCTIONS = NPU1.program_memory_size // 2  # none takes less than two bytes


@dataclass(frozen=True)
class Compiled:
    object: ObjectFile
    assembly: str
    loops: tuple[LoopReport, ...]  # the hardware loops


def compile_module(module: ir.Module, isa_name: str) -> Compiled:
    """The module is rewritten, but keeps its meaning."""
    target = load_target(isa_name)
    writer, loops = AssemblyWriter(target), []
    for source in module.functions.values():
        lower(source)
        function = select(module, source, target)
        set_modes(function)
        coalesce(function, Kind.COPY)
        _refuse_the_hopeless(function)
        pipeline_loops(function)
        coalesce(function, Kind.COPY, Kind.ABI_COPY)
        allocate(function)
        build_frame(function)
        writer.function(source.name, "internal" in source.attributes, lay_out(function))
        loops += function.reports
    for item in module.globals.values():
        writer.data(item)
    text = writer.text
    return Compiled(assemble_object(text, target.isa, "the compiled kernel"), text, tuple(loops))


def _refuse_the_hopeless(function: Function) -> None:
    """Before the stages whose time grows faster than the code."""
    count = sum(op.kind == Kind.PLAIN for op in function.ops())
    if count > _MOST_INSTRUCTIONS:
        raise CompileError(
            f"the {count:,} instructions of {function.name} would not fit in a core's "
            f"{NPU1.program_memory_size:,} bytes of program memory: use loops for what repeats"
        )
