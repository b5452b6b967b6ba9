"""The buffers that a command line names: where each comes from, and where it goes."""

import io
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.errors import FormatError, UsageError
from aieplug.formats.streams.buffers import BufferUse
from aieplug.formats.streams.parameters import number_type

_ARGUMENT = re.compile(
    r"(?P<role>in|inout|out|zeros)(:(?P<type>[^:=]*))?(:(?P<shape>[^=]*))?(=(?P<path>.*))?", re.S
)
_NOT_RAW = (".npz", ".csv", ".txt", ".json")


@dataclass(frozen=True)
class Buffer:
    array: NDArray[Any]
    source: Path | None = None  # a file that is only read
    target: Path | None = None


def open_buffers(arguments: Sequence[str], uses: Sequence[BufferUse]) -> list[Buffer]:
    return [
        _open_buffer(index, argument, uses[index] if index < len(uses) else BufferUse())
        for index, argument in enumerate(arguments)
    ]


def _open_buffer(index: int, argument: str, use: BufferUse) -> Buffer:
    match = _ARGUMENT.fullmatch(argument)
    role, type_name, shape, name = (
        match.group("role", "type", "shape", "path") if match else ("in", None, None, argument)
    )
    if role == "zeros" and name is None:
        return Buffer(_zeros(index, type_name, shape, use.capacity or 4))
    if not name or role == "zeros" or (role != "out" and type_name is not None):
        raise UsageError(f"{argument!r} is not a buffer; see aieplug run --help")
    path = Path(os.path.expanduser(name))  # shells leave a ~ after `out:int16=` as it is
    if path.suffix.lower() in _NOT_RAW:
        raise UsageError(f"{path}: buffers are .npy files or raw bytes, not {path.suffix} files")
    if role == "out":
        return Buffer(_zeros(index, type_name, shape, use.capacity), target=path)
    if role == "in" and use.written:
        raise UsageError(f"the design writes buffer {index}: give it as out=FILE or inout=FILE")
    array = load_array(path)
    return Buffer(array, target=path) if role == "inout" else Buffer(array, source=path)


def _zeros(index: int, type_name: str | None, shape: str | None, size: int) -> NDArray[Any]:
    dtype = _dtype(type_name or "uint8")
    if not shape and not size:
        raise UsageError(f"the stream does not show the size of buffer {index}: give its shape")
    try:
        lengths = [int(n) for n in re.split("[xX,]", shape)] if shape else []
        return np.zeros(lengths or math.ceil(size / dtype.itemsize), dtype)
    except ValueError:
        raise UsageError(f"{shape!r} is not a usable shape, such as 64x64") from None


def _dtype(name: str) -> np.dtype[Any]:
    with suppress(TypeError, ValueError, SyntaxError):
        dtype: np.dtype[Any] = np.dtype(number_type(name.lower()))
        if name.lower() == "bfloat16" or dtype.kind in "iufc":
            return dtype
    raise UsageError(f"{name!r} is not a number type, such as int16, float32 or bfloat16")


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def load_array(path: Path) -> NDArray[Any]:
    """A .npy file, or raw bytes."""
    if not path.is_file():
        why = "it is not an ordinary file" if path.exists() else "there is no such file"
        raise UsageError(f"cannot read {path}: {why}")
    with path.open("rb") as file:
        has_magic = file.read(6) == np.lib.format.MAGIC_PREFIX
    if not has_magic:
        if _is_npy(path):
            raise FormatError(f"{path} is not a usable .npy file: it lacks the header")
        return np.fromfile(path, np.uint8)
    try:
        # Mapping checks the header against the file's size before any memory is taken.
        return np.array(np.load(path, mmap_mode="r"), order="C")
    except Exception as error:  # NumPy's header parser lets many kinds through
        raise FormatError(f"{path} is not a usable .npy file: {error}") from None


def file_content(array: NDArray[Any], path: Path) -> bytes | memoryview:
    if not _is_npy(path):
        return array.reshape(-1).view(np.uint8).data
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()
