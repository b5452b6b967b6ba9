"""What a place to run designs must offer, and how aieplug finds one."""

from __future__ import annotations

import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, ClassVar

from aieplug.errors import UsageError
from aieplug.settings import Settings, load_settings

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    import numpy as np
    from numpy.typing import NDArray

    from aieplug.arch.devices import Device, Tile
    from aieplug.drivers.versal.session import VersalSession
    from aieplug.formats.containers.versal import VersalDesign
    from aieplug.formats.design import Design
    from aieplug.formats.streams.instructions import Instructions
    from aieplug.profile import Profile

ENTRY_POINT_GROUP = "aieplug.backends"
BACKEND_VARIABLE = "AIEPLUG_BACKEND"
CHECKS_VARIABLE = "AIEPLUG_CHECKS"
SIMULATOR = "sim"
RELOADED = "the last run did not end, so the design was loaded again"  # a warning
_NUMBERS = (float, int, Real)  # the first two are quick to test


@dataclass(frozen=True, slots=True)
class Options:
    """How to load a design. A backend ignores what does not apply to it."""

    device_index: int = 0  # which of several boards
    checks: bool = False  # report a kernel's likely mistakes among the warnings


@dataclass(slots=True)
class Launch:
    """One run of an instruction stream."""

    buffers: Sequence[NDArray[np.uint8]]  # contiguous and flat; inputs may be read-only
    instructions: Instructions  # the same object as last time, unless a parameter changed
    profile: bool = False
    timeout: float | None = None  # seconds of host time
    progress: Callable[[int], None] | None = None  # call it now and then with the cycle count


@dataclass(frozen=True, slots=True)
class Outcome:
    profile: Profile | None = None
    warnings: Sequence[str] = ()


class Session(ABC):
    """A loaded design. The array keeps its state from one run to the next."""

    @abstractmethod
    def run(self, launch: Launch) -> Outcome:
        """Run the stream to its end, updating the buffers in place.

        After a run that was cut short, load the design again first, and warn with `RELOADED`.
        """

    def allocate(self, size: int) -> NDArray[np.uint8]:
        """Zeroed memory that a run can use without copying it. It outlives `reset` and `close`."""
        import numpy as np

        return np.zeros(size, np.uint8)

    def versions(self) -> dict[str, str]:
        """What runs the design, for the record: such as the device, driver and firmware."""
        return {}

    def memories(self) -> Mapping[Tile, bytes | NDArray[np.uint8]]:
        """Each tile's data memory after a run that failed, if the backend can see it."""
        return {}

    @abstractmethod
    def reset(self) -> None:
        """Return to the state just after loading."""

    @abstractmethod
    def close(self) -> None:
        """Release the array. Called once, and nothing is called after it."""


class Backend(ABC):
    """Register a subclass, which takes no arguments, in the group `aieplug.backends`."""

    name: ClassVar[str]

    def board_attached(self) -> bool:
        """Whether there is hardware for this backend, usable or not. It must be quick."""
        return False

    def devices(self, options: Options) -> tuple[str, ...]:
        """What designs can be built for, to run here. Raises if the board is missing."""
        return ("npu1", "npu2")

    @abstractmethod
    def open(self, design: Design, options: Options) -> Session:
        """Load a design, or raise an `aieplug.Error` that says why it cannot run here."""

    def open_versal(self, design: VersalDesign, options: Options) -> VersalSession:
        raise UsageError(f"backend {self.name!r} cannot run a Versal design")


def checked_timeout(timeout: float | None) -> float | None:
    if timeout is not None and not (isinstance(timeout, _NUMBERS) and timeout > 0):
        raise UsageError(f"timeout must be a positive number of seconds, not {timeout!r}")
    return timeout


def default_checks() -> bool:
    return os.environ.get(CHECKS_VARIABLE) == "1"


def default_backend(settings: Settings | None = None) -> str:
    """AIEPLUG_BACKEND, else the project's setting, else an attached board, else the simulator."""
    named = os.environ.get(BACKEND_VARIABLE) or (settings or load_settings()).backend
    return named or next(attached_boards(), SIMULATOR)


def chosen_backend(backend: str | Backend | None, settings: Settings | None = None) -> Backend:
    """The one given or named, or else the default."""
    if isinstance(backend, Backend):
        return backend
    return load_backend(backend or default_backend(settings))


def chosen_device(
    device: str | Device | None = None, backend: str | Backend | None = None
) -> Device:
    """The one given or named, or else the backend's own: a board runs code for its device alone."""
    from aieplug.arch.devices import DEVICES, Device

    if device is None:
        settings = load_settings()
        device = chosen_backend(backend, settings).devices(Options(settings.device_index))[0]
    found = device if isinstance(device, Device) else DEVICES.get(str(device).lower())
    if found is None:
        raise UsageError(f"the device is {' or '.join(map(repr, DEVICES))}, not {device!r}")
    return found


def backend_names() -> list[str]:
    return sorted(_installed().names)


def attached_boards() -> Iterator[str]:
    """The names of the backends that see hardware of theirs, usable or not."""
    for name in sorted(_installed().names - {SIMULATOR}):
        try:
            backend = load_backend(name)
        except UsageError as error:
            warnings.warn(f"{error}; so its boards were not looked for", stacklevel=2)
            continue
        if backend.board_attached():
            yield name


def load_backend(name: str) -> Backend:
    """Import the installed backend of that name, and no other."""
    installed = _installed()
    if name not in installed.names:
        choices = ", ".join(backend_names()) or "none"
        raise UsageError(f"there is no backend {name!r}; installed: {choices}")
    try:
        backend: Backend = installed[name].load()()
    except ImportError as error:
        raise UsageError(f"backend {name!r} is installed but cannot start: {error}") from error
    return backend


def _installed() -> EntryPoints:
    return _entry_points(tuple(sys.path))


@lru_cache(maxsize=1)
def _entry_points(search_path: tuple[str, ...]) -> EntryPoints:
    """A search reads every installed package's metadata, so it is made once for a `sys.path`."""
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)
