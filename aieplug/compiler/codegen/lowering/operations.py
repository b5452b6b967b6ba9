"""Rewrites the scalar operations that selection does not know in terms of those that it does."""

from collections.abc import Sequence
from functools import reduce

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine.words import WORD
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.folding import EXTREMES
from aieplug.compiler.ir.types import Aggregate, integer_limits

_IGNORED = {"assume", "lifetime", "dbg", "experimental", "donothing", "sideeffect", "invariant"}
_IGNORED |= {"trap", "ubsantrap", "prefetch"}
_DIVISIONS = {"sdiv": "div", "udiv": "udiv", "srem": "mod", "urem": "umod"}
_INLINE_COPY_WORDS = 8
_INLINE_DIVISIONS = 6  # each takes 128 bytes


def lower_operations(function: ir.Function) -> None:
    divisions = sum(map(_is_long_division, function.instructions()))
    lowering = _Lowering(inline_divisions=divisions <= _INLINE_DIVISIONS)
    while lowering.changed:
        lowering.changed = False
        intrinsics.rewrite(function, lowering.rule)


def _is_long_division(inst: ir.Instruction) -> bool:
    if inst.op not in _DIVISIONS or inst.type.lanes:
        return False
    return not isinstance(inst.operands[1], ir.Constant)


class _Lowering:
    def __init__(self, inline_divisions: bool) -> None:
        self._inline_divisions = inline_divisions
        self.changed = True

    def rule(self, build: ir.Builder, inst: ir.Instruction) -> ir.Value | None:
        result = None if inst.is_vector else self._replacement(build, inst)
        self.changed |= result is not None
        return result

    def _replacement(self, build: ir.Builder, inst: ir.Instruction) -> ir.Value | None:
        if inst.op in _DIVISIONS:
            called = _is_long_division(inst) and not self._inline_divisions
            return _division(build, inst) if called or inst.type.bits > WORD else None
        if inst.op in ("load", "store"):
            return _split_access(build, inst)
        if inst.intrinsic == intrinsics.SHIFT:
            return intrinsics.Shift.of(inst).expand(build, *inst.operands)
        if inst.intrinsic.startswith("llvm."):
            return _intrinsic(build, inst, inst.callee.split(".")[1:])
        return None


def _division(build: ir.Builder, inst: ir.Instruction) -> ir.Value:
    if inst.type.bits > 2 * WORD:
        raise ir.Unsupported(f"there is no division of {inst.type.bits}-bit integers", inst.line)
    wide, letter = (ir.I64, "d") if inst.type.bits > WORD else (ir.I32, "s")
    operands = [build.resize(each, wide, inst.op[0] == "s") for each in inst.operands]
    result = build.call(f"__{_DIVISIONS[inst.op]}{letter}i3", wide, *operands)
    return build.resize(result, inst.type, False)


def _split_access(build: ir.Builder, inst: ir.Instruction) -> ir.Value | None:
    """The hardware ignores the low bits of an address, so pieces must be aligned."""
    type, pointer = inst.type if inst.op == "load" else inst.operands[0].type, inst.operands[-1]
    if isinstance(type, Aggregate):
        raise ir.Unsupported(f"a whole {type} cannot be loaded or stored at once", inst.line)
    step = min(4, type.size & -type.size, inst.align or 4)
    if step in (4, type.size):
        return None
    piece, whole = ir.integer(8 * step), ir.integer(8 * type.size)
    offsets = range(0, type.size, step)
    if inst.op == "load":
        pieces = (build.load(piece, build.ptradd(pointer, at), step) for at in offsets)
        placed = [
            build.binary("shl", build.cast("zext", each, whole), 8 * at)
            for each, at in zip(pieces, offsets, strict=True)
        ]
        return build.cast("bitcast", reduce(lambda a, b: build.binary("or", a, b), placed), type)
    value = build.cast("bitcast", inst.operands[0], whole)
    for at in offsets:
        part = build.cast("trunc", build.binary("lshr", value, 8 * at), piece)
        build.store(part, build.ptradd(pointer, at), step)
    return ir.Undefined(ir.VOID)


def _intrinsic(build: ir.Builder, call: ir.Instruction, name: Sequence[str]) -> ir.Value | None:
    type = call.type
    match name, call.operands:
        case [family, *_], _ if family in _IGNORED:
            return ir.Undefined(type)
        case ["expect", *_], [a, *_]:
            return a
        case _, [a, b] if call.intrinsic in EXTREMES:
            return build.select(build.compare(EXTREMES[call.intrinsic], a, b), a, b)
        case ["abs", *_], [a, *_] if type.bits > WORD:
            negated = build.binary("sub", ir.Constant(type, 0), a)
            return build.select(build.compare("slt", a, 0), negated, a)
        case ["scmp" | "ucmp" as family, *_], [a, b]:
            above, below = (build.compare(family[0] + each, a, b) for each in ("gt", "lt"))
            return build.binary(
                "sub", build.cast("zext", above, type), build.cast("zext", below, type)
            )
        case ["fshl" | "fshr" as family, *_], [a, b, amount]:
            return _funnel_shift(build, family == "fshl", a, b, amount)
        case [family, "with", "overflow", *_], [a, b]:
            pair: ir.Value = ir.Undefined(type)
            for index, member in enumerate(_with_overflow(build, family, a, b)):
                pair = build.emit("insertvalue", type, pair, member, indices=(index,))
            return pair
        case [family, "sat", *_], [a, b]:
            return _saturate(build, family, a, b)
        case ["ctpop", *_], [a]:
            return _count_ones(build, a)
        case ["cttz", *_], [a, *_]:
            below = build.binary("and", build.binary("xor", a, -1), build.binary("add", a, -1))
            zeros = build.intrinsic("ctlz", below, ir.Constant(ir.I1, 0))
            return build.binary("sub", ir.Constant(type, type.bits), zeros)
        case ["bswap" | "bitreverse" as family, *_], [a]:
            return _reverse(build, a, 8 if family == "bswap" else 1)
        case ["memcpy" | "memmove" | "memset" as family, *_], [to, source, size, *_]:
            return _block_operation(build, family, to, source, size)
    return None


def _funnel_shift(
    build: ir.Builder, left: bool, high: ir.Value, low: ir.Value, amount: ir.Value
) -> ir.Value:
    bits = high.type.bits
    if isinstance(amount, ir.Constant):
        up = (amount.bits if left else -amount.bits) % bits
        if up == 0:
            return high if left else low
        return build.binary(
            "or", build.binary("shl", high, up), build.binary("lshr", low, bits - up)
        )
    amount = build.binary("urem", amount, bits)
    rest = build.binary("sub", ir.Constant(high.type, bits - 1), amount)
    (out, kept), (back, other) = [("shl", high), ("lshr", low)][:: 1 if left else -1]
    entering = build.binary(back, build.binary(back, other, 1), rest)
    return build.binary("or", build.binary(out, kept, amount), entering)


def _with_overflow(
    build: ir.Builder, family: str, a: ir.Value, b: ir.Value
) -> tuple[ir.Value, ir.Value]:
    signed, op = family[0] == "s", family[1:]
    result = build.binary(op, a, b)
    if op == "mul":
        wide = ir.integer(2 * a.type.bits)
        exact = build.binary(op, build.resize(a, wide, signed), build.resize(b, wide, signed))
        return result, build.compare("ne", exact, build.resize(result, wide, signed))
    if not signed:
        return result, build.compare("ult", *((result, a) if op == "add" else (a, b)))
    moved = build.compare("slt" if op == "add" else "sgt", result, a)
    return result, build.binary("xor", moved, build.compare("slt", b, 0))


def _saturate(build: ir.Builder, family: str, a: ir.Value, b: ir.Value) -> ir.Value | None:
    if family[1:] not in ("add", "sub"):
        return None
    result, overflow = _with_overflow(build, family, a, b)
    limit: ir.Value = ir.Constant(a.type, -(family == "uadd"))
    if family[0] == "s":
        sign = build.binary("ashr", a, a.type.bits - 1)
        limit = build.binary("xor", sign, integer_limits(a.type.bits, True)[1])
    return build.select(overflow, limit, result)


def _low_halves(bits: int, width: int) -> int:
    return sum(((1 << width) - 1) << at for at in range(0, bits, 2 * width))


def _count_ones(build: ir.Builder, value: ir.Value) -> ir.Value:
    bits = value.type.bits
    for width in (1 << power for power in range((bits - 1).bit_length())):
        mask = _low_halves(bits, width)
        upper = build.binary("and", build.binary("lshr", value, width), mask)
        value = build.binary("add", build.binary("and", value, mask), upper)
    return value


def _reverse(build: ir.Builder, value: ir.Value, width: int) -> ir.Value:
    type, bits = value.type, 1 << (value.type.bits - 1).bit_length()
    value = build.cast("zext", value, ir.integer(bits))
    while width < bits:
        mask = _low_halves(bits, width)
        down = build.binary("and", build.binary("lshr", value, width), mask)
        up = build.binary("shl", build.binary("and", value, mask), width)
        value = build.binary("or", down, up)
        width *= 2
    return build.cast("trunc", build.binary("lshr", value, bits - type.bits), type)


def _is_word_aligned(pointer: ir.Value) -> bool:
    match pointer:
        case ir.Argument(align=align) | ir.Instruction(op="alloca", align=align):
            return align >= 4
    return False


def _block_operation(
    build: ir.Builder, name: str, to: ir.Value, source: ir.Value, size: ir.Value
) -> ir.Value:
    short = isinstance(size, ir.Constant) and size.bits in range(0, 4 * _INLINE_COPY_WORDS + 1, 4)
    if name == "memset":
        source = build.cast("zext", source, ir.I32)
    if not (short and _is_word_aligned(to) and (name == "memset" or _is_word_aligned(source))):
        return build.call(name, ir.PTR, to, source, build.resize(size, ir.I32, False))
    assert isinstance(size, ir.Constant)
    offsets = range(0, size.bits, 4)
    if name == "memset":
        words = [build.binary("mul", source, 0x01010101)] * len(offsets)
    else:
        words = [build.load(ir.I32, build.ptradd(source, at)) for at in offsets]
    for at, word in zip(offsets, words, strict=True):
        build.store(word, build.ptradd(to, at))
    return ir.Undefined(ir.VOID)
