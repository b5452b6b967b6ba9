"""Which connections a stream switch can make, from mlir-aie's target model and from aie-rt."""

from aieplug.arch.registers import COMPUTE, MEMORY, SHIM, TileRegisters

_ACROSS = {"north", "south"}
_TRACE_EXITS = {COMPUTE: ("dma0",), MEMORY: ("dma5",), SHIM: ("west0", "east0")}


def can_connect(tile: TileRegisters, slave: str, master: str) -> bool:
    """Where the two sources differ, the more generous is followed."""
    source, target = slave[:-1], master[:-1]
    if source == "trace":
        return target in ("south", "fifo") or master in _TRACE_EXITS[tile]
    if source == "control" and target == "dma":
        return master == "dma5"
    if source == target and source in ("core", "control"):
        return False
    if source == target == "south" and tile is SHIM:
        return True
    keeps_lane = source == target or (tile is MEMORY and {source, target} == _ACROSS)
    return not keeps_lane or slave[-1] == master[-1]
