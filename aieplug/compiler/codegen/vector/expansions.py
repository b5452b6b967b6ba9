"""Operations with no instruction of their own, rewritten as vector IR that has them."""

from aieplug.compiler.codegen.vector import exact_floats
from aieplug.compiler.codegen.vector.expression import Lanes
from aieplug.compiler.ir import I32, I64, Constant, Instruction
from aieplug.compiler.ir.intrinsics import Shift
from aieplug.compiler.ir.ranges import Range, Ranges

EXTREMES = ("smin", "smax", "umin", "umax")
SATURATING = ("sadd", "ssub", "uadd", "usub")
FLOAT_EXTREMES = ("minnum", "maxnum", "minimum", "maximum", "minimumnum", "maximumnum")
TO_WHOLE = ("floor", "ceil", "trunc", "rint", "nearbyint", "roundeven")


def expand(instruction: Instruction, span: Ranges) -> Lanes:
    inputs = [Lanes(each) for each in instruction.operands]
    if instruction.op == "call":
        return _call(instruction, instruction.intrinsic.partition(".")[2], inputs)
    op, type, x, y = instruction.op, instruction.type, inputs[0], inputs[-1]
    match op:
        case "xor":
            return (x | y) - (x & y) if x.bits < 64 else _as_words(op, x, y)
        case "udiv" | "sdiv" | "urem" | "srem":
            quotient = _divide(x, y, op[0] == "s", span)
            return quotient if op.endswith("div") else x - quotient * y
        case "shl" | "lshr" | "ashr":
            return _long_shift(op, x, y) if x.bits == 64 else _shift_each(op, x, y, span)
        case "sext" | "zext":  # of a mask
            return Lanes(Constant(type, 0)).where(x, 1 if op == "zext" else -1)
        case "trunc":  # to a mask
            return (x & 1).compare("ne", 0)
        case "icmp":
            return _long_compare(instruction.predicate, x, y)
        case "select":  # of 64-bit lanes
            low, high = (y.part(32, i).where(x, inputs[1].part(32, i)) for i in (0, 1))
            return low.paired(high)
        case "fcmp":
            return exact_floats.compare(instruction.predicate, x, y)
        case "fneg":
            return exact_floats.negative(x)
        case "fadd" | "fsub":
            return exact_floats.add(x, y if op == "fadd" else exact_floats.negative(y))
        case "fmul":
            return exact_floats.multiply(x, y)
        case "sitofp" | "uitofp":
            signed = op == "sitofp"
            return exact_floats.from_integer(x, signed, span(x.value, signed), type.element)
    assert op in ("fptosi", "fptoui"), op
    return exact_floats.to_integer(x, op == "fptosi", type.bits)


def _call(call: Instruction, name: str, inputs: list[Lanes]) -> Lanes:
    x, y = inputs[0], inputs[-1]
    if name in EXTREMES:
        return x.where(x.compare(name[0] + ("lt" if name.endswith("max") else "gt"), y), y)
    if name in SATURATING:
        return _saturating(name, x, y)
    if name in FLOAT_EXTREMES:
        return exact_floats.extreme(name, x, y)
    if name in TO_WHOLE:
        return exact_floats.whole(name, x)
    match name:
        case "abs":
            return x.negated(x < 0)
        case "fabs":
            return exact_floats.absolute(x)
        case "copysign":
            return exact_floats.with_sign(x, y)
        case "fptosi" | "fptoui":
            return exact_floats.to_integer(x, name == "fptosi", call.type.bits, saturate=True)
    assert name in ("fshl", "fshr") and isinstance(y.value, Constant), name
    left = (y.value.bits if name == "fshl" else -y.value.bits) % x.bits
    if not left:
        return inputs[name == "fshr"]
    return x << left | inputs[1] >> x.bits - left


def _saturating(name: str, x: Lanes, y: Lanes) -> Lanes:
    if name == "uadd":
        return x.call("umin", ~y) + y
    wide = max(32, 2 * x.bits)
    total = x.resized(wide, True).apply(name[1:], y.resized(wide, True))
    return total.shifted(Shift("floor", True, True, x.bits, True, wide), 0)


def _divide(x: Lanes, y: Lanes, signed: bool, span: Ranges) -> Lanes:
    assert isinstance(y.value, Constant)
    divisor, numbers = y.value.signed if signed else y.value.bits, span(x.value, signed)
    if divisor > 0 and numbers.low >= 0:
        return _divide_sizes(x, divisor, numbers.high)
    quotient = _divide_sizes(x.call("abs"), abs(divisor), max(map(abs, numbers)))
    return quotient.negated(x < 0 if divisor > 0 else x >= 0)


def _divide_sizes(x: Lanes, divisor: int, largest: int) -> Lanes:
    """Multiply by a reciprocal that is rounded up, with the fewest places that give no error."""
    if divisor > largest:
        return x.like(0)
    if not divisor & divisor - 1:
        return x >> divisor.bit_length() - 1
    places = next(n for n in range(65) if -(1 << n) % divisor * largest < 1 << n)
    factor = -(-(1 << places) // divisor)
    for bits in (32, 64):
        if Range(0, factor * largest).fits(bits, False):
            return (x.resized(bits) * factor >> places).resized(x.bits)
    high = (x.resized(64) * (factor - (1 << 32)) >> 32).resized(32)  # the factor has 33 bits
    return ((x - high >> 1) + high) >> places - 33


def _shift_each(op: str, x: Lanes, amounts: Lanes, span: Ranges) -> Lanes:
    """Each lane by its own amount, one bit of the amount at a time."""
    for bit in range(min(span(amounts.value, False).high, x.bits - 1).bit_length()):
        x = x.apply(op, 1 << bit).where((amounts & 1 << bit).compare("eq", 0), x)
    return x


def _as_words(op: str, x: Lanes, y: Lanes) -> Lanes:
    return x.view(I32).apply(op, y.view(I32)).view(I64)


def _long_shift(op: str, x: Lanes, amount: Lanes) -> Lanes:
    """To the right, by a constant."""
    assert isinstance(amount.value, Constant)
    places, high = amount.value.bits % 64, x.part(32, 1)
    if places < 32:
        low = x.shifted(Shift("floor", False, True, 32, True, 64), places)
        return low.paired(high.apply(op, places))
    return high.apply(op, places - 32).resized(64, op == "ashr")


def _long_compare(predicate: str, x: Lanes, y: Lanes) -> Lanes:
    (x_low, x_high), (y_low, y_high) = ([each.part(32, i) for i in (0, 1)] for each in (x, y))
    if predicate in ("eq", "ne"):
        equal = x_low.compare("eq", y_low) & x_high.compare("eq", y_high)
        return equal if predicate == "eq" else ~equal
    tied = x_high.compare("eq", y_high) & x_low.compare(f"u{predicate[1:]}", y_low)
    return x_high.compare(f"{predicate[:2]}t", y_high) | tied
