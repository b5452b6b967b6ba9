"""Programmable device images: bootgen's wrapper around a design's CDOs."""

from collections.abc import Sequence

from aieplug.errors import FormatError
from aieplug.formats import limits
from aieplug.formats.binary import WORD, checksum, padded, part, read_words, to_bytes, to_words
from aieplug.formats.cdo import read_cdo, read_grouped_cdo
from aieplug.formats.commands import Command

MAGIC = to_bytes([0x000000DD, 0x11223344, 0x55667788, 0x99AABBCC])

_TABLE_WORDS, _IMAGE_WORDS, _PARTITION_WORDS = 32, 16, 32
_CDO_PARTITION = 2  # in bits 24 to 26 of a partition's attributes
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
    for index in range(table[3]):
        at = 4 * (table[4] + index * _PARTITION_WORDS)
        header = read_words(data, at, _PARTITION_WORDS, "a PDI partition's header")
        if header[8] < loaded:
            raise FormatError("the PDI's partitions overlap")
        loaded = header[8] + header[1]
        commands += _read_partition(data, header)
    return tuple(commands)


def _read_partition(data: bytes, header: Sequence[int]) -> tuple[Command, ...]:
    # Grouping takes the header's last three spare words, and updates neither sum nor length.
    grouped = header[30] & _GROUPED_MARK == _GROUPED_MARK
    if header[31] != checksum(header[: 28 if grouped else 31]):
        raise FormatError("a PDI partition's header fails its checksum")
    if header[9] >> 24 & 7 != _CDO_PARTITION:
        raise FormatError("the PDI holds more than CDOs, so it is not for an NPU")
    start, size = 4 * header[8], 4 * header[1]
    if grouped:
        return read_grouped_cdo(data[start:], header[29])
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
        3: 1,  # partitions
        4: partition_at,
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
        1: len(cdo) // 4,
        2: len(body) // 4,
        6: WORD,  # no load address
        7: WORD,
        8: partition_at + _PARTITION_WORDS,
        9: _CDO_PARTITION << 24 | 6,
        10: 1,  # sections
    }
    headers = ((table, _TABLE_WORDS), (image, _IMAGE_WORDS), (partition, _PARTITION_WORDS))
    return MAGIC + b"".join(_header(*header) for header in headers) + body


def _header(fields: dict[int, int], size: int) -> bytes:
    words = [fields.get(index, 0) for index in range(size - 1)]
    return to_bytes([*words, checksum(words)])
