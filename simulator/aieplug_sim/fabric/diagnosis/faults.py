"""The error for each fault that stops the run loop."""

from collections.abc import Sequence

from aieplug.errors import DesignError, Error, NotModelled, UsageError
from aieplug_sim.fabric.array.names import actor_name
from aieplug_sim.fabric.array.partition import SIDES
from aieplug_sim.fabric.array.tile import Tile
from aieplug_sim.fabric.engine.needs import Need
from aieplug_sim.fabric.engine.records import LOCKS_PER_SIDE, Channel, Fabric, Processor, Role


def bad_access(tile: Tile, action: str, offset: int) -> Error:
    if offset % 4:
        return DesignError(f"{tile.name}: offset {offset:#x} is not a multiple of 4")
    return NotModelled(f"{tile.name}: {action} register {offset:#07x} is not modelled")


def fault(fabric: Fabric, need: Need, tile: Tile, buffer_sizes: Sequence[int]) -> Error:
    detail = fabric.detail
    match need:
        case Need.BAD_READ:
            return bad_access(tile, "reading", detail)
        case Need.BAD_PATCH:
            return NotModelled(
                f"{tile.name}: putting a buffer's address in register {detail:#07x} is not"
                " modelled; only shim descriptors take one"
            )
        case Need.NO_CHANNEL:
            return DesignError(f"{tile.name} has no channel {detail} to wait for")
        case Need.BAD_PARITY:
            return DesignError(
                f"{tile.name}: a control packet's header, {detail:#010x}, has wrong parity"
            )
        case Need.BAD_OPERATION:
            return NotModelled(
                f"{tile.name}: operation {detail} of a control packet is not modelled"
            )
    if fabric.asker.role == Role.CORE:
        return _core_fault(tile.core_unit.processor, need, detail)
    return _channel_fault(fabric, tile.channel(fabric.asker.number), need, buffer_sizes)


def _core_fault(core: Processor, need: Need, detail: int) -> Error:
    name = f"{actor_name(core)} at {core.state.request_pc:#x}"
    if need == Need.BUS_DISABLED:
        return DesignError(f"{name} uses the processor bus, which is not enabled")
    if need == Need.OFF_THE_BUS:
        return DesignError(f"{name}: {detail:#x} is not on the processor bus")
    side = list(SIDES)[detail // LOCKS_PER_SIDE]
    return DesignError(f"{name} uses lock {detail}, but has no compute tile to its {side}")


def _channel_fault(fabric: Fabric, channel: Channel, need: Need, sizes: Sequence[int]) -> Error:
    name, byte = actor_name(channel), 4 * fabric.detail
    if need == Need.NO_DMA:
        return DesignError(f"{name} was given a task, but that tile has no DMA")
    if need == Need.FOREIGN_HEADER:
        return NotModelled(
            f"{name} is in out-of-order mode, which is modelled only for headers made by a DMA"
        )
    name += f", in descriptor {channel.current},"
    if need == Need.COMPRESSION:
        return NotModelled(
            f"{name} uses compression on part of a 32-byte block, which is not modelled"
        )
    if not channel.reaches_host:
        return DesignError(f"{name} reaches address {byte:#x}, which is outside its memory")
    buffer = list(fabric.buffers).index(channel.memory) - 1
    if buffer < 0:
        return DesignError(f"{name} has an address that was never pointed at a buffer")
    if buffer >= len(sizes):
        return UsageError(f"{name} needs buffer {buffer}, but {len(sizes)} were given")
    if byte + 4 > sizes[buffer]:
        return UsageError(
            f"{name} needs {byte + 4} bytes of buffer {buffer}, which has {sizes[buffer]}"
        )
    return UsageError(f"{name} writes to buffer {buffer}, which is read-only")
