"""What the stand-in tells a program's author, where a board would fail in silence."""

import sys
import warnings
from types import FrameType

from aieplug.text import plain_lines

from .calls import overloads
from .constants import xrt_msg_level


class StandInWarning(UserWarning):
    """The program or its design would probably go wrong on a board."""


def caller() -> tuple[str, int]:
    """The file and line from which the stand-in was called."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


_shown: dict[str | tuple[str, type[Warning], int], int] = {}  # so that a loop warns once


def warn(message: str, place: tuple[str, int] | None = None) -> None:
    text = plain_lines(message)
    warnings.warn_explicit(text, StandInWarning, *(place or caller()), registry=_shown)


@overloads
def log_message(level: xrt_msg_level, tag: str, message: str, /) -> None:
    if level.value <= xrt_msg_level.warning.value:  # XRT's default verbosity
        print(f"[{tag}] {level.name.upper()}: {message}", file=sys.stderr)
