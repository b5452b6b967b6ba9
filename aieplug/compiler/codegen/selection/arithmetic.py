"""Integer arithmetic on words, each a register or a known number."""

import operator
from collections.abc import Callable

from aieplug.compiler.codegen.machine.code import Block, Function, Reg, Word
from aieplug.compiler.codegen.machine.words import WORD, wrap
from aieplug.compiler.codegen.selection.emitter import Emitter
from aieplug.compiler.ir.folding import SWAPPED
from aieplug.compiler.ir.types import integer_limits

Words = tuple[Word, ...]  # lowest first
_MASK = (1 << WORD) - 1
_ANY = integer_limits(WORD, signed=True)


class Arithmetic(Emitter):
    def __init__(self, function: Function, dominates: Callable[[Block, Block], bool]) -> None:
        super().__init__(function, dominates)
        self._spans: dict[Reg, tuple[int, int]] = {}

    def span(self, word: Word) -> tuple[int, int]:
        """The least and the most that it can be, as a signed number."""
        return (word, word) if isinstance(word, int) else self._spans.get(word, _ANY)

    def within(self, reg: Reg, low: int, high: int) -> Reg:
        if _ANY[0] <= low and high <= _ANY[1]:
            self._spans[reg] = low, high
        return reg

    def register(self, word: Word) -> Reg:
        return self.constant(word) if isinstance(word, int) else self.convert(word, "R")

    def add(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            if isinstance(b, int):
                return wrap(a + b)
            a, b = b, a
        if b == 0:
            return a
        (low, high), (other_low, other_high) = self.span(a), self.span(b)
        return self.within(
            self.emit("add|add.nc", "R", a=a, b=b), low + other_low, high + other_high
        )

    def subtract(self, a: Word, b: Word) -> Word:
        if isinstance(b, int):
            return self.add(a, wrap(-b))
        return 0 if a == b else self.emit("sub", "R", a=a, b=b)

    def multiply(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            if isinstance(b, int):
                return wrap(a * b)
            a, b = b, a
        if isinstance(b, int) and (b & _MASK).bit_count() <= 1:
            return self.shift_left(a, (b & _MASK).bit_length() - 1) if b else 0
        return self.subtract(0, a) if b == -1 else self.emit("mul", "R", a=a, b=b)

    def logic(self, name: str, a: Word, b: Word) -> Word:
        """`and`, `or` or `xor`."""
        if isinstance(a, int):
            if isinstance(b, int):
                return wrap(getattr(operator, f"__{name}__")(a, b))
            a, b = b, a
        if b == 0:
            return 0 if name == "and" else a
        (low, high), (other_low, other_high) = self.span(a), self.span(b)
        if name == "and" and isinstance(b, int) and b & b + 1 == 0:
            if b == -1 or (low >= 0 and high <= b):
                return a
            if b in (0xFF, 0xFFFF):
                return self.within(self.emit(f"extend.u{b.bit_length()}", "R", a=a), 0, b)
        if name == "xor" and b == 1 and (low, high) == (0, 1):
            return self.compare("eq", a, 0)
        result = self.emit(name, "R", a=a, b=b)
        if name == "and" and other_low >= 0:
            return self.within(result, 0, other_high)
        if min(low, other_low) >= 0:
            return self.within(result, 0, (1 << max(high, other_high).bit_length()) - 1)
        return result

    def shift_left(self, a: Word, amount: Word) -> Word:
        if isinstance(a, int) and isinstance(amount, int):
            return wrap(a << amount % WORD)
        if a == 0 or amount == 0:
            return a
        return self.add(a, a) if amount == 1 else self.emit("lshl", "R", a=a, b=amount)

    def shift_right(self, a: Word, amount: Word, signed: bool = False) -> Word:
        if a == 0 or amount == 0:
            return a
        mnemonic = "ashl" if signed else "lshl"
        if not isinstance(amount, int):
            return self.emit(mnemonic, "R", a=a, b=self.subtract(0, amount))
        amount %= WORD
        low, high = self.span(a)
        if isinstance(a, int):
            return wrap((a if signed else a & _MASK) >> amount)
        if low < 0 and not signed:
            low, high = 0, _MASK
        if low >> amount == high >> amount:
            return low >> amount
        return self.within(self.emit(mnemonic, "R", a=a, b=-amount), low >> amount, high >> amount)

    def extend(self, a: Word, bits: int, signed: bool) -> Word:
        """Makes the bits above `bits` count for nothing."""
        low, high = integer_limits(bits, signed)
        if bits >= WORD or (low <= self.span(a)[0] and self.span(a)[1] <= high):
            return a
        if not signed:
            return self.logic("and", a, high)
        if isinstance(a, int):
            return wrap(a, bits)
        if bits in (8, 16):
            return self.within(self.emit(f"extend.s{bits}", "R", a=a), low, high)
        if bits == 1:
            return self.subtract(0, self.logic("and", a, 1))
        return self.shift_right(self.shift_left(a, WORD - bits), WORD - bits, signed=True)

    def compare(self, predicate: str, a: Word, b: Word) -> Word:
        """1 or 0, for one of LLVM's predicates."""
        relation, unsigned = predicate[-2:], predicate[0] == "u"
        if isinstance(a, int) and isinstance(b, int):
            a, b = (a & _MASK, b & _MASK) if unsigned else (a, b)
            return int(getattr(operator, relation)(a, b))
        if relation in ("gt", "le") or (relation in ("eq", "ne") and a == 0):
            relation, a, b = SWAPPED[relation], b, a
        if b == 0 and relation in ("eq", "ne"):
            result = self.emit(f"{relation}z", "R", a=a)
        elif b == 0 and unsigned:
            return int(relation == "ge")
        else:
            result = self.emit(relation + "u" * unsigned, "R", a=a, b=b)
        return self.within(result, 0, 1)

    def choose(self, condition: Word, a: Word, b: Word) -> Word:
        if isinstance(condition, int) or a == b:
            return a if condition != 0 else b
        spans = self.span(a), self.span(b)
        if b == 0 and self.span(condition) == (0, 1):  # every sel needs r27
            result = self.multiply(condition, a)
        else:
            result = self.emit("sel.nez", "R", a=a, b=b, sel=condition)
        if isinstance(result, int) or result == condition:
            return result
        return self.within(result, min(each[0] for each in spans), max(each[1] for each in spans))

    def select(self, condition: Word, a: Word, b: Word) -> Reg:
        return self.register(self.choose(condition, a, b))

    def multiply_high(self, a: Word, b: Word) -> Word:
        """The upper word of the unsigned product."""
        (a0, a1), (b0, b1) = ((self.extend(x, 16, False), self.shift_right(x, 16)) for x in (a, b))
        first = self.add(self.multiply(a1, b0), self.shift_right(self.multiply(a0, b0), 16))
        second = self.add(self.multiply(a0, b1), self.extend(first, 16, False))
        carried = self.add(self.shift_right(first, 16), self.shift_right(second, 16))
        return self.add(self.multiply(a1, b1), carried)

    def divide(self, a: Word, b: Word, bits: int = WORD) -> tuple[Word, Word]:
        """The quotient and the remainder of unsigned numbers, of which `a` has `bits`."""
        if isinstance(b, int) and b != 0:
            quotient = self._divide_by_constant(a, b & _MASK, bits)
            if (b & _MASK).bit_count() == 1:
                return quotient, self.logic("and", a, wrap(b - 1))
            return quotient, self.subtract(a, self.multiply(quotient, b))
        quotient = self.shift_left(a, WORD - bits)
        remainder: Word = 0
        for _ in range(bits):
            step = self.emit_all("divs", {"dst": "R", "a": "R"}, a=quotient, b=remainder, c=b)
            quotient, remainder = step["a"], step["dst"]
        return quotient, remainder

    def _divide_by_constant(self, a: Word, divisor: int, bits: int) -> Word:
        """By Granlund and Montgomery's multiplications."""
        log = (divisor - 1).bit_length()
        if isinstance(a, int):
            return wrap((a & _MASK) // divisor)
        if divisor.bit_count() == 1:
            return self.shift_right(a, log)
        if 2 * bits < WORD and log <= bits:
            return self.shift_right(self.multiply(a, -(-(1 << bits + log) // divisor)), bits + log)
        high = self.multiply_high(a, wrap((((1 << log) - divisor) << WORD) // divisor + 1))
        middle = self.add(self.shift_right(self.subtract(a, high), 1), high)
        return self.shift_right(middle, log - 1)

    def divide_signed(self, a: Word, b: Word, bits: int) -> tuple[Word, Word]:
        signs = [self.shift_right(each, WORD - 1, signed=True) for each in (a, b)]
        if isinstance(b, int) and b > 1 and b.bit_count() == 1:
            rounded = self.add(a, self.logic("and", signs[0], b - 1))
            remainder = self.subtract(a, self.logic("and", rounded, -b))
            return self.shift_right(rounded, b.bit_length() - 1, signed=True), remainder
        quotient, remainder = self.divide(self.absolute(a), self.absolute(b), bits)
        negative = self.logic("xor", *signs)
        return self._negate_if(quotient, negative), self._negate_if(remainder, signs[0])

    def absolute(self, a: Word) -> Word:
        return wrap(abs(a)) if isinstance(a, int) else self.emit("abs", "R", a=a)

    def _negate_if(self, a: Word, all_ones: Word) -> Word:
        return self.subtract(self.logic("xor", a, all_ones), all_ones)
