"""A scheduled kernel with its arguments: what it will move, and the design that does so."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from aieplug.arch.devices import Device
from aieplug.compiler.schedules.applying import Scheduled
from aieplug.design import BuiltDesign
from aieplug.errors import UsageError
from aieplug.profile.roofline import DesignPoint, Roof
from aieplug.result import Result
from aieplug.runner import Runner


class Plan(ABC):
    """Making one compiles nothing, but refuses what does not fit."""

    def __init__(self, scheduled: Scheduled, arguments: Mapping[str, Any], device: Device) -> None:
        self.scheduled, self.nest = scheduled, scheduled.nest
        self.arguments, self.device = arguments, device

    @property
    @abstractmethod
    def host_bytes(self) -> tuple[int, int]:
        """What a run will read from the host's memory, and write to it."""

    @property
    @abstractmethod
    def design(self) -> BuiltDesign: ...

    @abstractmethod
    def _packed(self) -> list[NDArray[Any]]:
        """The design's arguments, from the kernel's."""

    @abstractmethod
    def _unpack(self, packed: list[NDArray[Any]]) -> None:
        """Update the kernel's outputs, after a run."""

    @property
    def macs(self) -> dict[str, int]:
        """The kernel's own multiplies, of the types that the vector unit has."""
        found = {}
        for operands, count in self.scheduled.macs.items():
            with suppress(UsageError):
                Roof(self.device).peak(operands)
                found[operands] = count
        return found

    def predict(self, name: str = "predicted") -> DesignPoint:
        return DesignPoint(name, self.macs, {"host": self.host_bytes}, Roof(self.device))

    def run(
        self,
        *,
        profile: bool = False,
        timeout: Any = ...,
        backend: Any = None,
        checks: bool | None = None,
    ) -> Result:
        """Update the outputs in place. `backend` and `checks` are as for a `Runner`."""
        packed = self._packed()
        with Runner(self.design, backend=backend, checks=checks) as runner:
            result = runner.run(*packed, profile=profile, timeout=timeout)
        self._unpack(packed)
        return result
