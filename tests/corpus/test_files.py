"""Our readers and writers agree with the files of AMD's tools."""

import io
import struct
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from elftools.elf.elffile import ELFFile

from aieplug.cli import main
from aieplug.formats.containers.cdo import write_cdo
from aieplug.formats.containers.control_elf import write_full_elf
from aieplug.formats.containers.pdi import write_pdi
from aieplug.formats.containers.xclbin import Convention, write_xclbin
from aieplug.formats.design import kernel_names, load_design
from aieplug.formats.streams.instructions import read_instructions, write_instructions
from tests.corpus.cases import case_names, read_manifest

DESIGNS = case_names("npu1/*")
PDI_HEADERS = 336


def sections(xclbin):
    (count,) = struct.unpack_from("<I", xclbin, 448)
    table = struct.iter_unpack("<I20xQQ", xclbin[456 : 456 + 40 * count])
    return {kind: xclbin[offset : offset + size] for kind, offset, size in table}


def without_no_ops(cdo):
    words, kept = [word for (word,) in struct.iter_unpack("<I", cdo[20:])], []
    while words:
        length = words[0] >> 16
        size = 2 + words[1] if length == 255 else 1 + length
        if words[0] & 0xFFFF != 0x111:
            kept += words[:size]
        del words[:size]
    return kept


@pytest.mark.parametrize("name", [name for name in DESIGNS if "vendor" not in name])
def test_streams_are_written_back_as_mlir_aie_wrote_them(corpus, name):
    stream = read_instructions((corpus(name) / read_manifest(name)["insts"]).read_bytes())
    assert write_instructions(stream.commands, stream.format, columns=stream.data[4]) == stream.data


@pytest.mark.parametrize("name", DESIGNS)
def test_programs_are_those_of_the_elf_files(corpus, name):
    folder, manifest = corpus(name), read_manifest(name)
    design = load_design(folder / manifest["design"], elfs=[folder / n for n in manifest["elfs"]])
    programs = design.programs()
    assert design.device.name == "npu1"
    assert programs
    for file, elf in zip(manifest["elfs"], design.elfs, strict=True):
        program = programs[tuple(map(int, file.removesuffix(".elf").split("_")[1:]))]
        for section in elf.sections:
            assert not section.is_code or program[section.address :].startswith(section.data)


def test_an_xclbin_is_written_as_mlir_aie_writes_it(corpus):
    design = load_design(corpus("npu1/add_bf16") / "design.xclbin")
    (cdo_words,) = struct.unpack_from("<I", design.pdi, 0xD4)
    cdo = design.pdi[PDI_HEADERS : PDI_HEADERS + 4 * cdo_words]
    assert without_no_ops(write_cdo(design.configuration)) == without_no_ops(cdo)
    assert write_pdi(cdo) == design.pdi

    written = write_xclbin(design.pdi, columns=4, start_columns=(0,))
    ours, theirs = sections(written), sections(design.xclbin.data)
    assert list(ours) == list(theirs)
    for kind in 6, 7, 8, 26, 27:
        assert ours[kind] == theirs[kind]
    assert ElementTree.canonicalize(ours[2]) == ElementTree.canonicalize(theirs[2])
    assert ours[32][:44] == theirs[32][:44]


@pytest.mark.parametrize(
    ("name", "convention"),
    [
        ("add_bf16", Convention.OPCODE),
        ("riallto_edge_detect_720p", Convention.PLAIN),
        ("matmul_bf16_vendor", Convention.ADDRESSES),
    ],
)
def test_launch_conventions(corpus, name, convention):
    assert load_design(corpus(f"npu1/{name}") / "design.xclbin").kernel.convention is convention


def test_each_kernel_has_its_own_configuration(corpus):
    path = corpus("decode/aie2") / "amd_dpu_1x4__design.xclbin"
    names = kernel_names(path)
    assert len({load_design(path, kernel=name).configuration for name in names}) == len(names) == 7


@pytest.mark.parametrize("name", case_names("elfs/*"))
def test_elf_files_disassemble(corpus, name):
    paths = [corpus(name) / file for file in read_manifest(name)["files"]]
    results = [CliRunner().invoke(main, ["disasm", str(path)]) for path in paths]
    assert {result.exit_code for result in results} == {0}
    assert "ret lr" in results[0].output


@pytest.mark.parametrize("name", case_names("npu2/*"))
def test_npu2_designs_are_recognised(corpus, name):
    folder, manifest = corpus(name), read_manifest(name)
    files = [folder / manifest[key] for key in ("design", "insts") if key in manifest]
    assert load_design(*files, kernel=manifest.get("kernel")).device.name == "npu2"
    if "ctrlpkt" not in name:  # their xclbins hold no code
        assert load_design(files[0], kernel=manifest.get("kernel")).device.name == "npu2"


def test_a_full_elf_is_written_as_aiebu_writes_it(corpus):
    path = corpus("npu2/add_two_full_elf") / "design.elf"
    design = load_design(path)
    written = write_full_elf({design.kernel.name: design.instructions.commands})

    def essence(data):
        file = ELFFile(io.BytesIO(data))
        named = {section.name: section for section in file.iter_sections()}
        symbols = named[".dynsym"]
        return [
            data[:20],
            named[".ctrltext.0"].data(),
            named[".note.xrt.configuration"].data(),
            [
                (each.name, each["st_info"], each["st_shndx"])
                for each in named[".symtab"].iter_symbols()
            ],
            [
                (each["r_offset"], each["r_info_type"], symbols.get_symbol(each["r_info_sym"]).name)
                for each in named[".rela.dyn"].iter_relocations()
            ],
        ]

    assert essence(written) == essence(path.read_bytes())
