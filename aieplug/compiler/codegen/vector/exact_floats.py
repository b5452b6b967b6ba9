"""Float operations that the hardware lacks, or rounds its own way, in terms of those it has.

Sums and products of float32 are computed on their mantissas in 64-bit accumulator lanes. Each is
rounded at every place where its leading bit could be. As bit patterns, the candidates lie on lines
of falling slope, so the least of them is the right one.
"""

from aieplug.compiler.codegen.vector.expression import Lanes, builder
from aieplug.compiler.ir import BF16, F32, I1, I32, Constant, Instruction, Type, Value
from aieplug.compiler.ir.folding import NEGATED
from aieplug.compiler.ir.intrinsics import Shift
from aieplug.compiler.ir.ranges import Range

# Only what is built here carries these.
ADDER = "adder"  # a flag: the hardware's own sum, fused with nothing
FLOOR = "aieplug.floor"  # (bfloats, scale): vfloor
NATIVE = "aieplug.native"  # .vlt, .vge, .vmax_lt or .vmin_ge of bfloats, in which -0 < +0

_FRACTION_BITS = 23
_HIDDEN = 1 << _FRACTION_BITS
_SIGN, _INFINITY, _NAN, _ONE = 1 << 31, 0x7F800000, 0x7FC00000, 0x3F800000
_GUARD_BITS = 26  # a term this many places below the other cannot change it
_MAGIC = 0x4B400000  # 1.5 * 2**23, whose last place is 1


def _for(x: Lanes, pattern: int) -> int:
    """A float32's bits, cut to the width of `x`."""
    return pattern >> 32 - x.bits


def _magnitude(x: Lanes) -> Lanes:
    return x.raw() & _for(x, _SIGN - 1)


def _is_nan(x: Lanes) -> Lanes:
    return _magnitude(x).compare("sgt", _for(x, _INFINITY))


def _mantissa(bits: Lanes) -> Lanes:
    return bits & _HIDDEN - 1 | _HIDDEN


def _rounded(wide: Lanes, places: int) -> Lanes:
    return wide.shifted(Shift("half_even", False, True, 32, True, 64), places)


def _hardware(op: str, a: Lanes, b: Lanes | int) -> Lanes:
    return a.view(F32).apply(op, b if isinstance(b, int) else b.view(F32), ADDER)


def _floor(x: Lanes, scale: int = 0) -> Lanes:
    """Of a bfloat, or of a float32 whose low half is to be ignored."""
    short = (x.raw().part(16, 1) if x.bits == 32 else x).view(BF16).value
    return Lanes(builder().call(FLOOR, I32.vector(short.type.lanes), short, Constant(I32, scale)))


def _native(name: str, a: Lanes, b: Lanes) -> Lanes:
    type = a.value.type if "_" in name else I1.vector(a.value.type.lanes)
    return Lanes(builder().call(f"{NATIVE}.{name}", type, a.value, b.value))


def absolute(x: Lanes) -> Lanes:
    return _magnitude(x).view(x.value.type.element)


def negative(x: Lanes) -> Lanes:
    if isinstance(x.value, Constant):
        return x.like(x.value.bits ^ _for(x, _SIGN))
    return (x.raw() + _for(x, _SIGN)).view(x.value.type.element)


def with_sign(x: Lanes, source: Lanes) -> Lanes:
    return (_magnitude(x) | source.raw() & _for(x, _SIGN)).view(x.value.type.element)


def add(a: Lanes, b: Lanes) -> Lanes:
    x, y = _magnitude(a), _magnitude(b)
    a_negative, b_negative = a.raw() < 0, b.raw() < 0
    opposite = a_negative ^ b_negative
    minus = a_negative & (b_negative | (y < x)) | b_negative & (x < y)
    big, small = x.call("smax", y), x.call("smin", y)
    exponent = big & _INFINITY
    gap = ((small & _INFINITY) + _GUARD_BITS * _HIDDEN).call("usub.sat", exponent)
    scaled = _mantissa(small).negated(opposite).resized(64, True)
    scaled *= _floor(gap + _ONE).resized(64, True)
    total = (_mantissa(big).resized(64, True) << _GUARD_BITS) + scaled
    lower, same, higher = (_rounded(total, _GUARD_BITS + step) for step in (-1, 0, 1))
    base = exponent - _HIDDEN
    result = same.call("smin", higher + _HIDDEN).call("smin", lower - _HIDDEN) + base
    # After more cancellation than that, the difference is exact, and the adder can normalise it.
    result = result.where(lower < _HIDDEN, _hardware("fsub", base | lower, base).raw())
    result = result.call("smin", _INFINITY).where((small < _HIDDEN) | (big >= _INFINITY), big)
    result = result.where(opposite & (small >= _INFINITY), _NAN)
    return result.where(minus, result | _SIGN).view(F32)


def multiply(a: Lanes, b: Lanes) -> Lanes:
    x, y = a.raw(), b.raw()
    product = _mantissa(x).resized(64) * _mantissa(y).resized(64)
    same, higher = _rounded(product, _FRACTION_BITS), _rounded(product, _FRACTION_BITS + 1)
    result = (x & _INFINITY) + (y & _INFINITY) + (same - _HIDDEN).call("smin", higher)
    result = result.call("usub.sat", _ONE).call("umin", _INFINITY)
    big = _magnitude(a).call("smax", _magnitude(b))
    zero = _magnitude(a).call("smin", _magnitude(b)) < _HIDDEN
    result = result.where(zero | (result < _HIDDEN), 0)
    result = result.where(big >= _INFINITY, big.where(zero, _NAN))
    return result.where((x < 0) ^ (y < 0), result | _SIGN).view(F32)


def _is_plain_constant(x: Lanes) -> bool:
    """A constant that is not a NaN."""
    value = x.value
    return isinstance(value, Constant) and value.bits & _for(x, _SIGN - 1) <= _for(x, _INFINITY)


def compare(predicate: str, a: Lanes, b: Lanes) -> Lanes:
    if predicate in ("true", "false"):
        return Lanes(Constant(I1.vector(a.value.type.lanes), predicate == "true"))
    if predicate == "uno":
        return _is_nan(a) if _is_plain_constant(b) else _is_nan(a) | _is_nan(b)
    if predicate == "ord":
        return ~compare("uno", a, b)
    relation = predicate[1:]
    if predicate[0] == "u":
        return ~compare(f"o{NEGATED[relation]}", a, b)
    if a.bits == 16 and relation not in ("eq", "ne"):
        return _compare_bfloats(relation, a, b)
    if isinstance(b.value, Constant) and b.value.signed > 0:
        x, y = a.raw(), b.raw()  # whatever is negative is less, in any order
    else:
        x, y = (_magnitude(each).negated(each.raw() < 0) for each in (a, b))
    holds = x.compare(relation if relation in ("eq", "ne") else f"s{relation}", y)
    return holds & compare("ord", a, b)


def _compare_bfloats(relation: str, a: Lanes, b: Lanes) -> Lanes:
    name, swap = "vlt" if relation in ("lt", "gt") else "vge", relation in ("gt", "le")
    if isinstance(b.value, Constant) and not b.value.bits & 0x7FFF:
        b = b.like(0 if swap else 0x8000)  # so that both zeros fall on the same side
    holds = _native(name, b, a) if swap else _native(name, a, b)
    if isinstance(b.value, Constant):
        return holds
    zeros = _magnitude(a.raw() | b.raw()).compare("eq", 0)
    return holds & ~zeros if name == "vlt" else holds | zeros


def extreme(name: str, a: Lanes, b: Lanes) -> Lanes:
    """minnum and maxnum drop a NaN; minimum and maximum pass it on."""
    larger, drops = name.startswith("max"), name.endswith("num")

    def first_unless_beaten(x: Lanes, y: Lanes) -> Lanes:
        if x.bits == 16:
            return _native("vmax_lt" if larger else "vmin_ge", x, y)
        return x.where(compare("olt" if larger else "ogt", x, y), y)

    if _is_plain_constant(b) and not drops:
        return first_unless_beaten(a, b)
    if _is_plain_constant(b) and a.bits == 16:
        return first_unless_beaten(b, a)
    return first_unless_beaten(a, b).where(_is_nan(a if drops else b), b)


def as_extreme(condition: Value, yes: Value, no: Value) -> Lanes | None:
    """A choice of the larger or smaller of two bfloats. Of two zeros, it may take either."""
    if yes.type.element != BF16 or not isinstance(condition, Instruction):
        return None
    if condition.predicate not in ("olt", "ole", "ogt", "oge"):
        return None
    if condition.operands not in ([yes, no], [no, yes]):
        return None
    larger = (condition.predicate[1] == "g") == (condition.operands[0] == yes)
    return _native("vmax_lt" if larger else "vmin_ge", Lanes(no), Lanes(yes))


def from_integer(x: Lanes, signed: bool, span: Range, element: Type) -> Lanes:
    x = x.resized(32, signed)
    if span.fits(_FRACTION_BITS, True):
        result = _hardware("fsub", x + _MAGIC, _MAGIC)
    else:
        # The adder rounds the low half to the high half's last place, which is right for these.
        size = x.call("abs") if signed else x
        halves = size.part(16, 0), size.part(16, 1)
        low, high = (
            _hardware("fsub", half.paired(half.like(magic >> 16)), magic)
            for half, magic in zip(halves, (_MAGIC, _MAGIC + 16 * _HIDDEN), strict=True)
        )
        result = _hardware("fadd", high, low)
        result = with_sign(result, x) if signed else result
    return result.cast("fptrunc", element)


def to_integer(x: Lanes, signed: bool, bits: int, saturate: bool = False) -> Lanes:
    """Towards zero. The floors of a float's bytes add up to its own."""
    rest = _magnitude(x)
    result = _floor(rest)
    if bits == 32:  # vfloor stops one short of 2**31
        half = _floor(rest, -1)
        result = result.where(half >= 1 << 29, half + half)
    for _ in range(min(bits // 8, 3) - 1 if x.bits == 32 else 0):
        rest = _hardware("fsub", rest, rest & 0xFFFF0000).raw()
        result += _floor(rest)
    minus = x.raw() < 0
    result = (result.negated(minus) if signed else result).resized(bits)
    if saturate:
        low, high = Range.of_type(bits, signed)
        beyond = _magnitude(x) >= _for(x, _ONE + (bits - signed) * _HIDDEN)
        result = result.where(beyond, high).where(beyond & minus if signed else minus, low)
        result = result.where(_is_nan(x), 0)
    return result


def whole(name: str, x: Lanes) -> Lanes:
    """floor, ceil, trunc, or the nearest whole number, with ties to even."""
    element, x = x.value.type.element, x.cast("fpext", F32)
    size, limit = _magnitude(x), _ONE + _FRACTION_BITS * _HIDDEN
    lifted = _hardware("fadd", size, limit).raw()  # its last place is 1
    nearest = _hardware("fsub", lifted, limit).raw()
    if name in ("floor", "ceil", "trunc"):
        down, up = (
            lifted.where(size < nearest, lifted - 1),
            lifted.where(nearest < size, lifted + 1),
        )
        away = {"floor": x.raw() < 0, "ceil": x.raw() >= 0}.get(name)
        nearest = _hardware("fsub", down.where(away, up) if away else down, limit).raw()
    return with_sign(nearest.where(size >= limit, size).view(F32), x).cast("fptrunc", element)
