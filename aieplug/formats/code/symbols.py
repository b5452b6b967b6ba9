"""Ties ELF files to the programs that cores hold, and makes their names readable."""

import re

from aieplug.formats.code.elf import Elf

_MANGLED = re.compile(r"_Z(N?)L?(\d.*)")


def plain_name(name: str) -> str:
    """A C++ name without its parameters' types."""
    if not (mangled := _MANGLED.fullmatch(name)):
        return name
    nested, rest = mangled.groups()
    parts: list[str] = []
    while (nested or not parts) and (length := re.match(r"\d{1,4}", rest)):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts)


def holds(elf: Elf, program: bytes | bytearray) -> bool:
    code = [section for section in elf.sections if section.is_code]
    return bool(code) and all(program.startswith(each.data, each.address) for each in code)
