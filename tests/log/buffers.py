"""Log buffers written word by word, from the numbers in docs/reference/printf.md."""

import struct

from aieplug.formats.code.elf import Elf, Section
from aieplug.log import LogDecoder


class Program:
    """Gives strings addresses, as a linker would."""

    def __init__(self, base=0x70400, section=".rodata.DMb.1"):
        self.base, self.section, self.data = base, section, b""

    def address(self, text):
        offset = len(self.data)
        self.data += (text.encode() if isinstance(text, str) else text) + b"\0"
        return self.base + offset

    def record(self, text, *words):
        return [0x60000000 | len(words) << 24 | self.address(text), *words]

    def elf(self, code=b"\1\0\1\0"):
        constants = Section(self.section, self.base, self.data, False)
        return Elf("aie2", (Section(".text", 0, code, True), constants))

    def decode(self, words):
        return LogDecoder(self.elf()).decode(pack(words))


def buffer(*records, tile=(0, 2), sequence=0, dropped=0, spare=()):
    body = [word for record in records for word in record]
    core_id, capacity = tile[0] << 16 | tile[1], len(body) + len(spare)
    return [0xA1E10601, core_id, sequence, capacity, len(body), dropped, *body, *spare]


def pack(words):
    return struct.pack(f"<{len(words)}I", *(word & 0xFFFFFFFF for word in words))


def raw(code, value):
    data = struct.pack(f"<{code}", value)
    return struct.unpack(f"<{len(data) // 4}I", data)
