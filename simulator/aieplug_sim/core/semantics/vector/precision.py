"""Changing the width of integer lanes: shift-round-saturate, upshift, pack and unpack."""

from aieplug.errors import NotModelled
from aieplug_sim.core.semantics.registry import meaning
from aieplug_sim.core.semantics.rounding import rounded_shift, rounding_mode
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Type, Value, i32, i64, integer, routine, u8, u16

from .lanes import lane_type

_Limits = tuple[int, int]

_WRAP, _SATURATE, _SATURATE_SYMMETRICALLY = 0, 1, 3
_SHIFT_MASK = 63
_MOST_LEFT_SHIFT = 4  # shift-round-saturate takes 60 to 63 for -4 to -1


def _limits(op: Operation, lane: Type) -> _Limits | None:
    """The range to which crSat confines a lane, if it does."""
    mode = op.mode("crSat")
    if mode == _WRAP:
        return None
    if mode not in (_SATURATE, _SATURATE_SYMMETRICALLY):
        raise NotModelled(f"saturation mode {mode} is not defined")
    symmetric = lane.signed and mode == _SATURATE_SYMMETRICALLY
    return lane.smallest + symmetric, lane.largest


def _clamped(value: Value, limits: _Limits | None) -> Value:
    return value if limits is None else value.maximum(limits[0]).minimum(limits[1])


@routine
def _shifted_far(value: Value, shift: Value, mode: int, limits: _Limits | None) -> Value:
    """For any shift, be it leftwards or longer than a lane. The result has yet to be saturated."""
    places = ((shift.view(i32) + _MOST_LEFT_SHIFT & _SHIFT_MASK) - _MOST_LEFT_SHIFT).astype(i64)
    quotient = rounded_shift(value.astype(i64), places.maximum(0), mode)
    # A lane that is out of range must stay so when it is shifted left.
    bounded = _clamped(quotient, limits and (limits[0] - 1, limits[1] + 1))
    return (bounded << (-places).maximum(0)).astype(value.type.lane)


def _shift_is_below(op: Operation, limit: int) -> bool:
    """Short shifts, by far the usual ones, get code of their own. `limit` is a power of two."""
    return not op.mode("shift", _SHIFT_MASK & -limit)


@meaning(r"vsrsm?\.([sd])(\d+)\.s(\d+)")
def shift_round_saturate(op: Operation, sign: str, bits: int, accumulator_bits: int) -> None:
    lane, source = lane_type(op, sign, bits, "crSRSSign"), integer(accumulator_bits, True)
    limits, mode = _limits(op, lane), rounding_mode(op)
    a, shift = op.read("a", source), op.read("shift")
    if _shift_is_below(op, 32):
        shifted = rounded_shift(a, shift.astype(source), mode)
    else:
        shifted = _shifted_far(a, shift, mode, limits)
    result = _clamped(shifted, limits)
    op.write("dst", result.astype(lane))
    if limits and op.observed("srSRS_of"):
        op.flag("srSRS_of", (result != shifted).any())


@meaning(r"vups\.s(\d+)\.([sd])(\d+)")
def upshift(op: Operation, accumulator_bits: int, sign: str, bits: int) -> None:
    lane, shift = integer(accumulator_bits, True), op.read("shift")
    a = op.read("a", lane_type(op, sign, bits, "crUPSSign"))
    if _shift_is_below(op, accumulator_bits // 2):  # which cannot overflow
        op.write("dst", a.astype(lane) << shift.astype(lane))
        return
    wide, places = a.astype(i64), shift.astype(i64)
    bounded = wide
    if limits := _limits(op, lane):  # the source is saturated, so the low bits stay zero
        low, high = (op.constant(i64, limit) >> places for limit in limits)
        bounded = wide.maximum(low).minimum(high)
        op.flag("srUPS_of", (bounded != wide).any())
    op.write("dst", (bounded << places).astype(lane))


@meaning(r"vpack\.([sd])(\d+)\.[sd](\d+)")
def pack(op: Operation, sign: str, bits: int, source_bits: int) -> None:
    lane = lane_type(op, sign, bits, "crPackSign")
    a = op.read("a", integer(source_bits, lane.signed))
    pairs = _clamped(a, _limits(op, lane))
    if bits == 4:  # the host has no such lanes
        pairs = pairs.view(u16) & 0x0F0F
        pairs |= pairs >> 4
    op.write("dst", pairs.astype(integer(max(bits, 8), False)))


@meaning(r"vunpack\.([sd])(\d+)\.[sd](\d+)")
def unpack(op: Operation, sign: str, bits: int, source_bits: int) -> None:
    lane = lane_type(op, sign, bits, "crUnpackSign")
    if source_bits > 4:
        op.write("dst", op.read("a", integer(source_bits, lane.signed)).astype(lane))
        return
    pairs = op.read("a", u8).astype(u16)
    nibbles = ((pairs | pairs << 4) & 0x0F0F).view(u8)
    op.write("dst", (nibbles ^ 8) - 8 if lane.signed else nibbles)


# AIE2P's mnemonics leave the widths of lanes to control registers.


@meaning(r"vsrs\.([24])x")
def shift_round_saturate_by_mode(op: Operation, ratio: int) -> None:
    accumulator_bits = 32 << op.mode("crSRSMode")
    shift_round_saturate(op, "d", accumulator_bits // ratio, accumulator_bits)


@meaning(r"vups\.([24])x")
def upshift_by_mode(op: Operation, ratio: int) -> None:
    accumulator_bits = 32 << op.mode("crUPSMode")
    upshift(op, accumulator_bits, "d", accumulator_bits // ratio)


@meaning("vpack")
def pack_by_mode(op: Operation) -> None:
    bits = 4 << op.mode("crPackSize")
    pack(op, "d", bits, 2 * bits)


@meaning("vunpack")
def unpack_by_mode(op: Operation) -> None:
    source_bits = 4 << op.mode("crUnpackSize")
    unpack(op, "d", 2 * source_bits, source_bits)
