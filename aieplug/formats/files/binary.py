"""Bounded reading of files and little-endian structures."""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from aieplug.errors import FormatError, NotModelled, UsageError
from aieplug.formats.files import limits

Source = str | os.PathLike[str] | bytes  # a file's path, or its content

WORD = 0xFFFFFFFF


@contextmanager
def reading(source: Source) -> Iterator[bytes]:
    """Give a source's content, and put its name in front of any complaint about it."""
    if isinstance(source, bytes | bytearray):
        limits.FILE.check(len(source))
        yield bytes(source)
        return
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"expected a path or bytes, not {type(source).__name__}")
    name = os.fspath(source)
    try:
        with open(name, "rb") as file:
            data = file.read(limits.FILE.most + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{name!r} cannot be a file's name") from None
    if not data:
        raise FormatError(f"{name}: the file is empty")
    try:
        limits.FILE.check(len(data))
        yield data
    except (FormatError, NotModelled) as error:
        raise type(error)(f"{name}: {error}") from None


def part(data: bytes, offset: int, size: int, what: str) -> bytes:
    if offset + size > len(data):
        raise FormatError(f"truncated: {what} ends at byte {offset + size} of {len(data)}")
    return data[offset : offset + size]


def unpack(layout: struct.Struct, data: bytes, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(part(data, offset, layout.size, what))


def read_words(data: bytes, offset: int, count: int, what: str) -> tuple[int, ...]:
    return to_words(part(data, offset, 4 * count, what))


def to_words(data: bytes) -> tuple[int, ...]:
    if len(data) % 4:
        raise FormatError(f"{len(data)} bytes are not a whole number of 32-bit words")
    return struct.unpack(f"<{len(data) // 4}I", data)


def to_bytes(words: Sequence[int]) -> bytes:
    try:
        return struct.pack(f"<{len(words)}I", *words)
    except struct.error:
        wrong = next(word for word in words if not 0 <= word <= WORD)
        raise UsageError(f"{wrong:#x} does not fit an unsigned 32-bit word") from None


def padded(data: bytes, alignment: int) -> bytes:
    return data + bytes(-len(data) % alignment)


def checksum(words: Iterable[int]) -> int:
    """The word that ends each header of a PDI or a CDO."""
    return ~sum(words) & WORD
