from pathlib import Path

import pytest

from aieplug import FormatError, UsageError
from aieplug.formats.code.aiesimulator import is_profile, read_profile
from aieplug.formats.code.elf import read_elf
from aieplug.formats.code.elf_tables import HEADER, SECTION, RawSection, SectionKind, write_sections
from aieplug.formats.code.listing import read_listing
from aieplug.formats.containers import pdi
from aieplug.formats.containers.control_elf import write_full_elf
from aieplug.formats.containers.versal import load_versal
from aieplug.formats.design import load_design
from aieplug.formats.files import limits
from aieplug.formats.streams.instructions import read_instructions
from aieplug.settings import load_settings
from tests.log.buffers import Program


def elf(kind, size):
    return write_sections([RawSection("", 0), RawSection("a", kind, bytes(size))], machine=264)


def symbols_with_one_long_name(count):
    symbols = RawSection("a", SectionKind.SYMBOLS, bytes(16 * count), link=2)
    names = RawSection("b", SectionKind.STRINGS, b"x" * 4096)
    return write_sections([RawSection("", 0), symbols, names], machine=264)


@pytest.mark.parametrize(
    "read",
    [
        lambda: read_instructions(bytes((32 << 20) + 4)),
        lambda: pdi.read_pdi(pdi.MAGIC + bytes(32 << 20)),
        lambda: load_versal(b'{"aie_metadata"' + bytes(16 << 20)),
        lambda: read_listing("\n" * ((64 << 20) + 1)),
        lambda: read_listing("0 0x00 0x01 NOP\n" * 4097),
        lambda: read_profile("<profile>" + "<function>" * 64 + "</function>" * 64 + "</profile>"),
        lambda: read_elf(elf(SectionKind.SYMBOLS, 16 * 131_073)),
        lambda: read_elf(elf(SectionKind.RELOCATIONS, 12 * 262_145)),
        lambda: read_elf(symbols_with_one_long_name(8200)),
        lambda: load_design(write_full_elf({f"k:{n}": [] for n in range(4097)})),
    ],
)
def test_beyond_a_limit_is_refused(read):
    with pytest.raises(FormatError, match="too large: the limit is"):
        read()


def test_huge_settings_are_refused(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(b"\n" * (5 << 20))
    with pytest.raises(UsageError, match="the limit is"):
        load_settings(tmp_path)


def test_an_elf_cannot_multiply_its_bytes_by_repeating_a_section():
    data = elf(SectionKind.DATA, 10_000)
    header = list(HEADER.unpack_from(data))
    header[-2] += 100
    data += data[header[6] + SECTION.size :][: SECTION.size] * 100
    with pytest.raises(FormatError, match="overlap"):
        read_elf(HEADER.pack(*header) + data[HEADER.size :])


def test_a_sequence_cannot_multiply_its_commands(monkeypatch):
    monkeypatch.setattr(limits, "SEQUENCE_COMMANDS", limits.Limit(100, "commands"))
    with pytest.raises(FormatError, match="the limit is 100 commands"):
        read_instructions(b"1" + b" 05000088 400 0" * 2)


def test_xml_cannot_multiply_its_text():
    with pytest.raises(FormatError, match="declares an entity"):
        read_profile('<!DOCTYPE profile [<!ENTITY a "aaaa">]><profile>&a;</profile>')


def test_a_long_xml_declaration_is_read_once():
    assert not is_profile("<?xml" + " " * 1_000_000)


def test_a_log_of_nothing_but_magic_numbers_is_one_stretch_of_damage():
    assert Program().decode([0xA1E10601] * 100_000).damaged == 1


def test_the_manual_gives_each_limit():
    pages = (Path(__file__).parents[2] / "docs").rglob("*.md")
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    for limit in vars(limits).values():
        if isinstance(limit, limits.Limit):
            shown = f"{limit.most >> 20} MiB" if limit.most >> 20 else f"{limit.most:,}"
            assert shown in manual or f"{limit.most:,}" in manual
