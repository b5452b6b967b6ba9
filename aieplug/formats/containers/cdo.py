"""Configuration data objects: the register writes that load a design.

The layout is that of bootgen's cdo-binary.c, and of XRT's aie-pdi-transform for the grouped form.
"""

from collections.abc import Iterable, Iterator, Sequence

from aieplug.errors import FormatError, NotModelled, UsageError
from aieplug.formats.files.binary import checksum, part, read_words, to_bytes, to_words
from aieplug.formats.streams.commands import (
    BlockWrite,
    Command,
    MaskPoll,
    MaskWrite,
    Unmodelled,
    Write,
)

_HEADER_WORDS = 5
_MAGIC, _OLD_MAGIC = 0x004F4443, 0x584C4E58
_VERSION = 0x200
_LONG = 255  # in place of a length: the next word holds it

_END, _POLL, _MASK_WRITE, _WRITE, _BLOCK_WRITE = 0x100, 0x101, 0x102, 0x103, 0x105
_POLL_64, _MASK_WRITE_64, _WRITE_64, _NOP, _MARKER = 0x106, 0x107, 0x108, 0x111, 0x119

# For each operation on one register: its command, the words of its address, its other operands.
_REGISTER_OPERATIONS: dict[int, tuple[type[Write | MaskWrite | MaskPoll], int, int]] = {
    _WRITE: (Write, 1, 1),
    _WRITE_64: (Write, 2, 1),
    _MASK_WRITE: (MaskWrite, 1, 2),
    _MASK_WRITE_64: (MaskWrite, 2, 2),
    _POLL: (MaskPoll, 1, 2),
    _POLL_64: (MaskPoll, 2, 2),
}


def read_cdo(data: bytes) -> tuple[Command, ...]:
    words = read_words(data, 4 * _HEADER_WORDS, _read_header(data), "the CDO")
    return tuple(_commands(words))


def read_grouped_cdo(data: bytes, command_bytes: int) -> tuple[Command, ...]:
    """Read the form that `xclbinutil --transform-pdi` leaves: runs of commands, then all data."""
    _read_header(data)
    words = to_words(part(data, 4 * _HEADER_WORDS, command_bytes, "the CDO's commands"))
    next_block = 4 * _HEADER_WORDS + command_bytes
    commands: list[Command] = []
    at = 0
    while at < len(words):
        operation, count = _take(words, at, 2)
        opcode = 0x100 | operation
        size = 4 if opcode == _BLOCK_WRITE else sum(_register_operation(opcode)[1:])
        group = _take(words, at + 2, count * size)
        at += 2 + len(group)
        for start in range(0, len(group), size):
            payload = group[start : start + size]
            if opcode == _BLOCK_WRITE:
                # Older versions of the tool cut a header's length off the end of the image.
                end = next_block + 4 * (payload[3] & 0xFFFF)
                if end > len(data) + 4 * _HEADER_WORDS:
                    raise FormatError("truncated: the CDO lacks some of its data")
                block, next_block = data[next_block:end], end
                commands.append(BlockWrite(payload[0] << 32 | payload[1], block))
            else:
                commands.append(_register_command(opcode, payload))
    return tuple(commands)


def _read_header(data: bytes) -> int:
    """Return the number of words that follow the header."""
    *header, stored = read_words(data, 0, _HEADER_WORDS, "the CDO's header")
    if header[0] != _HEADER_WORDS - 1 or header[1] not in (_MAGIC, _OLD_MAGIC):
        raise FormatError("not a CDO")
    if stored != checksum(header):
        raise FormatError("the CDO's header fails its checksum")
    return header[3]


def _commands(words: Sequence[int]) -> Iterator[Command]:
    at = 0
    while at < len(words):
        opcode, length = words[at] & 0xFFFF, words[at] >> 16 & 0xFF
        at += 1
        if length == _LONG:
            (length,) = _take(words, at, 1)
            at += 1
        payload = _take(words, at, length)
        at += length
        if opcode == _END:
            return
        if opcode == _BLOCK_WRITE:
            high, low = _take(payload, 0, 2)
            yield BlockWrite(high << 32 | low, to_bytes(payload[2:]))
        elif opcode in _REGISTER_OPERATIONS:
            yield _register_command(opcode, payload)
        elif opcode not in (_NOP, _MARKER):
            yield Unmodelled(f"CDO command {opcode:#x}")


def _register_operation(opcode: int) -> tuple[type[Write | MaskWrite | MaskPoll], int, int]:
    if opcode not in _REGISTER_OPERATIONS:
        raise NotModelled(f"CDO command {opcode:#x} is not one that configures an NPU")
    return _REGISTER_OPERATIONS[opcode]


def _register_command(opcode: int, payload: Sequence[int]) -> Command:
    kind, address_words, operands = _register_operation(opcode)
    high, low = (0, *_take(payload, 0, address_words))[-2:]
    return kind(high << 32 | low, *_take(payload, address_words, operands))


def _take(words: Sequence[int], at: int, count: int) -> Sequence[int]:
    if at + count > len(words):
        raise FormatError("truncated: a CDO command lacks some of its operands")
    return words[at : at + count]


def write_cdo(commands: Iterable[Command]) -> bytes:
    words: list[int] = []
    for command in commands:
        match command:
            case Write(address, value):
                words += _encode(_WRITE, address, value)
            case MaskWrite(address, mask, value):
                words += _encode(_MASK_WRITE, address, mask, value)
            case BlockWrite(address, data):
                encoded = _encode(_BLOCK_WRITE, 0, address, *to_words(data))
                # As in AMD's files, no-ops bring the data to a 16-byte boundary for the loader.
                data_at = _HEADER_WORDS + len(words) + len(encoded) - len(data) // 4
                words += [_NOP] * (-data_at % 4) + encoded
            case _:
                raise UsageError(f"a {type(command).__name__} cannot be written to a CDO")
    header = [_HEADER_WORDS - 1, _MAGIC, _VERSION, len(words)]
    return to_bytes([*header, checksum(header), *words])


def _encode(opcode: int, *payload: int) -> list[int]:
    if len(payload) >= _LONG:
        return [_LONG << 16 | opcode, len(payload), *payload]
    return [len(payload) << 16 | opcode, *payload]
