"""How reports name a place in a core's program."""

from aieplug.arch.objects import SourceLine
from aieplug.formats.code.elf import Elf, Section, Symbol, read_elf, write_elf
from aieplug_sim.fabric.diagnosis.symbols import Symbols

CODE = b"\1\0" * 8


def linked(function):
    section = Section(".text", 0, CODE, True, (Symbol(function, 0, len(CODE), True),))
    lines = [SourceLine(at, f"kernels/{function}.py", line) for at, line in ((0, 0), (4, 6))]
    return read_elf(write_elf(Elf("aie2", (section,)), lines))


def test_an_address_comes_with_its_source_line():
    symbols = Symbols([linked("scale")], CODE)
    assert symbols.code(6) == "in scale at 0x6 (scale.py:6)"
    assert symbols.code(2) == "in scale at 0x2"
    assert symbols.code(0xFFFFE) == "at 0xffffe"


def test_code_that_two_kernels_share_has_no_line():
    symbols = Symbols([linked("scale"), linked("shift")], CODE)
    assert symbols.code(6) == "in scale or shift at 0x6"
