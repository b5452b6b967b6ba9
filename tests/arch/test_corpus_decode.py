"""Real programs from Chess and Peano: every bundle decodes, encodes back and assembles again."""

import re

import pytest

from aieplug.arch.assembler import assemble
from aieplug.arch.devices import NPU2
from aieplug.arch.disassembler import bundles, disassemble
from aieplug.arch.isa import load_isa
from aieplug.formats.code.elf import read_elf
from aieplug.formats.code.programs import core_programs
from aieplug.formats.containers.pdi import read_pdi
from aieplug.formats.containers.xclbin import read_xclbin
from aieplug.formats.design import kernel_names, load_design
from tests.corpus.cases import case_names

NO_BINARY = "listings/aie2p_matmul_bf16"
LISTINGS = case_names("listings/aie2*")
PROGRAMS = sorted({*LISTINGS, *case_names("decode/*"), *case_names("npu?/*")} - {NO_BINARY})
LISTED_BUNDLE = re.compile(r"^ +\d+ +((?:0x\w\w )+) *([A-Z].*)", re.MULTILINE)


def isa_of(case):
    return load_isa("aie2p" if "aie2p" in case or "npu2" in case else "aie2")


def elf_programs(folder):
    paths = (path for path in folder.glob("*.elf") if path.stem not in ("design", "insts"))
    elfs = [read_elf(path.read_bytes()) for path in paths]
    return {section.data for elf in elfs for section in elf.sections if section.is_code}


def normalised(texts):
    """Chess leaves out AIE2P's offsets of zero."""
    return sorted(text.replace(", #0]", "]") for text in texts)


def design_programs(folder):
    """Those of a full ELF or a bare PDI."""
    files = [
        path.read_bytes() for path in folder.glob("design.*") if path.suffix in (".elf", ".pdi")
    ]
    designs = [load_design(data, kernel=name) for data in files for name in kernel_names(data)]
    return {code for design in designs for code in design.programs().values()}


def xclbin_programs(folder):
    xclbins = [read_xclbin(path.read_bytes()) for path in folder.glob("*.xclbin")]
    images = {kernel.pdi for xclbin in xclbins for kernel in xclbin.kernels}
    return {code for image in images for code in core_programs(read_pdi(image), NPU2).values()}


@pytest.mark.parametrize("case", LISTINGS)
def test_listed_bundles_agree_with_chess(corpus, case):
    listings = "\n".join(path.read_text() for path in corpus(case).glob("*.lst"))
    listed = LISTED_BUNDLE.findall(listings)
    assert len(listed) > 100
    isa = isa_of(case)
    for printed, text in set(listed):
        code = bytes.fromhex(printed.replace("0x", ""))[::-1]
        bundle = isa.decode(code, 0)
        assert isa.encode(bundle) == code, text
        # Chess calls the slotless no-op NOPX when it is alone, and otherwise leaves it out.
        ours = [each.text.lower() for each in bundle.instructions if each.slot != "nop"] or ["nopx"]
        theirs = [" ".join(each.lower().split()) for each in text.split(";")]
        assert normalised(ours) == normalised(theirs)


@pytest.mark.parametrize("case", PROGRAMS)
def test_whole_programs_round_trip(corpus, case):
    folder = corpus(case)
    isa = isa_of(case)
    programs = elf_programs(folder) | xclbin_programs(folder) | design_programs(folder)
    assert programs
    for code in programs:
        for bundle in bundles(code, isa):
            assert isa.encode(bundle) == code[bundle.address : bundle.address + bundle.size]
        assert assemble("\n".join(line.text for line in disassemble(code, isa)), isa).code == code
