"""Instruction ELFs and full ELFs."""

import io

import pytest
from elftools.elf.elffile import ELFFile

from aieplug import FormatError, UsageError
from aieplug.arch.devices import NPU1, NPU2
from aieplug.design.image import MM2S, Image
from aieplug.formats.code.elf import Elf, write_elf
from aieplug.formats.containers.control_elf import write_full_elf, write_instruction_elf
from aieplug.formats.design import kernel_names, load_design
from aieplug.formats.files.binary import to_bytes
from aieplug.formats.streams.commands import LoadPdi, PatchAddress, Unmodelled, Write
from aieplug.formats.streams.instructions import read_instructions, write_instructions


def sample(device=NPU2):
    image = Image(2, device)
    image.program((1, 2), "nop\n" * 8 + "mova r0, #3\nmovxm p0, #0x70400\ndone")
    image.stream.transfer(1, MM2S, 0, descriptor=2, buffer=6, offset=48, length=4)
    return image


def relocation(data):
    """The last one: where it lies in the file, its fields and its symbol's name."""
    file = ELFFile(io.BytesIO(data))
    table = file.get_section_by_name(".rela.dyn")
    *_, last = table.iter_relocations()
    name = file.get_section(table["sh_link"]).get_symbol(last["r_info_sym"]).name
    return table["sh_offset"] + table["sh_size"] - 12, last, name


def patches(design):
    return [each for each in design.instructions.commands if isinstance(each, PatchAddress)]


def test_symbols_count_an_xclbins_arguments_or_a_full_elfs_buffers():
    image = sample()
    for data, symbol in (image.instruction_elf(), "9"), (image.full_elf(), "6"):
        _, entry, name = relocation(data)
        assert (name, entry["r_info_type"], entry["r_addend"]) == (symbol, 5, 48)


def test_a_full_elf_is_a_whole_design():
    image = sample()
    design = load_design(image.full_elf())
    assert (design.device, design.columns, design.xclbin) == (NPU2, 2, None)
    assert (design.kernel.name, design.kernel.buffer_count) == ("main:sequence", 7)
    assert design.instructions.commands == (image.load(), *image.stream.commands)
    assert design.instructions.elf == image.full_elf()
    assert design.programs() == load_design(image.xclbin()).programs()


def test_relocations_count_and_the_streams_own_patches_do_not():
    image = sample()
    data = bytearray(image.instruction_elf())
    at, entry, _ = relocation(data)
    data[at + 8 : at + 12] = to_bytes([1000])
    text = ELFFile(io.BytesIO(data)).get_section_by_name(".ctrltext")["sh_offset"]
    data[text + entry["r_offset"] + 4] = 24  # XRT adds to what the descriptor holds
    assert patches(load_design(image.xclbin(), data)) == [PatchAddress(0x201D044, 6, 1024)]

    data[8], data[at + 4] = 1, 0  # in the oldest files, the addend holds the type
    data[at + 8 : at + 12] = to_bytes([1000 << 4 | 5])
    assert patches(load_design(image.xclbin(), data)) == [PatchAddress(0x201D044, 6, 1024)]


def test_a_scalar_relocation_loads_for_a_board():
    image = sample()
    data = bytearray(image.instruction_elf())
    data[relocation(data)[0] + 4] = 3
    commands = load_design(image.xclbin(), data).instructions.commands
    assert Unmodelled("a relocation of type 3 against '9'") in commands


def test_kernels_are_chosen_by_name():
    streams = {name: [Write(0x200400, n)] for n, name in enumerate(["a:x", "a:y", "b:x", "main:x"])}
    data = write_full_elf(streams)
    assert kernel_names(data) == list(streams)
    for name, value in ("a:y", 1), ("b", 2), (None, 3):
        assert load_design(data, kernel=name).instructions.commands == (Write(0x200400, value),)
    for name, complaint in ("a", "name a kernel"), ("c", "no kernel 'c'"):
        with pytest.raises(UsageError, match=f"{complaint}; the ELF file has 'a:x', 'a:y'"):
            load_design(data, kernel=name)


def test_files_in_the_wrong_place_are_named():
    image, core = sample(), write_elf(Elf("aie2p", ()))
    for files, error, complaint in [
        ((image.instruction_elf(),), FormatError, "give it with the design's xclbin"),
        ((image.xclbin(), image.full_elf()), FormatError, "a full ELF is a whole design"),
        ((image.full_elf(), image.instructions()), UsageError, "holds its own"),
        ((core,), FormatError, "not a full ELF"),
        ((image.xclbin(), core), FormatError, "holds no instruction stream"),
    ]:
        with pytest.raises(error, match=complaint):
            load_design(*files)


def test_what_an_elf_cannot_hold_is_refused():
    for command, complaint in (LoadPdi(1), "not given"), (PatchAddress(0x1D004, 0, 0), "whole"):
        with pytest.raises(UsageError, match=complaint):
            write_instruction_elf([command])


@pytest.mark.parametrize("device", [NPU1, NPU2])
def test_the_code_tells_the_device(device):
    assert load_design(sample(device).pdi()).device is device


@pytest.mark.parametrize("generation", [4, 8, 9])
def test_each_stepping_of_strix_is_npu2(generation):
    data = bytearray(write_instructions([]))
    data[2] = generation
    assert read_instructions(bytes(data)).device is NPU2
