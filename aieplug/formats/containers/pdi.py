"""Programmable device images: bootgen's wrapper around a design's CDOs."""

from collections.abc import Sequence

from aieplug.errors import FormatError
from aieplug.formats.containers.cdo import read_cdo, read_grouped_cdo
from aieplug.formats.files import limits
from aieplug.formats.files.binary import (
    WORD,
    checksum,
    padded,
    part,
    read_words,
    to_bytes,
    to_words,
)
from aieplug.formats.streams.commands import Command

MAGIC = to_bytes([0x000000DD, 0x11223344, 0x55667788, 0x99AABBCC])

_TABLE_WORDS, _IMAGE_WORDS, _PARTITION_WORDS = 32, 16, 32
# Words of the table, and then of a partition's header. The last of each is its checksum.
_PARTITIONS, _PARTITIONS_AT = 3, 4
_SIZE, _DATA_AT, _ATTRIBUTES = 1, 8, 9
_FIRST_SPARE, _GROUPED_COMMAND_BYTES, _GROUPING = 28, 29, 30
_CDO_PARTITION = 2  # in bits 24 to 26 of the attributes
_GROUPED_MARK = 0x8866


def read_pdi(data: bytes) -> tuple[Command, ...]:
    """Return the commands of every CDO in the image, in the order of loading."""
    if not data.startswith(MAGIC):
        raise FormatError("not a PDI")
    limits.PDI.check(len(data))
    table = read_words(data, len(MAGIC), _TABLE_WORDS, "the PDI's header")
    if table[-1] != checksum(table[:-1]):
        raise FormatError("the PDI's header fails its checksum")
    commands: list[Command] = []
    loaded = 0
    for index in range(table[_PARTITIONS]):
        at = 4 * (table[_PARTITIONS_AT] + index * _PARTITION_WORDS)
        header = read_words(data, at, _PARTITION_WORDS, "a PDI partition's header")
        if header[_DATA_AT] < loaded:
            raise FormatError("the PDI's partitions overlap")
        loaded = header[_DATA_AT] + header[_SIZE]
        commands += _read_partition(data, header)
    return tuple(commands)


def _read_partition(data: bytes, header: Sequence[int]) -> tuple[Command, ...]:
    # Grouping takes the header's last three spare words, and updates neither sum nor length.
    grouped = header[_GROUPING] & _GROUPED_MARK == _GROUPED_MARK
    if header[-1] != checksum(header[: _FIRST_SPARE if grouped else -1]):
        raise FormatError("a PDI partition's header fails its checksum")
    if header[_ATTRIBUTES] >> 24 & 7 != _CDO_PARTITION:
        raise FormatError("the PDI holds more than CDOs, so it is not for an NPU")
    start, size = 4 * header[_DATA_AT], 4 * header[_SIZE]
    if grouped:
        return read_grouped_cdo(data[start:], header[_GROUPED_COMMAND_BYTES])
    return read_cdo(part(data, start, size, "a PDI partition"))


def write_pdi(cdo: bytes) -> bytes:
    """Wrap one CDO, with the field values that bootgen writes for mlir-aie."""
    image_at = len(MAGIC) // 4 + _TABLE_WORDS
    partition_at = image_at + _IMAGE_WORDS
    body = padded(cdo, 16)
    table = {
        0: 0x40000,  # version
        1: 1,  # images
        2: image_at,
        _PARTITIONS: 1,
        _PARTITIONS_AT: partition_at,
        6: 0x14CA8093,  # the device's ID code
        10: int.from_bytes(b"PPDI", "big"),  # a partial image
        11: _TABLE_WORDS << 16 | _IMAGE_WORDS << 8 | _PARTITION_WORDS,
        12: _IMAGE_WORDS + _PARTITION_WORDS,
        17: 1,
    }
    name = dict(enumerate(to_words(padded(b"aie_image", 4)), start=4))
    image = {0: partition_at, 1: 1, **name, 8: 0x1C000000}
    partition = {
        0: len(body) // 4,
        _SIZE: len(cdo) // 4,
        2: len(body) // 4,
        6: WORD,  # no load address
        7: WORD,
        _DATA_AT: partition_at + _PARTITION_WORDS,
        _ATTRIBUTES: _CDO_PARTITION << 24 | 6,
        10: 1,  # sections
    }
    headers = ((table, _TABLE_WORDS), (image, _IMAGE_WORDS), (partition, _PARTITION_WORDS))
    return MAGIC + b"".join(_header(*header) for header in headers) + body


def _header(fields: dict[int, int], size: int) -> bytes:
    words = [fields.get(index, 0) for index in range(size - 1)]
    return to_bytes([*words, checksum(words)])
