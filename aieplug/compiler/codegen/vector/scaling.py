"""Shifts and changes of width, with whatever rounding and saturation go with them."""

from typing import TYPE_CHECKING

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.vector import spelling
from aieplug.compiler.codegen.vector.expression import Lanes, builder, operands, operation
from aieplug.compiler.codegen.vector.forms import Form, Narrowed
from aieplug.compiler.codegen.vector.multiplier import Addend, Multiplier, Product
from aieplug.compiler.codegen.vector.sums import is_extension
from aieplug.compiler.ir import Constant, Instruction, Value, integer
from aieplug.compiler.ir.intrinsics import SHIFT, Shift
from aieplug.compiler.ir.ranges import Range
from aieplug.compiler.ir.values import splatted

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

_LONGEST_SHIFT = 59  # vsrs takes the numbers above for shifts to the left
_ALL = 65  # bits: more than any lane has
_CLAMPS = ("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax")


def as_shift(value: Value) -> tuple[Shift, Value, Value] | None:
    """A shift to the right by a uniform amount, with its operands."""
    op, bits = operation(value), value.type.bits
    if op not in ("ashr", "lshr", SHIFT) or splatted(operands(value)[1]) is None:
        return None
    assert isinstance(value, Instruction)
    signed = op == "ashr"
    shift = Shift.of(value) if op == SHIFT else Shift("floor", False, signed, bits, signed, bits)
    return shift, value.operands[0], value.operands[1]


def _places(amount: Value) -> int | None:
    scalar = splatted(amount)
    return scalar.bits % amount.type.bits if isinstance(scalar, Constant) else None


def _wrapping(reach: Range | None, bits: int) -> tuple[bool, dict[str, int]]:
    """The sign and modes of a narrowing. One that loses nothing suits a loop that saturates."""
    if reach and Range(reach.low - (reach.low < 0), reach.high).fits(bits, reach.low < 0):
        return reach.low < 0, {}
    return True, {"crSat": 0}


class Scaling:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel = vectors, vectors.sel
        self.sums, self.span = vectors.sums, vectors.span

    def _amount(self, amount: Value) -> int | Reg:
        places, scalar = _places(amount), splatted(amount)
        assert scalar is not None
        return self.sel.extended(scalar, False) if places is None else places

    def wrapped(self, wide: Form, width: int, bits: int, reach: Range | None = None) -> Form:
        """The low bits of accumulator lanes."""
        if bits == width:
            return wide
        signed, modes = _wrapping(reach, bits)
        conversion = spelling.downshift(self.sel.isa_name, width, bits, signed, 0, modes)
        return Narrowed(self.sel, wide.bits * bits // width, wide, conversion)

    def sum(self, value: Value, bits: int) -> Form:
        width = max(bits, 32)
        return self.wrapped(self.sums.low_bits(value, width), width, bits, self.sums.reach(value))

    def left(self, shift: Instruction) -> Form | None:
        (x, amount), bits = shift.operands, shift.type.bits
        if splatted(amount) is None:
            return None
        if _places(amount) == 1 and bits < 64 and not is_extension(x):
            return self.vectors.form((Lanes(x) + Lanes(x)).value)
        factor = self.sums.factor(x, True)
        if bits == 64 or (factor.bits < 32 and _places(amount) is not None):
            return self.sum(shift, bits)
        width = 64 if factor.bits == 32 else 32
        return self.wrapped(self.sums.lifted(factor, width, self._amount(amount)), width, bits)

    def extension(self, cast: Instruction) -> Form:
        (x,), signed = cast.operands, cast.op == "sext"
        if cast.type.bits > 16:
            return self.sums.exact(x, signed, cast.type.bits)
        stored = self.vectors.is_only_stored(cast)  # then the load and the store can do it all
        if self.sel.isa_name == "aie2" and not stored:
            return self.vectors.form(x).widened(spelling.unpack(signed))
        if signed or stored:
            return self.wrapped(self.sums.exact(x, signed, 32), 32, 16)
        return self.vectors.form(Lanes(x).paired(Lanes(x).like(0)).value)

    def threshold(self, cast: Instruction) -> Form | None:
        """A comparison as bytes of 0 and 255: 255 times the margin, saturated by the store.

        AIE2P stores a register a cycle, and would need two to compare and choose.
        """
        vectors, (test,), isa = self.vectors, cast.operands, self.sel.isa_name
        if not (isa == "aie2p" and isinstance(test, Instruction) and test.op == "icmp"):
            return None
        sign, relation = test.predicate[0], test.predicate[1:]
        low, high = test.operands if relation[0] == "l" else test.operands[::-1]
        sides = sorted((low, high), key=lambda each: not vectors.is_invariant(each))
        streams = vectors.is_invariant(sides[0]) and operation(sides[1]) == "load"
        suits = sign in "su" and low.type == cast.type and cast.type.bits == 8
        if not (suits and streams and vectors.is_only_stored(cast)):
            return None
        terms: list[tuple[Value, bool]] = [(Constant(cast.type, 1), False)] * (relation[1] == "e")
        terms += [(each, each == low) for each in sides]
        multiplier = Multiplier(self.sel, integer(32, cast.type.lanes))
        full, total = vectors.form(Constant(cast.type, 255)), list[Addend]()
        for value, negate in terms:
            product = Product(vectors.form(value), full, 8, negate, a_signed=sign == "s")
            total = [Addend(multiplier.sum([product], total))]
        conversion = spelling.downshift(isa, 32, 8, False, 0, {"crSat": 1})
        return Narrowed(self.sel, cast.type.total_bits, total[0].form, conversion)

    def truncation(self, cast: Instruction) -> Form:
        (x,), bits = cast.operands, cast.type.bits
        if (scalar := splatted(x)) and not isinstance(scalar, Constant) and x.type.bits <= 32:
            return self.vectors.lanes.broadcast(scalar, cast.type)
        if is_extension(x):
            return self.vectors.form(
                Lanes(operands(x)[0]).resized(bits, operation(x) == "sext").value
            )
        if clamped := self._saturation(x, bits):
            return self.vectors.form(clamped.value)
        if (found := as_shift(x)) and not found[0].saturate:
            shift, source, amount = found
            if form := self.right(shift._replace(to_bits=bits), source, amount):
                return form
        if self.sums.worthwhile(x) and self.vectors.absorbs(x):
            return self.sum(x, bits)
        if self.vectors.is_only_stored(cast) and x.type.bits == 16 and self.sel.isa_name == "aie2":
            return Narrowed(self.sel, cast.type.total_bits, self.vectors.form(x), spelling.PACK)
        return self.vectors.form(Lanes(x).part(bits, 0).value)

    def _saturation(self, value: Value, bits: int) -> Lanes | None:
        """A clamp and a truncation as a saturating shift, then what is left of the clamp."""
        if operation(value) not in _CLAMPS:
            return None
        signed = operation(value)[5] == "s" or self.span(value, False).fits(bits, False)
        low, high = self.span(value, signed)
        x, from_signed = value, True
        while from_signed and operation(x) in _CLAMPS and isinstance(operands(x)[1], Constant):
            from_signed = operation(x)[5] == "s" or self.span(operands(x)[0], True).low >= 0
            if not from_signed and operation(x) != "llvm.umin":
                return None
            if operation(x)[5] == "u" and self.span(operands(x)[1], True).low < 0:
                return None
            x = operands(x)[0]
        to_signed = low < 0
        if x is value or not signed or not Range(low, high).fits(bits, to_signed):
            return None
        found = as_shift(x)
        if found and from_signed and self._is_plain(*found):
            shift, x, amount = found
        else:
            shift = Shift("floor", True, True, bits, from_signed, x.type.bits)
            amount = Constant(x.type, 0)
        if shift.from_bits == 64 and self.span(x, shift.from_signed).high >> 63:
            return None  # no accumulator holds it
        shift = shift._replace(saturate=True, to_signed=to_signed, to_bits=bits)
        result = Lanes(x).shifted(shift, Lanes(amount))
        reach = self.span(result.value, to_signed)
        if reach.low < low:
            result = result.call("smax" if to_signed else "umax", low)
        return result.call("smin" if to_signed else "umin", high) if reach.high > high else result

    def _is_plain(self, shift: Shift, x: Value, amount: Value) -> bool:
        """Whether one vsrs can do a shift, whose result, read as signed, is the quotient itself."""
        places = _places(amount) or 0
        low, high = self.span(x, shift.from_signed)
        rounds = shift.rounding != "floor" and places > 0
        quotient = Range(low >> places, (high >> places) + rounds)
        return (
            not shift.saturate and places <= _LONGEST_SHIFT and quotient.fits(shift.to_bits, True)
        )

    def right(self, shift: Shift, x: Value, amount: Value) -> Form | None:
        """One vsrs, if there is one that does it."""
        bits, places = shift.to_bits, _places(amount)
        if bits == 64 or (places or 0) > _LONGEST_SHIFT:
            return None
        span = self.span(x, shift.from_signed)
        modular = places is not None and not shift.saturate and shift.rounding != "half_away"
        needed = bits + (places or 0)  # of x's low bits, if only they matter
        if not modular or needed > x.type.bits:
            needed = _ALL
        if places and shift.rounding == "floor" and self.vectors.absorbs(x):
            half = 1 << places - 1  # adding it first would tie up an accumulator
            lowered = span.plus(Range(-half, -half))
            safe = needed < _ALL or lowered.fits(x.type.bits, shift.from_signed)
            if safe and self.sums.constant(x) == half:
                rounding = shift._replace(rounding="half_up")
                return self.right(rounding, (Lanes(x) - half).value, amount)
        width = 32 if bits < 32 and (needed <= 32 or span.fits(32, True)) else 64
        if (places or 0) >= width:
            width = 64
        if needed <= width:
            wide, span = self.sums.low_bits(x, width), self.sums.reach(x)
        elif span.fits(width, True):
            wide = self.sums.exact(x, shift.from_signed, width)
        else:
            return None
        if bits * 4 < width:
            halfway = Lanes(x).shifted(shift._replace(to_bits=16), Lanes(amount))
            rest = shift._replace(rounding="floor", from_signed=shift.to_signed, from_bits=16)
            return self.vectors.form(halfway.shifted(rest, 0).value)
        signed, modes = shift.to_signed, {"crSat": 1}
        if not shift.saturate:
            rounds, known = shift.rounding != "floor", span.fits(width, True) and places is not None
            quotient = Range(span.low >> (places or 0), (span.high >> (places or 0)) + rounds)
            signed, modes = _wrapping(quotient if known else None, bits)
        if places != 0:
            modes["crRnd"] = spelling.ROUNDING_MODES[shift.rounding]
        isa = self.sel.isa_name
        conversion = spelling.downshift(isa, width, bits, signed, self._amount(amount), modes)
        return Narrowed(self.sel, bits * x.type.lanes, wide, conversion)

    def right_shift(self, instruction: Instruction) -> Form | None:
        found = as_shift(instruction)
        form = self.right(*found) if found else None
        if form is None and instruction.intrinsic == SHIFT:
            return self.vectors.form(Shift.of(instruction).expand(builder(), *instruction.operands))
        return form
