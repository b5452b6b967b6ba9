"""An instruction stream in any of its formats, as text or binary."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from aieplug.arch.devices import NPU1, Device
from aieplug.errors import FormatError, UsageError
from aieplug.formats.files import limits
from aieplug.formats.files.binary import to_bytes, to_words
from aieplug.formats.files.hex_text import read_hex
from aieplug.formats.streams import sequence, transaction
from aieplug.formats.streams.commands import Command, PatchEmbedded

SEQUENCE = "sequence"
FORMATS = ("txn-0.1", "txn-1.0", SEQUENCE)

_NOT_A_STREAM = "not an instruction stream"


@dataclass(frozen=True, eq=False)
class Instructions:
    data: bytes = field(repr=False)  # binary, as a board takes it
    format: str
    device: Device
    commands: tuple[Command, ...] = field(repr=False)
    elf: bytes | None = field(default=None, repr=False)  # if it came in one, a board needs that

    def text(self) -> str:
        return "".join(f"{word:08X}\n" for word in to_words(self.data))


def read_instructions(data: bytes) -> Instructions:
    limits.STREAM.check(len(data))
    # Every format has a zero among its first four bytes, and text has none.
    if b"\0" not in data[:4]:
        data = _from_text(data)
    words = to_words(data[:4])
    if format := transaction.transaction_format(words):
        words = to_words(data)
        commands = transaction.read_transaction(words, format)
        return Instructions(data, format, transaction.transaction_device(words), commands)
    if sequence.is_sequence(words):
        return Instructions(data, SEQUENCE, NPU1, sequence.read_sequence(to_words(data)))
    raise FormatError(
        f"{_NOT_A_STREAM}, in binary or UTF-8 text: no known format begins with {words[0]:#010x}"
    )


def _from_text(data: bytes) -> bytes:
    try:
        words, fragment = read_hex(data.decode("utf-8-sig"), _NOT_A_STREAM)
    except UnicodeDecodeError:
        raise FormatError(f"{_NOT_A_STREAM}: neither a known header nor UTF-8 text") from None
    if fragment:
        raise FormatError(f"truncated: the text ends inside its last word, at {fragment!r}")
    if not len(words):
        raise FormatError(f"{_NOT_A_STREAM}: it has no words")
    return words.astype("<u4").tobytes()


def write_instructions(
    commands: Sequence[Command], format: str = "txn-0.1", *, device: Device = NPU1, columns: int = 1
) -> bytes:
    if any(isinstance(command, PatchEmbedded) for command in commands):
        raise UsageError("only an ELF file can hold a stream together with its control packets")
    if format == SEQUENCE:
        return to_bytes(sequence.write_sequence(commands))
    return to_bytes(transaction.write_transaction(commands, format, device, columns))
