import struct

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from aieplug import FormatError, UsageError
from aieplug.formats.code.elf import Elf, Section, Symbol, read_elf, write_elf
from aieplug.formats.containers.cdo import read_cdo, read_grouped_cdo, write_cdo
from aieplug.formats.containers.pdi import read_pdi, write_pdi
from aieplug.formats.containers.xclbin import Convention, read_xclbin, write_xclbin
from aieplug.formats.design import load_design
from aieplug.formats.streams.buffers import buffer_uses
from aieplug.formats.streams.commands import BlockWrite, MaskPoll, MaskWrite, Unmodelled, Write
from tests import samples

WORDS = st.integers(0, 2**32 - 1)
COMMANDS = st.one_of(
    st.builds(Write, WORDS, WORDS),
    st.builds(MaskWrite, WORDS, WORDS, WORDS),
    st.builds(BlockWrite, WORDS, st.sampled_from([0, 1, 252, 253, 999]).map(lambda n: b"data" * n)),
)
PROGRAM = Elf(
    "aie2",
    (
        Section(".text", 0x10, b"\1\0" * 3, True, (Symbol("main", 0x12, 4, True),)),
        Section(".data", 0x70400, b"table", False, (Symbol("table", 0x70400, 5),)),
    ),
)


def cdo(*words):
    header = [4, 0x4F4443, 0x200, len(words)]
    return struct.pack(f"<{5 + len(words)}I", *header, ~sum(header) & 0xFFFFFFFF, *words)


def test_cdo_commands():
    data = cdo(
        *(0x020103, 0x200000, 7),
        *(0x030108, 0, 0x200004, 8),
        *(0x010111, 0xFFFFFFFF),
        *(0x030102, 0x232000, 3, 1),
        *(0x040107, 0, 0x232000, 6, 2),
        *(0x040101, 0x232004, 1, 0, 1000),
        *(0x050106, 0, 0x232004, 2, 2, 1000),
        *(0xFF0105, 3, 0, 0x220000, 0x64636261),
        *(0x000100, 0xFFFFFFFF),
    )
    assert read_cdo(data) == (
        Write(0x200000, 7),
        Write(0x200004, 8),
        MaskWrite(0x232000, 3, 1),
        MaskWrite(0x232000, 6, 2),
        MaskPoll(0x232004, 1, 0),
        MaskPoll(0x232004, 2, 2),
        BlockWrite(0x220000, b"abcd"),
    )
    assert read_cdo(cdo(0x020D)) == (Unmodelled("CDO command 0x20d"),)


def test_grouped_cdo():
    commands = (3, 2, 0x10, 1, 0x14, 2, 5, 2, 0, 0x20, 0, 1, 0, 0x40, 4, 0x10001)
    assert read_grouped_cdo(cdo(*commands, 0x64636261, 0), 4 * len(commands)) == (
        Write(0x10, 1),
        Write(0x14, 2),
        BlockWrite(0x20, b"abcd"),
        BlockWrite(0x40, bytes(4)),
    )


@given(st.lists(COMMANDS, max_size=6), st.integers(1, 4), st.integers(0, 9))
def test_commands_come_back_out_of_an_xclbin(commands, columns, buffers):
    pdi = write_pdi(write_cdo(commands))
    packed = write_xclbin(pdi, columns=columns, start_columns=(1,), kernel="<a&b>", buffers=buffers)
    xclbin = read_xclbin(packed)
    kernel = xclbin.kernel("<a&b>")
    assert (xclbin.columns, xclbin.start_columns) == (columns, (1,))
    assert (kernel.convention, kernel.buffer_count) == (Convention.OPCODE, buffers)
    assert list(read_pdi(kernel.pdi)) == commands


def test_different_designs_get_different_uuids():
    one, other = (read_xclbin(samples.loopback(column).xclbin()) for column in (0, 1))
    assert one.uuid != other.uuid
    assert one.uuid == read_xclbin(samples.loopback().xclbin()).uuid


@pytest.mark.parametrize("offset", [0x14, 0xD4, 0x158])
def test_each_checksum_of_a_pdi_is_checked(offset):
    pdi = bytearray(write_pdi(write_cdo([Write(0, 0)])))
    pdi[offset] ^= 1
    with pytest.raises(FormatError, match="checksum"):
        read_pdi(bytes(pdi))


def test_an_unknown_kernel_lists_the_known():
    with pytest.raises(UsageError, match="no kernel 'DPU'; the xclbin has 'MLIR_AIE'"):
        load_design(samples.loopback().xclbin(), kernel="DPU")


def test_a_written_elf_loads(tmp_path):
    path = tmp_path / "core.elf"
    path.write_bytes(write_elf(PROGRAM))
    assert read_elf(path.read_bytes()) == PROGRAM
    with path.open("rb") as stream:
        segments = [(each["p_paddr"], each.data()) for each in ELFFile(stream).iter_segments()]
    assert segments == [(0x10, b"\1\0" * 3), (0x70400, b"table")]


def test_absolute_symbols_are_kept():
    program = Elf("aie2p", PROGRAM.sections, (Symbol("buffer", 0x72000),))
    assert read_elf(write_elf(program)) == program
    assert Symbol("buffer", 0x72000) in program.symbols


def test_an_elf_for_another_machine_is_refused():
    data = bytearray(write_elf(PROGRAM))
    data[18:20] = 3, 0
    with pytest.raises(FormatError, match="not for an AI Engine"):
        read_elf(bytes(data))


def readers():
    image = samples.spinning()
    xclbin = image.xclbin()

    def stream(data):
        return buffer_uses(load_design(xclbin, data).instructions.commands)

    return {
        "xclbin": (xclbin, lambda data: load_design(data).programs()),
        "pdi": (read_xclbin(xclbin).kernel().pdi, lambda data: load_design(data).programs()),
        "elf": (write_elf(PROGRAM), read_elf),
        **{name: (image.instructions(name), stream) for name in ("txn-0.1", "txn-1.0")},
    }


@pytest.mark.parametrize("kind", ["xclbin", "pdi", "elf", "txn-0.1", "txn-1.0"])
def test_every_truncation_is_refused(kind):
    data, read = readers()[kind]
    for size in range(0, len(data) - 16, 7):
        with pytest.raises(FormatError):
            read(data[:size])


def test_a_kernel_with_no_place_for_its_stream_is_refused():
    with pytest.raises(FormatError, match="no arguments for its instruction stream"):
        read_xclbin(samples.xclbin_with_kernel(samples.loopback(), "opcode *a *b"))
