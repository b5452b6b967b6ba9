"""A design's work, and the fewest cycles in which a roof allows it."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from aieplug.arch.devices import TileKind
from aieplug.errors import UsageError
from aieplug.profile import Profile, Traffic
from aieplug.profile.roofline.advice import advice
from aieplug.profile.roofline.roof import Roof

if TYPE_CHECKING:
    from aieplug.result import Result

ONLY_SIMULATED = (
    "only the simulator counts multiply-accumulates and bytes, which are the same on a board"
)
_LARGEST = 1e30  # keeps every ratio finite


@dataclass(frozen=True)
class DesignPoint:
    """`macs` are multiply-accumulates by type, and `traffic` is bytes (read, written) by level.

    A prediction has no `cycles`. `busy_cycles` are those in which the busiest core did not wait.
    """

    name: str
    macs: Mapping[str, int]
    traffic: Mapping[str, tuple[int, int]]
    roof: Roof = field(default_factory=Roof)
    cycles: int | None = None
    busy_cycles: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.roof, Roof):
            raise UsageError(f"a roof is such as Roof('npu1', cores=4), not {self.roof!r}")
        if not isinstance(self.macs, Mapping):
            raise UsageError(f"macs are by type, such as {{'int8': 4096}}, not {self.macs!r}")
        if not isinstance(self.traffic, Mapping) or not all(
            isinstance(each, tuple | list) and len(each) == 2 for each in self.traffic.values()
        ):
            raise UsageError(
                f"traffic is such as {{'host': (bytes read, bytes written)}}, not {self.traffic!r}"
            )
        vars(self).update(
            name=str(self.name),
            macs={str(kind): _count("macs", count) for kind, count in self.macs.items()},
            traffic={
                level: Traffic(*(_count("bytes", each) for each in moved))
                for level, moved in self.traffic.items()
            },
            cycles=None if self.cycles is None else _count("cycles", self.cycles, least=1),
        )
        if not self.least_cycles:
            raise UsageError(f"{self.name!r} neither multiplies nor moves a byte")

    @classmethod
    def of_run(
        cls, run: Result | Profile, name: str = "run", macs: Mapping[str, int] | None = None
    ) -> DesignPoint:
        """A run with `profile=True` on the simulator, under the roof of the tiles that it used.

        The simulator counts every lane of every vector multiply, whatever the compiler used it
        for. Give `macs` to count only those that the algorithm needs.
        """
        profile = getattr(run, "profile", run)
        if not isinstance(profile, Profile):
            raise UsageError("a design point needs the result of a run with profile=True")
        if not (profile.traffic and profile.design and profile.cycles):
            raise UsageError(
                f"{ONLY_SIMULATED}: make the point from a run with backend='sim', "
                "then give it the board's time with point.timed(profile.host_seconds)"
            )
        device, tiles = profile.design.device, profile.tiles
        used = Counter(
            device.tile_kind(row) for (_, row), own in tiles.items() if own.bundles or own.channels
        )
        columns = max(used[TileKind.SHIM], used[TileKind.MEMORY], 1)
        cores = max(sum(bool(own.bundles) for own in tiles.values()), 1)
        roof = Roof(device, cores, columns, max(used[TileKind.CORE] - cores, 0))
        macs = profile.macs if macs is None else macs
        work = [(own.bundles or 0) + own.stalls.get("memory", 0) for own in tiles.values()]
        busy = max(work, default=0)
        # A core may start before the stream and go on after it, and that work is counted too.
        return cls(name, macs, profile.traffic, roof, max(profile.cycles, busy), busy)

    def timed(self, seconds: float) -> DesignPoint:
        """The same work, done in a time measured elsewhere, at the device's usual clock."""
        if not isinstance(seconds, Real) or not seconds > 0:
            raise UsageError(f"a time is a positive number of seconds, not {seconds!r}")
        cycles: Any = seconds * self.roof.device.clock_hz
        return replace(self, cycles=cycles, busy_cycles=None)

    @property
    def total_macs(self) -> int:
        return sum(self.macs.values())

    @property
    def limits(self) -> dict[str, float]:
        """The cycles that "compute" and each level would take alone, at their peaks."""
        limits = {"compute": sum(n / self.roof.peak(kind) for kind, n in self.macs.items())}
        for level, moved in self.traffic.items():
            rates = self.roof.bandwidth(level)
            limits[level] = max(size / rate for size, rate in zip(moved, rates, strict=True))
        return {name: cycles for name, cycles in limits.items() if cycles}

    @property
    def bound(self) -> str:
        """Which of `limits` is the longest."""
        limits = self.limits
        return max(limits, key=limits.__getitem__)

    @property
    def least_cycles(self) -> float:
        return max(self.limits.values(), default=0)

    @property
    def efficiency(self) -> float | None:
        """The share of its roof that the design reaches."""
        return self.least_cycles / self.cycles if self.cycles else None

    @property
    def advice(self) -> str:
        """One line: which bound holds, and what would move it."""
        return advice(self)

    def bytes(self, level: str = "host") -> int:
        self.roof.bandwidth(level)  # refuses an unknown name
        return sum(self.traffic.get(level, ()))

    def intensity(self, level: str = "host") -> float | None:
        """Multiply-accumulates for each byte read or written."""
        return self.total_macs / moved if (moved := self.bytes(level)) else None

    def report(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "name": self.name,
            "device": self.roof.device.name,
            "cores": self.roof.cores,
            "columns": self.roof.columns,
            "macs": dict(self.macs),
            "traffic": {level: Traffic(*moved)._asdict() for level, moved in self.traffic.items()},
            "cycles": self.cycles,
            "limits": self.limits,
            "bound": self.bound,
            "efficiency": self.efficiency,
            "advice": self.advice,
        }


def _count(what: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, Real) or not least <= float(value) < _LARGEST:
        raise UsageError(f"{what} must be a number from {least} up, not {value!r}")
    return operator.index(round(value))
