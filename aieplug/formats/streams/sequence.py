"""The older instruction stream: a prologue, then operations that name a tile in their first word.

Opcodes and sizes are those of aiebu's AIE2 specification, and the fields those that
DynamicDispatch's txn_utils.cpp reads.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from aieplug.arch.registers import COMPUTE, MEMORY, SHIM, split_address, tile_address
from aieplug.errors import FormatError, UsageError
from aieplug.formats.files import limits
from aieplug.formats.files.binary import WORD, to_bytes, to_words
from aieplug.formats.streams.commands import (
    BlockWrite,
    Command,
    MaskPoll,
    PatchAddress,
    Unmodelled,
    WaitTokens,
    Write,
)

# Its first word is its length. The firmware skips the rest, which mlir-aie never varied.
PROLOGUE = (
    *(0x00000011, 0x01000405, 0x01000100, 0x0B590100, 0x000055FF, 0x00000001),
    *(0x00000010, 0x314E5A5F, 0x635F5F31, 0x676E696C, 0x39354E5F, 0x6E693131),
    *(0x5F727473, 0x64726F77, 0x00004573, 0x07BD9630, 0x000055FF),
)


class Opcode(IntEnum):
    NOP = 0
    DESCRIPTOR = 1
    WRITE = 2
    WAIT = 3
    CORE_DESCRIPTORS = 4
    WRITE_MANY = 5
    SHIM_DESCRIPTORS = 6
    MEMORY_DESCRIPTORS = 7
    START_MANY = 8
    SAME_MEMORY_DESCRIPTORS = 9
    DUMP_MEMORY = 10
    SHIM_DESCRIPTOR = 11
    MEMORY_DESCRIPTOR = 12
    WRITE_FROM_STREAM = 13
    READ = 14
    POLL = 15
    RECORD_TIMER = 16
    MERGED_WAIT = 17


_SIZES = {  # in words
    Opcode.NOP: 1,
    Opcode.DESCRIPTOR: 9,
    Opcode.WRITE: 3,
    Opcode.WAIT: 2,
    Opcode.CORE_DESCRIPTORS: 8,
    Opcode.WRITE_MANY: 3,
    Opcode.SHIM_DESCRIPTORS: 10,
    Opcode.MEMORY_DESCRIPTORS: 11,
    Opcode.START_MANY: 4,
    Opcode.SAME_MEMORY_DESCRIPTORS: 9,
    Opcode.DUMP_MEMORY: 44,
    Opcode.SHIM_DESCRIPTOR: 9,
    Opcode.MEMORY_DESCRIPTOR: 9,
    Opcode.WRITE_FROM_STREAM: 3,
    Opcode.READ: 2,
    Opcode.POLL: 4,
    Opcode.RECORD_TIMER: 1,
    Opcode.MERGED_WAIT: 1,
}


def is_sequence(words: Sequence[int]) -> bool:
    return 0 < words[0] < 1 << 16


def operations(words: Sequence[int]) -> Iterator[tuple[int, Opcode, Sequence[int]]]:
    """Yield each operation's place in the stream, its opcode and its words."""
    at = words[0]
    if at > len(words):
        raise FormatError(f"truncated: the stream ends inside its prologue of {at} words")
    while at < len(words):
        number = words[at] >> 24
        if number >= len(Opcode):
            raise FormatError(f"operation {number} at word {at} is unknown")
        opcode = Opcode(number)
        size = _SIZES[opcode]
        if opcode is Opcode.DESCRIPTOR and named_tile(words[at])[1] > 1:
            size = 1 + COMPUTE.descriptor.words
        if at + size > len(words):
            raise FormatError(f"truncated: the stream ends inside operation {number} at word {at}")
        yield at, opcode, words[at : at + size]
        at += size


def named_tile(word: int) -> tuple[int, int]:
    return word >> 16 & 0xFF, word >> 8 & 0xFF


def read_sequence(words: Sequence[int]) -> tuple[Command, ...]:
    commands: list[Command] = []
    for _, opcode, operation in operations(words):
        commands += _lower(opcode, operation, words)
        limits.SEQUENCE_COMMANDS.check(len(commands))  # three words can make 64
    return tuple(commands)


def _lower(opcode: Opcode, operation: Sequence[int], stream: Sequence[int]) -> Iterator[Command]:
    first, *rest = operation
    column, row = named_tile(first)
    low = first & 0xFF
    match opcode:
        case Opcode.WRITE:
            yield Write(tile_address(column, row, rest[0]), rest[1])
        case Opcode.WRITE_FROM_STREAM:
            if rest[1] >= len(stream):
                raise FormatError(f"a write takes its value from word {rest[1]}, beyond the stream")
            yield Write(tile_address(column, row, rest[0]), stream[rest[1]])
        case Opcode.WRITE_MANY:
            for x, y in _rectangle(low >> 4, low & 0xF):
                yield Write(tile_address(column + x, row + y, rest[0]), rest[1])
        case Opcode.START_MANY:
            for x, y in _rectangle(low >> 4, low & 0xF):
                value = rest[2] & ~0x3F | _byte(rest[0], x)
                yield Write(tile_address(column + x, row + y, rest[1]), value)
        case Opcode.WAIT:
            yield decode_wait(first, rest[0])
        case Opcode.POLL:
            yield MaskPoll(tile_address(column, row, rest[0]), WORD, rest[1])
        case Opcode.DESCRIPTOR | Opcode.SHIM_DESCRIPTOR if row == 0:
            yield from _shim_descriptor(column, low, rest, 0)
        case Opcode.DESCRIPTOR | Opcode.MEMORY_DESCRIPTOR if row > 0:
            yield _descriptor(column, row, low, rest)
        case Opcode.SHIM_DESCRIPTORS:  # here and below, the row's field counts columns
            for x, _ in _rectangle(row, 1):
                yield from _shim_descriptor(column + x, low, rest[1:], x * rest[0])
        case Opcode.SAME_MEMORY_DESCRIPTORS:
            for x, _ in _rectangle(row, 1):
                yield _descriptor(column + x, 1, low, rest)
        case Opcode.MEMORY_DESCRIPTORS:
            numbers, successors, length, link, *others = rest
            for x, _ in _rectangle(low, 1):
                relinked = link & 0xFC0FFFFF | _byte(successors, x) << 20
                yield _descriptor(column + x, row, _byte(numbers, x), [length, relinked, *others])
        case Opcode.CORE_DESCRIPTORS:
            for x, y in _rectangle(_byte(rest[0], 3), _byte(rest[0], 2)):
                yield _descriptor(column + x, row + y, low, rest[1:])
        case Opcode.NOP | Opcode.DUMP_MEMORY | Opcode.READ | Opcode.RECORD_TIMER:
            pass  # these concern only the firmware's debug output
        case Opcode.MERGED_WAIT:
            yield Unmodelled("operation 17 (merged token wait)")
        case _:
            raise FormatError(f"operation {opcode.value} does not apply to row {row}")


def _byte(word: int, index: int) -> int:
    return word >> 8 * index & 0xFF


def _rectangle(columns: int, rows: int) -> list[tuple[int, int]]:
    if max(columns, rows) > 8:
        raise FormatError(f"an operation covers {columns} by {rows} tiles, more than an NPU has")
    return [(x, y) for y in range(rows) for x in range(columns)]


def _descriptor(column: int, row: int, number: int, words: Sequence[int]) -> BlockWrite:
    tile = (SHIM, MEMORY, COMPUTE)[min(row, 2)]
    if number >= len(tile.descriptors):
        raise FormatError(f"a {tile.name} tile has no descriptor {number}")
    return BlockWrite(tile_address(column, row, tile.descriptors[number]), to_bytes(words))


def _shim_descriptor(column: int, low: int, words: Sequence[int], skip: int) -> Iterator[Command]:
    write = _descriptor(column, 0, low & 0xF, words)
    yield write
    yield PatchAddress(write.address + 4, low >> 4, ((words[2] & 0xFFFF) << 32 | words[1]) + skip)


def decode_wait(where: int, which: int) -> WaitTokens:
    """Read the two words of a token wait, which transactions took over unchanged."""
    counts = _byte(which, 2), _byte(which, 1)
    return WaitTokens(*named_tile(where), bool(where & 0xFF), _byte(which, 3), *counts)


def encode_wait(wait: WaitTokens) -> list[int]:
    return [
        wait.column << 16 | wait.row << 8 | wait.to_stream,
        wait.channel << 24 | wait.columns << 16 | wait.rows << 8,
    ]


def write_sequence(commands: Sequence[Command]) -> list[int]:
    words = list(PROLOGUE)
    pending = list(reversed(commands))
    while pending:
        match pending.pop(), pending[-1:]:
            case BlockWrite(address, data), [PatchAddress() as patch] if (
                patch.address == address + 4 and len(data) == 4 * SHIM.descriptor.words
            ):
                words += _encode_shim_descriptor(list(to_words(data)), patch)
                pending.pop()
            case BlockWrite(address, data), _:
                for index, value in enumerate(to_words(data)):
                    words += _encode(Opcode.WRITE, address + 4 * index, value)
            case Write(address, value), _:
                words += _encode(Opcode.WRITE, address, value)
            case MaskPoll(address, mask, value), _ if mask == WORD:
                words += _encode(Opcode.POLL, address, value, WORD)
            case WaitTokens() as wait, _:
                where, which = encode_wait(wait)
                words += [Opcode.WAIT << 24 | where, which]
            case command, _:
                raise UsageError(f"the sequence format cannot express {command}")
    return words


def _encode(opcode: Opcode, address: int, *operands: int) -> list[int]:
    column, row, offset = split_address(address)
    return [opcode << 24 | column << 16 | row << 8, offset, *operands]


def _encode_shim_descriptor(descriptor: list[int], patch: PatchAddress) -> list[int]:
    column, row, offset = split_address(patch.address - 4)
    if row or offset not in SHIM.descriptors or patch.buffer >= 16:
        raise UsageError(f"the sequence format cannot express {patch}")
    number = SHIM.descriptors.index(offset)
    descriptor[1:3] = patch.offset & WORD, descriptor[2] & 0xFFFF0000 | patch.offset >> 32
    first = Opcode.SHIM_DESCRIPTORS << 24 | column << 16 | 1 << 8 | patch.buffer << 4 | number
    return [first, 0, *descriptor]
