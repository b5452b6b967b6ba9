"""Microcode in the same terms whether it was decoded from bytes or read as text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from aieplug.arch.devices import Tile
from aieplug.formats.code.source_lines import SourcePlace

SLOTS = ("load A", "load B", "store", "scalar", "move", "vector")
# How many operations each slot takes in a bundle, where that is not one.
SLOT_WIDTHS = {"aie1": {"move": 2}}
# How the names of start-up code and of printf's begin: a kernel's author cannot tune those.
SUPPORT_CODE = (
    "__start",
    "_main_init",
    "_fini",
    "__cxa_finalize",
    "_GLOBAL__sub_I",
    "aieplug_log_",
)

_OUTPUT_PORT = re.compile(r"w?ms|mcd")
_OPERAND_BREAK = re.compile(r",(?![^\[(]*[\])])")


@dataclass(frozen=True)
class Operation:
    """Registers are lower-case names of indivisible parts, mapped to the stage of the access."""

    text: str  # lower case
    slots: tuple[str, ...]
    reads: Mapping[str, int] = field(default_factory=dict)
    writes: Mapping[str, int] = field(default_factory=dict)
    bits: int = 0  # of the register that a store takes
    symbol: str | None = None  # what its address operand names, where that is outside this code

    @cached_property
    def mnemonic(self) -> str:
        return self.text.partition(" ")[0]

    @cached_property
    def name(self) -> str:
        """The mnemonic without its suffixes."""
        return self.mnemonic.partition(".")[0]

    @cached_property
    def operands(self) -> list[str]:
        rest = self.text.partition(" ")[2]
        return [operand.strip() for operand in _OPERAND_BREAK.split(rest)] if rest else []

    @property
    def is_load(self) -> bool:
        return self.name in ("lda", "ldb", "vlda", "vldb")

    @property
    def is_store(self) -> bool:
        return self.name in ("st", "vst")

    @property
    def is_vector(self) -> bool:
        return self.name.startswith("v")

    @property
    def is_call(self) -> bool:
        return self.name in ("jl", "jal")

    @property
    def stack_place(self) -> str | None:
        """The operand through which it loads or stores on the stack."""
        places = (operand for operand in self.operands if operand.startswith("[sp"))
        return next(places, None) if self.is_load or self.is_store else None

    @property
    def is_output(self) -> bool:
        """It stores outside the stack, or sends to a stream or the cascade."""
        if self.is_store:
            return not self.stack_place
        return ".mcd" in self.mnemonic or bool(_OUTPUT_PORT.match("".join(self.operands[:1])))


@dataclass(frozen=True, slots=True)
class Line:
    """A bundle. Counts come from a profile."""

    address: int
    size: int
    text: str
    operations: tuple[Operation, ...]  # without no-ops
    executions: int | None = None
    cycles: int | None = None
    waiting: int = 0  # those of its cycles that went on locks, streams and the cascade
    source: SourcePlace | None = None


@dataclass(frozen=True)
class Code:
    """A linked program, or one section of an object."""

    isa: str  # "aie1", "aie2", "aie2p" or "unknown"
    lines: Sequence[Line]  # by address
    functions: Mapping[int, str] = field(default_factory=dict)  # names, by first address
    tiles: Sequence[Tile] = ()
    kernel: str | None = None
    warnings: Sequence[str] = ()
