"""How a design sets up its trace units, read from the registers that it writes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from aieplug.arch import registers
from aieplug.arch.devices import NPU1, NPU2, Device, Tile, TileKind
from aieplug.arch.registers import Layout, TileRegisters, split_address, tile_address
from aieplug.errors import FormatError
from aieplug.formats.files.binary import to_words
from aieplug.formats.streams.commands import BlockWrite, Command, MaskWrite, Write
from aieplug.formats.trace.events import Module, event_names

# Within a module's block of event registers (AM025).
TRACE_PACKET_OFFSET = 0x0D4
TRACE_EVENTS_OFFSET = 0x0E0  # two words, a byte for each slot
TRACE_PACKET = Layout("id:0-4 type:12-14")
# From the start of a switch: two words, a byte for each of the ports that PORT_ events watch.
PORT_SELECTION_OFFSET = 0xF00
PORT_SELECTION = Layout("port:0-4 master:5")

_MODULES = {
    TileKind.CORE: (registers.COMPUTE, (Module.CORE, Module.MEMORY)),
    TileKind.MEMORY: (registers.MEMORY, (Module.MEMORY_TILE,)),
    TileKind.SHIM: (registers.SHIM, (Module.SHIM,)),
}


@dataclass(frozen=True, slots=True)
class UnitSetup:
    tile: Tile  # as the design counts columns
    module: Module
    events: tuple[str, ...]  # by slot
    mode: int
    start_event: str
    stop_event: str
    packet_id: int
    packet_type: int
    ports: tuple[str, ...]  # what PORT_RUNNING_0 and its like watch, such as "to dma0"
    routed: bool  # the commands enable its port of the stream switch


def trace_units(commands: Iterable[Command], device: Device) -> tuple[UnitSetup, ...]:
    """Every unit that the commands give events to watch, as they leave it."""
    units = []
    for tile, words in sorted(_registers(commands).items()):
        layout, modules = _MODULES[device.tile_kind(tile[1])]
        for index, (module, block) in enumerate(zip(modules, layout.event_blocks, strict=True)):
            numbers = eight_bytes(words.__getitem__, block + TRACE_EVENTS_OFFSET)
            if not any(numbers):
                continue
            control = registers.TRACE_CONTROL.unpack(words[block + registers.TRACE_CONTROL_OFFSET])
            packet = TRACE_PACKET.unpack(words[block + TRACE_PACKET_OFFSET])
            names = event_names(module, device.isa)
            *events, start, stop = (
                names.get(number, f"EVENT_{number}")
                for number in (*numbers, control["start_event"], control["stop_event"])
            )
            selections = eight_bytes(words.__getitem__, layout.switch + PORT_SELECTION_OFFSET)
            port = registers.SLAVE.unpack(words[layout.slave(f"trace{index}")])
            units.append(
                UnitSetup(
                    tile=tile,
                    module=module,
                    events=tuple(events),
                    mode=control["mode"],
                    start_event=start,
                    stop_event=stop,
                    packet_id=packet["id"],
                    packet_type=packet["type"],
                    ports=tuple(_port_name(layout, each) for each in selections),
                    routed=bool(port["enable"]),
                )
            )
    return tuple(units)


def _registers(commands: Iterable[Command]) -> dict[Tile, defaultdict[int, int]]:
    tiles: dict[Tile, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
    for command in commands:
        if not isinstance(command, Write | MaskWrite | BlockWrite):
            continue
        column, row, offset = split_address(command.address)
        words = tiles[column, row]
        if isinstance(command, BlockWrite):
            words.update((offset + 4 * n, word) for n, word in enumerate(to_words(command.data)))
        else:
            mask = command.mask if isinstance(command, MaskWrite) else -1
            words[offset] = words[offset] & ~mask | command.value & mask
    return tiles


def eight_bytes(read: Callable[[int], int], offset: int) -> list[int]:
    return [read(offset + index // 4 * 4) >> index % 4 * 8 & 0xFF for index in range(8)]


def _port_name(layout: TileRegisters, selection: int) -> str:
    fields = PORT_SELECTION.unpack(selection)
    direction, ports = ("to", layout.masters) if fields["master"] else ("from", layout.slaves)
    number = fields["port"]
    return f"{direction} {ports[number] if number < len(ports) else f'port {number}'}"


def is_mlir(data: bytes) -> bool:
    return b"\0" not in data and b"aie.device" in data


def mlir_writes(data: bytes) -> tuple[list[Command], Device]:
    """The register writes in a lowered mlir-aie design, for when its stream was not kept."""
    text = re.sub(r"//[^\r\n]*", "", data.decode("utf-8-sig", "replace"))
    return list(_writes(text)), NPU2 if "aie.device(npu2" in text else NPU1


def _writes(text: str) -> Iterator[Command]:
    for attributes in re.findall(r"aiex\.(?:npu|ipu)\.(?:mask)?write32\s*\{([^{}]*)\}", text):
        found = re.findall(r"\b(\w+)\s*=\s*(0x[0-9a-fA-F]{1,8}|-?\d{1,10})\b", attributes)
        fields = {name: int(value, 16 if "x" in value else 10) for name, value in found}
        if not {"address", "value"} <= fields.keys():
            raise FormatError(f"a write32 lacks its address or value: {attributes[:60]!r}")
        address = tile_address(fields.get("column", 0), fields.get("row", 0), fields["address"])
        yield MaskWrite(address, fields.get("mask", -1), fields["value"])
