"""Decodes what tiles write with `aieplug::printf`, whichever backend ran them."""

from pathlib import Path

from aieplug.log.decoder import LogDecoder
from aieplug.log.records import Log, Record

__all__ = ["Log", "LogDecoder", "Record", "include_dir"]


def include_dir() -> Path:
    """The folder to give a compiler's -I, so that it finds <aieplug/printf.h>."""
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "firmware" / "include"
    return in_wheel if in_wheel.is_dir() else package.parent / "firmware" / "include"
