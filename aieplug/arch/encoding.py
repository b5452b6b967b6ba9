"""Bit patterns and operand classes: how values become bits, and back."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from aieplug.arch.instruction import Register

_FIXED_MASK = str.maketrans("0", "1")


@dataclass(frozen=True, slots=True)
class Field:
    """Bits that need not be adjacent, read together as one number."""

    runs: tuple[tuple[int, int], ...]  # (position, width), most significant first

    @property
    def width(self) -> int:
        return sum(width for _, width in self.runs)

    def extract(self, word: int) -> int:
        value = 0
        for position, width in self.runs:
            value = value << width | word >> position & (1 << width) - 1
        return value

    def deposit(self, value: int) -> int:
        word = 0
        for position, width in reversed(self.runs):
            word |= (value & (1 << width) - 1) << position
            value >>= width
        return word


class Pattern:
    """Bits, most significant first: 0 and 1 are fixed, - is ignored, a letter marks a field."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.width = len(text)
        self.mask = int(re.sub("[^1]", "0", text.translate(_FIXED_MASK)), 2)
        self.value = int(re.sub("[^1]", "0", text), 2)

    def field(self, letter: str) -> Field:
        runs = re.finditer(re.escape(letter) + "+", self.text)
        return Field(tuple((self.width - run.end(), len(run[0])) for run in runs))

    @property
    def letters(self) -> list[str]:
        """The fields' letters, in order of first appearance."""
        return [letter for letter in dict.fromkeys(self.text) if letter.isalpha()]


@dataclass(eq=False)
class RegisterClass:
    """The registers that an operand may name, by their encodings."""

    width: int
    registers: dict[int, Register] = field(default_factory=dict)

    @cached_property
    def _codes(self) -> Mapping[str, int]:
        return {register.name: code for code, register in self.registers.items()}

    def __iter__(self) -> Iterator[Register]:
        return iter(self.registers.values())

    def decode(self, code: int) -> Register | None:
        return self.registers.get(code)

    def encode(self, value: Register | int) -> int | None:
        return self._codes.get(value.name) if isinstance(value, Register) else None


@dataclass(frozen=True, slots=True)
class Immediate:
    """A number in `values`, stored as the low bits of its quotient by their step."""

    width: int
    values: range

    @classmethod
    def parse(cls, text: str) -> "Immediate":
        """Reads `s6`, `u20` or `n12*32`: signed, unsigned or negative, width, and scale."""
        width, _, scale = text[1:].partition("*")
        count, step = 1 << int(width), int(scale or 1)
        first = {"s": -count // 2, "u": 0, "n": -count}[text[0]]
        return cls(int(width), range(first * step, (first + count) * step, step))

    def decode(self, code: int) -> int:
        first = self.values.start // self.values.step
        return self.values[(code - first) % (1 << self.width)]

    def encode(self, value: Register | int) -> int | None:
        if isinstance(value, Register) or value not in self.values:
            return None
        return value // self.values.step % (1 << self.width)
