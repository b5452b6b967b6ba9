"""Reads a kernel's code, in any of the forms that users give it."""

import os
from functools import lru_cache
from pathlib import Path

from aieplug.arch.assembler import assemble_object
from aieplug.arch.isa import load_isa
from aieplug.arch.objects import ObjectFile
from aieplug.errors import UsageError
from aieplug.formats.code.elf import MAGIC
from aieplug.formats.code.object_file import read_object
from aieplug.formats.files.binary import reading

# Several lines of text are assembly, and bytes are a compiled object. A path leads to either.
Source = ObjectFile | str | bytes | os.PathLike[str]


def path_of(source: Source) -> Path | None:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and "\n" not in source):
        return Path(source)
    return None


def object_of(source: Source, isa: str, name: str) -> ObjectFile:
    """`name` is what messages call code that is in no file."""
    if path := path_of(source):
        with reading(path) as data:
            if data.startswith(MAGIC):
                return read_object(data, path.name)
        return assembled(data.decode("utf-8-sig", "replace"), isa, path.name, str(path.absolute()))
    match source:
        case ObjectFile():
            return source
        case str():
            return assembled(source, isa, name)
        case bytes():
            return read_object(source, name)
    raise UsageError(f"code is assembly text, a path or an object, not {type(source).__name__}")


@lru_cache(128)
def assembled(text: str, isa: str, name: str, path: str = "") -> ObjectFile:
    return assemble_object(text, load_isa(isa), name, path)
