"""How much the readers take. The manual lists these, with the limits of the other parts."""

from typing import NamedTuple

from aieplug.errors import FormatError


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise FormatError(f"too large: the limit is {self.most:,} {self.what}")


FILE = Limit(256 << 20, "bytes in a file")
STREAM = Limit(32 << 20, "bytes in an instruction stream")
SEQUENCE_COMMANDS = Limit(1 << 20, "commands in a sequence, counting each tile's")
PDI = Limit(32 << 20, "bytes in a PDI")
METADATA = Limit(16 << 20, "bytes of metadata")
LISTING = Limit(64 << 20, "characters in a listing or a profile")
SYMBOLS = Limit(1 << 17, "symbols in an ELF file")
SYMBOL_NAMES = Limit(32 << 20, "characters in the names of an ELF file's symbols")
ELF_KERNELS = Limit(4096, "kernels in a full ELF")
KERNEL_ARGUMENTS = Limit(256, "arguments of a full ELF's kernel")
RELOCATIONS = Limit(1 << 18, "relocations in an ELF file")
UNPACKED_ELF = Limit(FILE.most, "bytes in an ELF file's sections, once unpacked")
LINE_TABLE = Limit(4 << 20, "bytes in a line table")
LISTED_SECTIONS = Limit(4096, "sections in a listing")
XML_DEPTH = Limit(64, "levels of XML")
