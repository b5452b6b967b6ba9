"""The arrays that aieplug knows. Rows count up from the shim, which is row 0."""

from dataclasses import dataclass
from enum import Enum

Tile = tuple[int, int]  # column, row
BANK_BYTES = {"aie2": 16, "aie2p": 32}  # across a bank of data memory, by ISA: AM020 and AM027


class TileKind(Enum):
    SHIM = "shim"
    MEMORY = "memory"
    CORE = "core"


@dataclass(frozen=True, slots=True)
class Device:
    name: str
    isa: str
    generation: int  # as a transaction's header names it
    columns: int
    clock_hz: int
    first_dma_column: int = 0  # shim tiles west of it have no DMA
    stream_words: int = 1  # side by side in a stream switch
    rows: int = 6
    memory_tile_rows: int = 1
    program_memory_size: int = 16 << 10
    data_memory_size: int = 64 << 10
    memory_tile_size: int = 512 << 10

    @property
    def dma_columns(self) -> int:
        return self.columns - self.first_dma_column

    @property
    def core_rows(self) -> int:
        return self.rows - 1 - self.memory_tile_rows

    def tile_kind(self, row: int) -> TileKind:
        if row == 0:
            return TileKind.SHIM
        return TileKind.MEMORY if row <= self.memory_tile_rows else TileKind.CORE


NPU1 = Device("npu1", "aie2", generation=3, columns=5, clock_hz=1_028_000_000, first_dma_column=1)
NPU2 = Device("npu2", "aie2p", generation=4, columns=8, clock_hz=1_800_000_000, stream_words=2)
DEVICES = {device.name: device for device in (NPU1, NPU2)}
