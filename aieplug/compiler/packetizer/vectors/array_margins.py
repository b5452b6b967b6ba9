"""Gives arrays on the stack and in globals the alignment and the spare bytes of arguments."""

from aieplug.compiler import ir
from aieplug.compiler.packetizer.analysis import VECTOR_BYTES
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory, accessed_type
from aieplug.design.linking.convention import SCRATCH_PREFIX


def align_local_arrays(function: ir.Function, memory: Memory) -> None:
    facts = Facts(function, memory)
    for it in function.instructions():
        if it.op == "alloca" and (facts.size(it) or 0) >= VECTOR_BYTES:
            it.align = max(it.align, VECTOR_BYTES)
    indexed = {it.operands[0] for it in function.instructions() if it.op == "ptradd"}
    for each in memory.globals.values():
        if len(each.data) >= VECTOR_BYTES and ir.Symbol(each.name) in indexed:
            each.align = max(each.align, VECTOR_BYTES)


def with_decoys(memory: Memory) -> Memory:
    """Each array has its own, so that accesses to different arrays stay independent."""
    names = {array: f"{SCRATCH_PREFIX}.{number}" for number, array in enumerate(memory.sizes)}
    room = bytes(2 * VECTOR_BYTES)  # an access that may be unaligned takes two vectors
    added = {name: ir.Global(name, room, VECTOR_BYTES, constant=False) for name in names.values()}
    decoys: dict[ir.Value, ir.Value] = {array: ir.Symbol(name) for array, name in names.items()}
    return Memory(memory.sizes, {**memory.globals, **added}, decoys)


def pad_local_arrays(function: ir.Function, memory: Memory) -> None:
    """A vector may overhang the end of an array, and a blend writes back what it finds there."""
    facts = Facts(function, memory)
    stores = [it for it in function.instructions() if it.op == "store" and accessed_type(it).lanes]
    for array in {array for it in stores for array in facts.may_touch(it) or ()}:
        size = facts.size(array) or 0
        if isinstance(array, ir.Instruction):
            array.operands = [ir.Constant(ir.I32, size + VECTOR_BYTES)]
        elif isinstance(array, ir.Symbol):
            memory.globals[array.name].data += bytes(VECTOR_BYTES)
