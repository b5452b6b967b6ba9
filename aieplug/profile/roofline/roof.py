"""The peaks of a part of an array."""

from dataclasses import dataclass
from numbers import Integral

from aieplug.arch.devices import DEVICES, Device
from aieplug.arch.peaks import LEVELS, bytes_a_cycle, macs_a_cycle
from aieplug.errors import UsageError
from aieplug.profile import Traffic


@dataclass(frozen=True, init=False)
class Roof:
    """Some cores, and the columns whose shims and memory tiles feed them.

    By default the cores are spread over as many columns as can feed them, as a kernel's are.
    """

    device: Device
    cores: int
    columns: int
    lenders: int  # further compute tiles, which lend only their memory and DMA

    def __init__(
        self,
        device: str | Device = "npu1",
        cores: int = 1,
        columns: int | None = None,
        lenders: int = 0,
    ) -> None:
        found = device if isinstance(device, Device) else DEVICES.get(str(device).lower())
        if found is None:
            raise UsageError(f"a roof is for {' or '.join(map(repr, DEVICES))}, not for {device!r}")
        vars(self)["device"] = found
        vars(self)["cores"] = self._count("cores", cores, self.most_cores)
        fewest = -(-self.cores // self.device.core_rows)
        columns = max(fewest, min(self.cores, self.most_shims)) if columns is None else columns
        vars(self)["columns"] = self._count("columns", columns, found.columns)
        vars(self)["lenders"] = lenders and self._count("lenders", lenders, self.most_cores)

    @property
    def most_cores(self) -> int:
        return self.device.columns * self.device.core_rows

    @property
    def most_shims(self) -> int:
        """Those that have a DMA."""
        return self.device.dma_columns

    def peak(self, operands: str) -> float:
        """Multiply-accumulates a cycle, of a type such as "int8" or "int16xint8"."""
        return self.cores * macs_a_cycle(self.device, operands)

    def bandwidth(self, level: str) -> Traffic:
        """Bytes a cycle. Reading and writing go on at once."""
        if level not in LEVELS:
            raise UsageError(f"the levels are {', '.join(map(repr, LEVELS))}, not {level!r}")
        by_column = {"host": min(self.columns, self.most_shims), "memory tile": self.columns}
        tiles = by_column.get(level, self.cores + self.lenders * (level == "tile memory"))
        return Traffic(*(tiles * each for each in bytes_a_cycle(self.device, level)))

    def __str__(self) -> str:
        cores = f"{self.cores} core{'s' * (self.cores > 1)}"
        columns = f"{self.columns} column{'s' * (self.columns > 1)}"
        return f"{self.device.name.upper()}, {cores}, {columns}"

    def __repr__(self) -> str:
        lenders = f", lenders={self.lenders}" * bool(self.lenders)
        return f"Roof({self.device.name!r}, cores={self.cores}, columns={self.columns}{lenders})"

    def _count(self, what: str, count: object, most: int) -> int:
        if not isinstance(count, Integral) or not 1 <= int(count) <= most:
            raise UsageError(f"{self.device.name} has 1 to {most} {what}, not {count!r}")
        return int(count)
