"""Decoded machine code, in the same terms for every instruction set.

Stages count from 1, the bundle of issue. A write at stage `w` is seen by a read at stage `r` of
an instruction issued at least `w - r + 1` bundles later, or one sooner if they share a bypass.
"""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Register:
    name: str
    bits: int
    parts: tuple["Register", ...] = ()  # the indivisible registers inside it, lowest first


@dataclass(frozen=True, slots=True)
class Access:
    """When an instruction reads or writes the register that plays `role`."""

    role: str
    register: Register
    stage: int
    bypass: str | None = None


@dataclass(frozen=True, slots=True)
class Instruction:
    mnemonic: str
    slot: str
    text: str
    operands: Mapping[str, Register | int]  # by role; immediates are signed and scaled
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    memory_stages: tuple[int, ...] = ()  # a part-word store has two: it reads, then writes
    spare_bits: int = 0  # what the encoding holds where the hardware does not look

    @property
    def is_no_op(self) -> bool:
        return self.mnemonic.startswith("nop")


@dataclass(frozen=True, slots=True)
class Bundle:
    address: int
    size: int
    instructions: tuple[Instruction, ...]  # explicit no-ops included
