import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aieplug import FormatError, UsageError
from aieplug.formats.streams.commands import (
    BlockWrite,
    MaskPoll,
    MaskWrite,
    PatchAddress,
    Unmodelled,
    WaitTokens,
    Write,
)
from aieplug.formats.streams.instructions import FORMATS, read_instructions, write_instructions

WORDS = st.integers(0, 2**32 - 1)
BYTES = st.integers(0, 255)
COMMANDS = st.one_of(
    st.builds(Write, WORDS, WORDS),
    st.builds(BlockWrite, WORDS, st.lists(WORDS, max_size=5).map(lambda words: pack(*words))),
    st.builds(MaskWrite, WORDS, WORDS, WORDS),
    st.builds(MaskPoll, WORDS, WORDS, WORDS),
    st.builds(WaitTokens, BYTES, BYTES, st.booleans(), BYTES, BYTES, BYTES),
    st.builds(PatchAddress, WORDS, BYTES, st.integers(0, 2**48)),
)


def pack(*words):
    return struct.pack(f"<{len(words)}I", *words)


def transaction(first, *operations):
    body = [word for operation in operations for word in operation]
    return pack(first, 0x104, len(operations), 16 + 4 * len(body), *body)


EXPECTED = (
    Write(0x0221F000, 5),
    BlockWrite(0x1D020, pack(1, 2)),
    MaskWrite(0x1D200, 0xFF00, 0x0F00),
    MaskPoll(0x40A04, 3, 1),
    PatchAddress(0x1D024, 2, 0x100),
    WaitTokens(1, 0, True, 1, 2, 1),
)
# Laid out from aie-rt's structures.
VERSION_0_1 = transaction(
    0x06030100,
    (0, 0, 0x0221F000, 0, 5, 24),
    (1, 0, 0x1D020, 24, 1, 2),
    (3, 0, 0x1D200, 0, 0x0F00, 0xFF00, 28),
    (0x00040004, 0, 0x40A04, 0, 1, 3, 32, 0),
    (5,),
    (0x106,),
    (0x83, 12, 7),
    (0x81, 48, 0, 0, 0, 0xBAD, 0x1D024, 0, 2, 0, 0x100, 0),
    (0x80, 16, 0x010001, 0x01020100),
)
VERSION_1_0 = transaction(
    0x06030001,
    (0, 0x0221F000, 5),
    (1, 0x1D020, 20, 1, 2),
    (3, 0x1D200, 0x0F00, 0xFF00),
    (4, 0x40A04, 1, 3),
    (0x81, 24, 0x1D024, 2, 0x100, 0),
    (0x80, 16, 0x010001, 0x01020100),
)


@pytest.mark.parametrize(("data", "name"), [(VERSION_0_1, "txn-0.1"), (VERSION_1_0, "txn-1.0")])
def test_transactions_lower_to_commands(data, name):
    stream = read_instructions(data)
    assert (stream.format, stream.device.name, stream.commands) == (name, "npu1", EXPECTED)


EIGHT = (10, 0x40, 0x00050001, 13, 14, 15, 16, 17)
SIX = EIGHT[:6]


def shim(address, buffer, offset):
    return [BlockWrite(address, pack(*EIGHT)), PatchAddress(address + 4, buffer, offset)]


@pytest.mark.parametrize(
    ("operation", "commands"),
    [
        ((0,), []),
        ((0x01010023, *EIGHT), shim(0x0201D060, 2, 2**32 + 0x40)),
        ((0x01010118, *EIGHT), [BlockWrite(0x021A0300, pack(*EIGHT))]),
        ((0x01010302, *SIX), [BlockWrite(0x0231D040, pack(*SIX))]),
        ((0x02010200, 0x400, 9), [Write(0x02200400, 9)]),
        ((0x03010001, 0x01020100), [WaitTokens(1, 0, True, 1, 2, 1)]),
        (
            (0x04000201, 0x01020000, *SIX),
            [BlockWrite(0x21D020, pack(*SIX)), BlockWrite(0x31D020, pack(*SIX))],
        ),
        ((0x05000221, 0x400, 9), [Write(0x200400, 9), Write(0x2200400, 9)]),
        (
            (0x06000211, 0x1000, *EIGHT),
            shim(0x1D020, 1, 2**32 + 0x40) + shim(0x201D020, 1, 2**32 + 0x1040),
        ),
        (
            (0x07000102, 0x0201, 0x0403, 10, 0x03F00040, *SIX),
            [
                BlockWrite(0x1A0020, pack(10, 0x300040, *SIX)),
                BlockWrite(0x21A0040, pack(10, 0x400040, *SIX)),
            ],
        ),
        (
            (0x08000121, 0x0201, 0xA0604, 0x1003F),
            [Write(0x1A0604, 0x10001), Write(0x21A0604, 0x10002)],
        ),
        (
            (0x09000201, *EIGHT),
            [BlockWrite(0x1A0020, pack(*EIGHT)), BlockWrite(0x21A0020, pack(*EIGHT))],
        ),
        ((0x0A000000, *[0xFFFFFFFF] * 43), []),
        ((0x0B000012, *EIGHT), shim(0x1D040, 1, 2**32 + 0x40)),
        ((0x0C000102, *EIGHT), [BlockWrite(0x1A0040, pack(*EIGHT))]),
        ((0x0D000200, 0x400, 1), [Write(0x200400, 0xCAFE)]),
        ((0x0E000200, 0xFF000000), []),
        ((0x0F000200, 0x400, 7, 100), [MaskPoll(0x200400, 0xFFFFFFFF, 7)]),
        ((0x10000005,), []),
    ],
)
def test_sequence_operations_lower_to_commands(operation, commands):
    stream = read_instructions(pack(2, 0xCAFE, *operation, 0x02000000, 4, 1))
    assert list(stream.commands) == [*commands, Write(4, 1)]


@given(st.lists(COMMANDS, max_size=8), st.sampled_from(["txn-0.1", "txn-1.0"]))
def test_transactions_read_back(commands, name):
    stream = read_instructions(write_instructions(commands, name))
    assert list(stream.commands) == commands
    assert read_instructions(stream.text().encode()).data == stream.data


def test_a_sequence_is_written_as_mlir_aie_did():
    commands = [*shim(0x201D020, 1, 2**32 + 0x40), Write(0x1D214, 1), WaitTokens(0, 0, False, 0)]
    data = write_instructions(commands, "sequence")
    assert data[:4] == pack(17)
    assert data[68:] == pack(0x06010111, 0, *EIGHT, 0x02000000, 0x1D214, 1, 0x03000000, 0x10100)
    with pytest.raises(UsageError, match="cannot express MaskWrite"):
        write_instructions([MaskWrite(0, 1, 1)], "sequence")


@pytest.mark.parametrize(
    "text",
    [
        "00000001\n02000200\n00000400\n000000AB\n",
        "\ufeff00000001\r\n\r\n02000200\r\n  400 \r\nab",
        "# a write\n0x1 0X02000200\t0x400\r0xaB # its value\n",
        "# old line ends\r0x00000001, 0x02000200,\r0x00000400, 0x000000ab,\r",
    ],
)
def test_text_as_people_save_it(text):
    assert read_instructions(text.encode()).commands == (Write(0x200400, 0xAB),)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "no words"),
        (b"1\n2\nthree", "line 3 has 'three'"),
        (b"1\n-0\n", "line 2 has '-0'"),
        (b"1\n1_0\n", "line 2 has '1_0'"),
        ("1\n\u0663\n".encode(), "not a 32-bit hex word"),
        (b"1\n123456789", "not a 32-bit hex word"),
        (b"00000001\n03000000\n00010", "ends inside its last word"),
        (b"\x89PNG\r\n", "not an instruction stream"),
        ("1\n2".encode("utf-16"), "not an instruction stream"),
        (pack(0x48000000), "no known format"),
        (VERSION_1_0[:-4], "truncated"),
        (VERSION_1_0[:-1], "whole number"),
        (VERSION_1_0 * 2, "header promises"),
        (transaction(0x06020001), "another device"),
        (transaction(0x06030001, (0x55,)), "operation 0x55 at byte 16"),
        (transaction(0x06030001, (1, 0, 0)), "cannot be 0 bytes"),
        (pack(17, 0), "inside its prologue"),
        (pack(1, 0x02000000, 0), "truncated"),
        (pack(1, 0x0D000200, 0, 99), "beyond the stream"),
    ],
)
def test_bad_streams_name_the_cause(data, complaint):
    with pytest.raises(FormatError, match=complaint):
        read_instructions(data)


@pytest.mark.parametrize("data", [transaction(0x06030100, (12, 0, 0)), pack(1, 0x11000001)])
def test_operations_without_a_model_are_kept_for_a_board(data):
    stream = read_instructions(data)
    assert [type(command) for command in stream.commands] == [Unmodelled]
    assert stream.data == data


@pytest.mark.parametrize("name", FORMATS)
def test_empty_streams(name):
    assert read_instructions(write_instructions([], name)).commands == ()
