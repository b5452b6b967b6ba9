"""Decodes what tiles write with `aieplug::printf`, whichever backend ran them.

layout.py       the words of a buffer and of a record
decoder.py      leads the rest, in this order
buffers.py      finds the buffers in an array or in a tile's memory; legacy.py reads older logs
strings.py      finds the format string that a record points to
framing.py      cuts a buffer into records
records.py      holds them as a `Log`, whose text is made when it is asked for
template.py     renders all the records of one format string together
conversions.py  renders one value, where Python's % differs from C's
"""

from pathlib import Path

from aieplug.log.decoder import LogDecoder
from aieplug.log.records import Log, Record

__all__ = ["Log", "LogDecoder", "Record", "include_dir"]


def include_dir() -> Path:
    """The folder to give a compiler's -I, so that it finds <aieplug/printf.h>."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "firmware" / "include"
    return in_wheel if in_wheel.is_dir() else package.parent / "firmware" / "include"
