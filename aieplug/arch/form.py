"""One line of an instruction table: an encoding, its syntax and its timing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from aieplug.arch.encoding import Field, Immediate, Pattern, RegisterClass
from aieplug.arch.instruction import Access, Instruction, Register
from aieplug.errors import FormatError

PLACEHOLDER = re.compile(r"<(\w+)([:=])([^>]+)>")
_SUFFIX = re.compile(r"[^\s,\[\]]*")
_ACCESS = re.compile(r"(\w+)(?:=(\w+))?(?:@(\d+))?(?:\+(\w+))?")

Values = Mapping[str, Register | int]


@dataclass
class Vocabulary:
    """The names that a table declares before its instructions use them."""

    registers: dict[str, Register] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    classes: dict[str, RegisterClass] = field(default_factory=dict)
    role_letters: dict[str, str] = field(default_factory=dict)

    def spell(self, value: Register | int) -> str:
        if isinstance(value, Register):
            return self.spellings.get(value.name, value.name)
        return f"#{value}"


@dataclass(frozen=True, slots=True)
class Operand:
    """A place in the syntax. A fixed register has an empty field; tied operands share theirs."""

    role: str
    kind: RegisterClass | Immediate
    field: Field
    suffix: str  # text that clings to it, such as the `++` of `r31++`


class Timing(NamedTuple):
    """When a form reads or writes the register that plays `role`."""

    role: str
    implicit: str  # the register, if the syntax does not show the role
    stage: int
    bypass: str | None


class Form:
    """Most programs use few forms, so each parses its line when first asked."""

    def __init__(self, slot: str, line: str, vocabulary: Vocabulary) -> None:
        self.slot = slot
        self._bits, description = line.split(None, 1)
        syntax, self._writes, self._reads, self._memory, *_ = (description + "|||").split("|")
        self.mnemonic, _, self.syntax = syntax.strip().partition(" ")
        self._vocabulary = vocabulary

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self._bits)

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        """The operands that the syntax shows, in its order."""
        names = self._vocabulary
        operands: dict[str, Operand] = {}
        encoded: set[str] = set()
        for match in PLACEHOLDER.finditer(self.syntax):
            role, relation, name = match.groups()
            if relation == ":":
                letter = names.role_letters[role]
                kind = names.classes.get(name) or Immediate.parse(name)
                place = self.pattern.field(letter)
                encoded.update(letter if kind.width else "")
            elif name in operands:
                kind, place = operands[name].kind, operands[name].field
            else:
                kind, place = RegisterClass(0, {0: names.registers[name]}), Field(())
            suffix = _SUFFIX.findall(self.syntax, match.end())[0]
            operands[role] = Operand(role, kind, place, suffix)
        if encoded != set(self.pattern.letters) or any(
            operand.kind.width != operand.field.width for operand in operands.values()
        ):
            raise FormatError(f"the operands of {self.mnemonic} do not fill {self._bits}")
        return tuple(operands.values())

    @cached_property
    def reads(self) -> tuple[Timing, ...]:
        return _timings(self._reads)

    @cached_property
    def writes(self) -> tuple[Timing, ...]:
        return _timings(self._writes)

    @cached_property
    def memory_stages(self) -> tuple[int, ...]:
        return tuple(map(int, self._memory.split()))

    def text(self, spellings: Mapping[str, str]) -> str:
        """The assembly text, given that of each role."""
        shown = PLACEHOLDER.sub(lambda match: spellings[match[1]], self.syntax)
        return f"{self.mnemonic} {shown}".rstrip().replace("[#", "[")  # as in `bmll0[1]`

    @cached_property
    def _spare(self) -> Field:
        return self.pattern.field("-")

    def decode(self, word: int) -> Instruction | None:
        """Decodes a word that has this form's fixed bits, unless a field names no register."""
        values: dict[str, Register | int] = {}
        for operand in self.operands:
            value = operand.kind.decode(operand.field.extract(word))
            if value is None:
                return None
            values[operand.role] = value
        text = self.text({role: self._vocabulary.spell(value) for role, value in values.items()})
        reads = self._accesses(self.reads, values)
        writes = self._accesses(self.writes, values)
        values.update({access.role: access.register for access in reads + writes})
        return Instruction(
            mnemonic=self.mnemonic,
            slot=self.slot,
            text=text,
            operands=values,
            reads=reads,
            writes=writes,
            memory_stages=self.memory_stages,
            spare_bits=self._spare.extract(word),
        )

    def _accesses(self, timings: tuple[Timing, ...], values: Values) -> tuple[Access, ...]:
        accesses = []
        for role, name, stage, bypass in timings:
            register = values[role] if role in values else self._vocabulary.registers[name]
            assert isinstance(register, Register)
            accesses.append(Access(role, register, stage, bypass))
        return tuple(accesses)

    def encode(self, values: Values, spare_bits: int = 0) -> int | None:
        """The word for these operands, or None if this form cannot hold them."""
        codes: dict[Field, int] = {}
        for operand in self.operands:
            code = operand.kind.encode(values[operand.role]) if operand.role in values else None
            if code is None or codes.setdefault(operand.field, code) != code:
                return None
        word = self.pattern.value | self._spare.deposit(spare_bits)
        return word | sum(place.deposit(code) for place, code in codes.items())


def _timings(column: str) -> tuple[Timing, ...]:
    return tuple(
        Timing(role, name or role, int(stage or 1), bypass or None)
        for role, name, stage, bypass in _ACCESS.findall(column)
    )
