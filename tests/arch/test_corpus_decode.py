"""Real programs from Chess and Peano: every bundle decodes, encodes back and assembles again."""

import re

import pytest

from aieplug.arch.assembler import assemble
from aieplug.arch.devices import NPU1
from aieplug.arch.disassembler import bundle_text, bundles
from aieplug.arch.isa import load_isa
from aieplug.formats.elf import read_elf
from aieplug.formats.pdi import read_pdi
from aieplug.formats.programs import core_programs
from aieplug.formats.xclbin import read_xclbin
from tests.corpus.cases import case_names

ISA = load_isa("aie2")
LISTINGS = case_names("listings/aie2_*")
LISTED_BUNDLE = re.compile(r"^ +\d+ +((?:0x\w\w )+) *([A-Z].*)", re.MULTILINE)


def elf_programs(folder):
    elfs = [read_elf(path.read_bytes()) for path in folder.glob("*.elf")]
    return {section.data for elf in elfs for section in elf.sections if section.is_code}


def xclbin_programs(folder):
    xclbins = [read_xclbin(path.read_bytes()) for path in folder.glob("*.xclbin")]
    images = {kernel.pdi for xclbin in xclbins for kernel in xclbin.kernels}
    return {code for image in images for code in core_programs(read_pdi(image), NPU1).values()}


@pytest.mark.parametrize("case", LISTINGS)
def test_listed_bundles_agree_with_chess(corpus, case):
    listings = "\n".join(path.read_text() for path in corpus(case).glob("*.lst"))
    listed = LISTED_BUNDLE.findall(listings)
    assert len(listed) > 500
    for printed, text in set(listed):
        code = bytes.fromhex(printed.replace("0x", ""))[::-1]
        bundle = ISA.decode(code, 0)
        assert ISA.encode(bundle) == code, text
        # Chess calls the slotless no-op NOPX when it is alone, and otherwise leaves it out.
        ours = [each.text.lower() for each in bundle.instructions if each.slot != "nop"] or ["nopx"]
        assert sorted(ours) == sorted(" ".join(each.lower().split()) for each in text.split(";"))


@pytest.mark.parametrize("case", [*LISTINGS, "decode/aie2", *case_names("npu1/*")])
def test_whole_programs_round_trip(corpus, case):
    folder = corpus(case)
    programs = elf_programs(folder) | xclbin_programs(folder)
    assert programs
    for code in programs:
        decoded = list(bundles(code, ISA))
        assert b"".join(map(ISA.encode, decoded)) == code
        assert assemble("\n".join(map(bundle_text, decoded)), ISA).code == code
