"""Instruction streams in aie-rt's transaction format, versions 0.1 and 1.0."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from aieplug.arch.devices import DEVICES, NPU1, NPU2, Device
from aieplug.errors import FormatError, UsageError
from aieplug.formats.files.binary import WORD, to_bytes, to_words
from aieplug.formats.streams.commands import (
    BlockWrite,
    Command,
    LoadPdi,
    MaskPoll,
    MaskWrite,
    PatchAddress,
    PatchEmbedded,
    Unmodelled,
    WaitAnyTokens,
    WaitTokens,
    Write,
)
from aieplug.formats.streams.sequence import decode_wait, encode_wait

_HEADER_WORDS = 4
_STRIX_STEPPINGS = (8, 9)  # aie-rt counts them as generations
_WRITE, _BLOCK_WRITE, _MASK_WRITE, _POLL, _NOP, _PREEMPT, _BUSY_POLL = 0, 1, 3, 4, 5, 6, 7
_LOAD_PDI, _PROGRAMS_FOLLOW = 8, 9
_WAIT, _PATCH, _READ_REGISTERS, _RECORD_TIMER, _MERGED_WAIT = range(0x80, 0x85)
_OTHER_CUSTOM = range(0x85, 0x100)
_SCRATCHPAD_WORDS = {10: 4, 11: 2, 12: 3, 13: 1}  # create; update its table, a register, itself


@dataclass(frozen=True, slots=True)
class _Layout:
    """Which word of an operation holds each of its fields."""

    words: int  # before any data
    fields: tuple[int, ...] = ()
    size: int | None = None  # the whole operation's, in bytes


_COMMON = {
    _NOP: _Layout(1),
    _PREEMPT: _Layout(1),
    _LOAD_PDI: _Layout(4, (0,)),
    _PROGRAMS_FOLLOW: _Layout(2),
    **{opcode: _Layout(words) for opcode, words in _SCRATCHPAD_WORDS.items()},
    _WAIT: _Layout(4, (2, 3), size=1),
    _MERGED_WAIT: _Layout(3, (2,), size=1),
    **{opcode: _Layout(2, size=1) for opcode in _OTHER_CUSTOM},
    _READ_REGISTERS: _Layout(2, size=1),
    _RECORD_TIMER: _Layout(2, size=1),
}
_LAYOUTS = {
    "txn-0.1": {
        **_COMMON,
        _WRITE: _Layout(6, (2, 4), size=5),
        _BLOCK_WRITE: _Layout(4, (2,), size=3),
        _MASK_WRITE: _Layout(7, (2, 5, 4), size=6),
        _POLL: _Layout(7, (2, 5, 4), size=6),
        _BUSY_POLL: _Layout(7, (2, 5, 4), size=6),
        _PATCH: _Layout(12, (6, 8, 10, 11), size=1),
    },
    "txn-1.0": {
        **_COMMON,
        _WRITE: _Layout(3, (1, 2)),
        _BLOCK_WRITE: _Layout(3, (1,), size=2),
        _MASK_WRITE: _Layout(4, (1, 3, 2)),
        _POLL: _Layout(4, (1, 3, 2)),
        _BUSY_POLL: _Layout(4, (1, 3, 2)),
        _PATCH: _Layout(6, (2, 3, 4, 5), size=1),
    },
}
_VERSIONS = {"txn-0.1": 0x0100, "txn-1.0": 0x0001}  # minor << 8 | major


def transaction_format(words: Sequence[int]) -> str | None:
    """Name the version of a transaction, or return None for anything else."""
    names = (name for name, version in _VERSIONS.items() if words[0] & 0xFFFF == version)
    return next(names, None) if words[0] >> 24 else None


def transaction_device(words: Sequence[int]) -> Device:
    generation, columns = words[0] >> 16 & 0xFF, words[1] & 0xFF
    if generation == NPU1.generation and columns > NPU1.columns:
        return NPU2  # until March 2025 mlir-aie wrote NPU1's generation for both
    if generation in _STRIX_STEPPINGS:
        return NPU2
    for device in DEVICES.values():
        if device.generation == generation:
            return device
    raise FormatError(f"the stream is for another device: generation {generation} is not an NPU's")


def read_transaction(words: Sequence[int], format: str) -> tuple[Command, ...]:
    return tuple(command for _, command in placed_commands(words, format))


def placed_commands(words: Sequence[int], format: str) -> Iterator[tuple[int, Command]]:
    """Yield each command, after the byte at which its operation ends."""
    if len(words) < _HEADER_WORDS:
        raise FormatError("truncated: the stream ends inside its header")
    count, size = words[2:4]
    if size > 4 * len(words):
        raise FormatError(f"truncated: the stream has {4 * len(words)} of its {size} bytes")
    at = _HEADER_WORDS
    for _ in range(count):
        opcode, layout, operation = _operation(words, at, _LAYOUTS[format])
        fields = [operation[index] for index in layout.fields]
        at += len(operation)
        if command := _command(opcode, fields, operation[layout.words :]):
            yield 4 * at, command
    if 4 * at != size or any(words[at:]):
        raise FormatError(
            f"the stream's header promises {count} operations in {size} bytes, "
            f"but they take {4 * at} of {4 * len(words)}"
        )


def write_fields(words: Sequence[int]) -> dict[int, tuple[int, ...]]:
    """The words that hold each write's address and value, by the command's number."""
    format = transaction_format(words) or ""
    layout = _LAYOUTS[format][_WRITE]
    return {
        number: tuple(end // 4 - layout.words + index for index in layout.fields)
        for number, (end, command) in enumerate(placed_commands(words, format))
        if isinstance(command, Write)
    }


def move_patches(words: Sequence[int], offset_of: Callable[[PatchAddress], int]) -> list[int]:
    """A copy of a valid transaction, with a new offset in each address patch."""
    moved, format = list(words), transaction_format(words) or ""
    for end, command in placed_commands(words, format):
        if isinstance(command, PatchAddress):
            layout = _LAYOUTS[format][_PATCH]
            low, high = (end // 4 - layout.words + index for index in layout.fields[2:])
            moved[high], moved[low] = divmod(offset_of(command), 1 << 32)
    return moved


def _operation(
    words: Sequence[int], at: int, layouts: dict[int, _Layout]
) -> tuple[int, _Layout, Sequence[int]]:
    if at == len(words):
        raise FormatError("truncated: the stream has fewer operations than its header says")
    opcode = words[at] & 0xFF
    where = f"operation {opcode:#x} at byte {4 * at}"
    if opcode not in layouts:
        raise FormatError(f"{where} is unknown")
    layout = layouts[opcode]
    size = 4 * layout.words
    if layout.size is not None and at + layout.words <= len(words):
        size = words[at + layout.size]
    if size % 4 or size < 4 * layout.words:
        raise FormatError(f"{where} cannot be {size} bytes long")
    if at + size // 4 > len(words):
        raise FormatError(f"truncated: the stream ends inside {where}")
    return opcode, layout, words[at : at + size // 4]


def _command(opcode: int, fields: list[int], data: Sequence[int]) -> Command | None:
    if opcode == _WRITE:
        return Write(*fields)
    if opcode == _BLOCK_WRITE:
        return BlockWrite(fields[0], to_bytes(data))
    if opcode == _MASK_WRITE:
        return MaskWrite(*fields)
    if opcode in (_POLL, _BUSY_POLL):
        return MaskPoll(*fields)
    if opcode == _WAIT:
        return decode_wait(*fields)
    if opcode == _PATCH:
        address, buffer, low, high = fields
        return PatchAddress(address, buffer & 0xFF, high << 32 | low)
    if opcode == _MERGED_WAIT:
        return WaitAnyTokens(fields[0] & 0xFF, fields[0] >> 8 & 0xFF)
    if opcode == _LOAD_PDI:
        return LoadPdi(fields[0] >> 16)
    if opcode in _SCRATCHPAD_WORDS:
        return Unmodelled(f"the firmware's scratchpad (operation {opcode})")
    if opcode in _OTHER_CUSTOM:
        return Unmodelled(f"custom operation {opcode:#x}")
    return None  # the rest concern only the firmware's scheduler, its caches and its debug buffer


def write_transaction(
    commands: Iterable[Command], format: str, device: Device, columns: int
) -> list[int]:
    if format not in _LAYOUTS:
        raise UsageError(f"there is no stream format {format!r}")
    operations = [_encode(command, _LAYOUTS[format]) for command in commands]
    body = [word for operation in operations for word in operation]
    return [
        device.rows << 24 | device.generation << 16 | _VERSIONS[format],
        device.memory_tile_rows << 8 | columns,
        len(operations),
        4 * (_HEADER_WORDS + len(body)),
        *body,
    ]


def _encode(command: Command, layouts: dict[int, _Layout]) -> list[int]:
    data: Sequence[int] = ()
    match command:
        case Write(address, value):
            opcode, fields = _WRITE, [address, value]
        case BlockWrite(address, block):
            opcode, fields, data = _BLOCK_WRITE, [address], to_words(block)
        case MaskWrite(address, mask, value):
            opcode, fields = _MASK_WRITE, [address, mask, value]
        case MaskPoll(address, mask, value):
            opcode, fields = _POLL, [address, mask, value]
        case WaitTokens():
            opcode, fields = _WAIT, encode_wait(command)
        case PatchAddress(address, buffer, offset):
            opcode, fields = _PATCH, [address, buffer, offset & WORD, offset >> 32]
        case PatchEmbedded(address, _, offset):  # an ELF's relocation names the data
            opcode, fields = _PATCH, [address, 0, offset & WORD, offset >> 32]
        case WaitAnyTokens(count, columns):
            opcode, fields = _MERGED_WAIT, [columns << 8 | count]
        case LoadPdi(number):
            opcode, fields = _LOAD_PDI, [number << 16 | _LOAD_PDI]
        case Unmodelled(what):
            raise UsageError(f"{what} cannot be written to a stream")
    layout = layouts[opcode]
    words = [opcode, *[0] * (layout.words - 1), *data]
    for index, value in zip(layout.fields, fields, strict=True):
        words[index] = value
    if layout.size is not None:
        words[layout.size] = 4 * len(words)
    return words
