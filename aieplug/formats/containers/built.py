"""A design built here, and the folder that holds one."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from zlib import crc32

from aieplug.arch.devices import Tile
from aieplug.errors import FormatError, UsageError
from aieplug.formats.files.binary import reading
from aieplug.formats.files.metadata import read_json, refusing
from aieplug.formats.files.output import replace_files
from aieplug.formats.streams.parameters import SCALAR_TYPES, Parameter

VERSION = 1
XCLBIN, INSTS, METADATA_SUFFIX = "design.xclbin", "insts.bin", ".aieplug.json"
TRACE_PACKET_BYTES = 32
_LARGEST_PART, _MOST_ARRAYS = 1 << 31, 256


@dataclass(frozen=True, slots=True)
class Metadata:
    """What an xclbin and its stream do not say.

    After the user's arrays comes one more, if it has anything to hold: the log, and then twice
    `trace_bytes`, which the trace goes round.
    """

    arrays: int
    parameters: tuple[Parameter, ...] = ()
    log_bytes: int = 0
    trace_bytes: int = 0
    trace_start: int = 0  # the word of the stream that names the trace channel's task queue


@dataclass(frozen=True, slots=True)
class BuiltDesign:
    """`Runner` takes this as it is."""

    xclbin: bytes = field(repr=False)
    insts: bytes = field(repr=False)
    elfs: Mapping[Tile, bytes] = field(repr=False)
    metadata: Metadata

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write files that plain XRT loads, and return the xclbin's path."""
        import json

        described = {
            "version": VERSION,
            "crc32": _checksums(self.xclbin, self.insts),
            "cores": list(self.elfs),
            **asdict(self.metadata),
        }
        xclbin = Path(folder, XCLBIN)
        # If the process dies between two renames, the new checksums show up the old files.
        files = {
            xclbin.with_suffix(METADATA_SUFFIX): json.dumps(described, indent=1).encode(),
            **{_elf_path(xclbin, tile): elf for tile, elf in self.elfs.items()},
            xclbin.with_name(INSTS): self.insts,
            xclbin: self.xclbin,
        }
        try:
            xclbin.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
        replace_files(files)
        return xclbin


def _elf_path(xclbin: Path, tile: Tile) -> Path:
    return xclbin.with_name(f"core_{tile[0]:d}_{tile[1]:d}.elf")


def read_metadata(path: Path, xclbin: bytes, insts: bytes) -> tuple[Metadata, list[Path]]:
    """The metadata of these two files, and those of its ELF files that are still there."""
    with reading(path) as data, refusing("not a design's metadata"):
        described = read_json(data)
        if described["version"] != VERSION:
            raise FormatError(
                f"it is version {described['version']!r}, and this aieplug reads {VERSION}"
            )
        if described["crc32"] != _checksums(xclbin, insts):
            raise FormatError(
                "it was saved with another xclbin or instruction stream: save the design "
                "again, or remove this file"
            )
        elfs = dict.fromkeys(_elf_path(path, (column, row)) for column, row in described["cores"])
        return _metadata(described, len(insts) // 4), list(filter(os.path.isfile, elfs))


def _checksums(xclbin: bytes, insts: bytes) -> dict[str, int]:
    return {"xclbin": crc32(xclbin), "insts": crc32(insts)}


def _metadata(described: Any, words: int) -> Metadata:
    def number(value: object, limit: int, unit: int = 1) -> int:
        if not isinstance(value, int) or value not in range(0, limit, unit):
            raise ValueError(f"{value!r} is out of place")
        return value

    parameters = []
    for each in described["parameters"]:
        if each["c_type"] not in SCALAR_TYPES:
            raise ValueError(f"a parameter cannot have the type {each['c_type']!r}")
        places = tuple(number(word, words) for word in each["words"])
        default = number(each["default"], 1 << 32)
        parameters.append(Parameter("", str(each["name"]), each["c_type"], default, places))
    return Metadata(
        number(described["arrays"], _MOST_ARRAYS),
        tuple(parameters),
        number(described["log_bytes"], _LARGEST_PART, 4),
        number(described["trace_bytes"], _LARGEST_PART, TRACE_PACKET_BYTES),
        number(described["trace_start"], words),
    )
