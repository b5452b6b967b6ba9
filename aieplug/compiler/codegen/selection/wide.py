"""Arithmetic on integers of several words, lowest first."""

from collections.abc import Sequence

from aieplug.compiler.codegen.machine.code import Word
from aieplug.compiler.codegen.machine.words import WORD
from aieplug.compiler.codegen.selection.arithmetic import Arithmetic, Words


def add(out: Arithmetic, a: Sequence[Word], b: Sequence[Word]) -> Words:
    """Carries are found by comparing, since the carry flag would order every addition."""
    total: list[Word] = []
    carry: Word = 0
    for x, y in zip(a, b, strict=True):
        partial = out.add(x, y)
        total.append(out.add(partial, carry))
        first = 0 if 0 in (x, y) else out.compare("ult", partial, x)
        carry = out.logic("or", first, out.compare("ult", total[-1], carry))
    return tuple(total)


def subtract(out: Arithmetic, a: Sequence[Word], b: Sequence[Word]) -> Words:
    total: list[Word] = []
    borrow: Word = 0
    for x, y in zip(a, b, strict=True):
        partial = out.subtract(x, y)
        total.append(out.subtract(partial, borrow))
        borrow = out.logic("or", out.compare("ult", x, y), out.compare("ult", partial, borrow))
    return tuple(total)


def multiply(out: Arithmetic, a: Words, b: Words) -> Words:
    count = len(a)
    total: Words = (0,) * count
    for i, x in enumerate(a):
        for j, y in enumerate(b[: count - i]):
            high = out.multiply_high(x, y) if i + j + 1 < count else 0
            product = [0] * (i + j) + [out.multiply(x, y), high] + [0] * count
            total = add(out, total, product[:count])
    return total


def compare(out: Arithmetic, predicate: str, a: Words, b: Words) -> Word:
    if len(a) == 1:
        return out.compare(predicate, a[0], b[0])
    if predicate in ("eq", "ne"):
        difference: Word = 0
        for x, y in zip(a, b, strict=True):
            difference = out.logic("or", difference, out.logic("xor", x, y))
        return out.compare(predicate, difference, 0)
    rest = compare(out, "u" + predicate[1:], a[:-1], b[:-1])
    tied = out.logic("and", out.compare("eq", a[-1], b[-1]), rest)
    return out.logic("or", out.compare(predicate[:2] + "t", a[-1], b[-1]), tied)


def shift(out: Arithmetic, a: Words, amount: Word, left: bool, signed: bool = False) -> Words:
    count = len(a)
    if count == 1:
        return (out.shift_left(a[0], amount) if left else out.shift_right(a[0], amount, signed),)
    fill = out.shift_right(a[-1], WORD - 1, signed=True) if signed else 0
    words = list(reversed(a) if left else a)  # bits move towards words[0]
    for power in range((count - 1).bit_length()):
        moved = [*words, *[fill] * count][1 << power :]
        flag = out.logic("and", amount, WORD << power)
        words = [out.choose(flag, *pair) for pair in zip(moved, words, strict=False)]
    bits = out.logic("and", amount, WORD - 1)
    rest = out.logic("xor", bits, WORD - 1)
    onward, back = (out.shift_left, out.shift_right) if left else (out.shift_right, out.shift_left)

    def spilled(word: Word) -> Word:
        if isinstance(bits, int):
            return back(word, WORD - bits) if bits else 0
        return back(back(word, 1), rest)

    pairs = zip(words, [*words[1:], fill], strict=True)
    words = [out.logic("or", onward(word, bits), spilled(following)) for word, following in pairs]
    return tuple(reversed(words) if left else words)
