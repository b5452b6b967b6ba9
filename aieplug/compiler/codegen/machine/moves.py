"""Instructions that every stage makes: copies, constants, branches and stack accesses."""

from collections.abc import Mapping
from functools import cache

from aieplug.compiler.codegen.machine.aliasing import Footprint
from aieplug.compiler.codegen.machine.code import (
    Function,
    Kind,
    Op,
    Operand,
    Reg,
    Slot,
    SlotOffset,
    shape_of,
)
from aieplug.compiler.codegen.machine.target import Target
from aieplug.errors import CompileError

CONSTANT = ("mova", "movx", "mov", "movxm")
POINTER_ADD = ("paddb", "padds", "padda")
SCALAR_MOVE, _VECTOR_MOVE = ("mov", "or", "movs"), ("vmov",)
VECTOR_BITS = 256  # no scalar register is as wide


def simple(mnemonics: tuple[str, ...], operands: Mapping[str, Operand], *outputs: str) -> Op:
    """An instruction whose register operands may be any of their files."""
    classes = {
        role: value.var.target.kinds[value.kind]
        for role, value in operands.items()
        if isinstance(value, Reg)
    }
    inputs = tuple(role for role in operands if role != "dst")
    return Op(mnemonics, dict(operands), inputs, outputs, classes)


def constant(destination: Reg | str, value: Operand) -> Op:
    return simple(CONSTANT, {"dst": destination, "a": value}, "dst")


def set_count(trips: Reg | int) -> Op:
    return simple(("mova", "mov", "movxm"), {"dst": "lc", "a": trips}, "dst")


def branch(condition: Reg) -> Op:
    """Its target is filled in when the blocks are laid out."""
    return simple(("jnz",), {"cond": condition, "target": 0}).but(kind=Kind.BRANCH)


def undefined(destination: Reg) -> Op:
    return simple((), {"dst": destination}, "dst").but(kind=Kind.UNDEFINED)


def copies(destination: Reg, source: Reg, kind: Kind = Kind.COPY) -> list[Op]:
    """One move, or one for each piece that the machine can move."""
    target = source.var.target
    mnemonics = _VECTOR_MOVE if source.bits >= VECTOR_BITS else SCALAR_MOVE
    if _can_move(target, mnemonics, destination.kind, source.kind):
        op = simple(mnemonics, {"dst": destination, "a": source}, "dst")
        op.kind = kind if destination.kind == source.kind else Kind.PLAIN
        return [op]
    if destination.length == 1 or source.length == 1:
        raise CompileError(f"no instruction copies {source.kind} to {destination.kind} registers")
    pieces = zip(_pieces(destination), _pieces(source), strict=True)
    return [op for to, piece in pieces for op in copies(to, piece, kind)]


@cache
def _can_move(target: Target, mnemonics: tuple[str, ...], to: str, source: str) -> bool:
    pattern = (("dst", target.kinds[to]), ("a", target.kinds[source]))
    return target.shape(mnemonics, pattern) is not None


def _pieces(reg: Reg) -> list[Reg]:
    return reg.split(1 if reg.kind == "D2" else reg.length // 2)


def cell_bytes(reg: Reg) -> int:
    return max(4, reg.bits // reg.length // 8)


def transfers(function: Function, reg: Reg, slot: Slot, offset: int, store: bool) -> list[Op]:
    """Stores `reg` in a slot, or loads it from there."""
    if reg.kind == "S":  # only a move reaches these
        between = function.new("R", spillable=False)
        through = transfers(function, between, slot, offset, store)
        return copies(between, reg) + through if store else through + copies(reg, between)
    op = stack_access(reg, slot, offset, reg.length * cell_bytes(reg), store)
    if shape_of(function.target, op.mnemonics, op.operands):
        return [op]
    return [
        each
        for piece in _pieces(reg)
        for each in transfers(
            function, piece, slot, offset + (piece.first - reg.first) * cell_bytes(reg), store
        )
    ]


def stack_access(reg: Reg | str, slot: Slot, offset: int, size: int, store: bool) -> Op:
    mnemonic = "v" * (8 * size >= VECTOR_BITS) + ("st" if store else "lda")
    place: dict[str, Operand] = {"ptr": "sp", "offset": SlotOffset(slot, offset)}
    if store:
        op = simple((mnemonic,), {"src": reg, **place})
    else:
        op = simple((mnemonic,), {"dst": reg, **place}, "dst")
    op.memory = Footprint(frozenset([slot]), slot, offset, size, store, steps=())
    return op
