"""Lets all printfs of a function build their records in one place, whose address is found once."""

from itertools import pairwise

from aieplug.compiler import ir
from aieplug.compiler.codegen.lowering.nests import root_of
from aieplug.log.layout import APPEND_FUNCTION


def share_records(function: ir.Function) -> None:
    users = function.uses()
    records: list[ir.Instruction] = []
    for block in function.blocks:
        places = {each: place for place, each in enumerate(block.instructions)}
        calls = [places[each] for each in block.instructions if each.callee == APPEND_FUNCTION]
        for previous, place in pairwise([-1, *calls]):
            call = block.instructions[place]
            match call.operands[0]:
                case ir.Instruction(op="alloca", operands=[ir.Constant()]) as record:
                    stores = [each for each in _accesses(record, users) if each is not call]
                    if all(
                        each.op == "store"
                        and previous < places.get(each, -1) < place
                        and root_of(each.operands[0]) is not record
                        for each in stores
                    ):
                        records.append(record)
    if records[1:]:
        size = max(getattr(each.operands[0], "bits", 0) for each in records)
        align = max(each.align for each in records)
        shared = ir.Instruction("alloca", ir.PTR, [ir.Constant(ir.I32, size)], align=align)
        function.blocks[0].instructions.insert(0, shared)
        function.replace(dict.fromkeys(records, shared))


def _accesses(
    pointer: ir.Value, users: dict[ir.Value, list[ir.Instruction]]
) -> list[ir.Instruction]:
    return [
        access
        for user in users[pointer]
        for access in (_accesses(user, users) if user.op == "ptradd" else [user])
    ]
