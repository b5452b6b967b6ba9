"""Division by a constant, for which there is no vector instruction."""

from aieplug.compiler import ir
from aieplug.compiler.ir import editing, intrinsics
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.packetizer.analysis.counters import Counter
from aieplug.compiler.packetizer.analysis.facts import Facts


def multiply_for_division(loop: ir.Loop, facts: Facts, counter: Counter) -> bool:
    """A small number's quotient is the top of a 32-bit product."""
    done = []

    def divide(builder: ir.Builder, it: ir.Instruction) -> ir.Value | None:
        if it.op not in editing.DIVISIONS or it not in counter.inside or it.type.bits > 32:
            return None
        (x, divisor), signed = it.operands, it.op[0] == "s"
        if not isinstance(divisor, ir.Constant) or divisor.signed <= 0:
            return None
        span = facts.range(x, signed)
        if not (found := reciprocal(divisor.bits, span)):
            return None
        wide = builder.resize(x, ir.I32, signed)
        product = builder.binary("mul", wide, found[0])
        quotient = builder.binary("ashr" if span.low < 0 else "lshr", product, found[1])
        if span.low < 0:
            quotient = builder.binary("sub", quotient, builder.binary("ashr", wide, 31))
        result = builder.resize(quotient, it.type, signed)
        done.append(it)
        if it.op.endswith("div"):
            return result
        return builder.binary("sub", x, builder.binary("mul", result, divisor))

    intrinsics.rewrite(facts.function, divide)
    return bool(done)


def reciprocal(divisor: int, span: Range) -> tuple[int, int] | None:
    """The smallest multiplier, and its shift, that is exact over a range."""
    largest = max(-span.low, span.high)
    for shift in range(32):
        multiplier = (1 << shift) // divisor + 1
        if (multiplier * divisor - (1 << shift)) * largest < 1 << shift:
            return (multiplier, shift) if multiplier * largest < 1 << 32 - (span.low < 0) else None
    return None
