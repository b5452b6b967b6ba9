"""Arguments, results and calls, by Peano's convention."""

from collections.abc import Iterator, Sequence

from aieplug.compiler import ir, runtime
from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import Address, Kind, Op, Operand, Reg, Slot, Word
from aieplug.compiler.codegen.selection.values import Values, word_count
from aieplug.design.linking import convention
from aieplug.errors import CompileError

# These use no vector register and change no mode, whether they are ours or compiler-rt's.
_HELPERS = frozenset(name for name in runtime.NAMES if name.startswith("__"))


def _kind(type: ir.Type) -> convention.Kind:
    if type.lanes or word_count(type) > 2:
        raise CompileError(f"a function that is not inlined cannot take or return {type}")
    return "pointer" if type.is_pointer else "word" if word_count(type) == 1 else "pair"


def _places(out: Values, arguments: Sequence[ir.Value], result: ir.Type) -> convention.Call:
    kinds = [_kind(each.type) for each in arguments]
    return out.target.convention.call(kinds, None if result == ir.VOID else _kind(result))


def receive_arguments(out: Values, function: ir.Function) -> None:
    entry = Op((), {}, kind=Kind.ENTRY)
    out.append([entry])
    places = _places(out, function.arguments, function.returns).arguments
    for argument, own in zip(function.arguments, places, strict=True):
        out.define(argument, *_receive(out, entry, own))


def select_return(out: Values, function: ir.Function, values: Sequence[ir.Value]) -> None:
    op = Op(("ret",), {"lr": "lr"}, kind=Kind.RETURN)
    for value in values:
        _pass(out, op, out.handed_over(value), _places(out, (), function.returns).result)
    out.append([op])


def select_call(out: Values, call: ir.Instruction) -> None:
    arguments = call.operands if call.callee else call.operands[:-1]
    places = _places(out, arguments, call.type)
    out.function.outgoing = max(out.function.outgoing, places.stack_bytes)
    target = out.target
    goal: Operand = Address(call.callee)
    if not call.callee:
        goal = out.convert(out.scalar(call.operands[-1]), "P")
    op = moves.simple(("jl",), {"target": goal})
    op.kind, op.clobbers = Kind.CALL, target.allocatable - target.preserved
    if is_helper(op):
        registers = target.isa.registers
        op.clobbers = frozenset(x for x in op.clobbers if registers[x].bits < moves.VECTOR_BITS)
    words = [out.handed_over(each) for each in arguments]
    for own, where in zip(words, places.arguments, strict=True):
        _pass(out, op, own, where)
    out.append([op])
    out.define(call, *_receive(out, op, places.result))


def is_helper(call: Op) -> bool:
    goal = call.operands["target"]
    return isinstance(goal, Address) and goal.symbol in _HELPERS


def _pass(out: Values, op: Op, words: Sequence[Word], places: Sequence[convention.Place]) -> None:
    for word, place in zip(words, places, strict=True):
        if isinstance(place, int):
            out.append([moves.stack_access(out.register(word), Slot(0, 1), place, 4, store=True)])
        else:
            pinned = _pin(out, op, f"_in_{place}", place)
            op.inputs += (f"_in_{place}",)
            out.copy(pinned, word, kind=Kind.ABI_COPY)


def _receive(out: Values, op: Op, places: Sequence[convention.Place]) -> Iterator[Reg]:
    for place in places:
        if isinstance(place, int):
            reg = out.fresh(out.block, "R")
            out.append([moves.stack_access(reg, out.function.caller, place, 4, store=False)])
        else:
            pinned = _pin(out, op, f"_out_{place}", place)
            op.outputs += (f"_out_{place}",)
            reg = out.fresh(out.block, pinned.kind)
            out.copy(reg, pinned, kind=Kind.ABI_COPY)
        yield reg


def _pin(out: Values, op: Op, role: str, register: str) -> Reg:
    reg = op.operands[role] = out.function.pin(register)
    op.classes = {**op.classes, role: reg.choices}
    return reg
