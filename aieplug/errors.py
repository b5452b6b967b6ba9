"""Every error that aieplug raises on purpose."""

from collections.abc import Callable
from typing import Any


class Error(Exception):
    """The base of all aieplug errors."""

    log: Any = ()  # from a run: an `aieplug.log.Log` of what the tiles had printed


class FormatError(Error):
    """A file is damaged, or is not of the kind expected."""


class UsageError(Error):
    """The arguments do not fit the design or the backend."""


class CompileError(Error):
    """A kernel cannot be compiled."""


class DesignError(Error):
    """The design did something that the hardware forbids."""


class NotModelled(Error):
    """The design needs behaviour that the simulator does not have."""


class Unfinished(Error):
    """A run did not end."""

    replay: Callable[..., str] | None = None  # on a board: asks the simulator for the cause

    @property
    def reason(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        offer = "\nTo learn why, `print(error.replay())` runs the same launch on the simulator."
        return self.reason + (offer if self.replay else "")


class Hang(Unfinished):
    """The instruction stream can never finish."""


class Timeout(Unfinished):
    """The design was still running when its time was up."""


class DeviceError(Error):
    """A board or its driver is missing, unusable or failing."""
