"""Builds an xclbin and its instruction stream from programs, descriptors, locks and routes.

Descriptor fields are those of `aieplug.arch.registers`, so addresses and lengths count words.

    image = Image()
    image.route((0, 0), "dma0", (0, 0), "dma0")
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=64)
    image.stream.transfer(0, S2MM, 0, descriptor=1, buffer=1, length=64, token=True)
    image.stream.wait(0, S2MM, 0)
    Runner(image.xclbin(), image.instructions()).run(source, copy)
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from aieplug.arch import registers
from aieplug.arch.assembler import assemble
from aieplug.arch.devices import NPU1, Device, Tile, TileKind
from aieplug.arch.isa import load_isa
from aieplug.arch.registers import COMPUTE, MEMORY, SHIM, Layout, TileRegisters
from aieplug.errors import DesignError
from aieplug.formats.containers.cdo import write_cdo
from aieplug.formats.containers.control_elf import write_full_elf, write_instruction_elf
from aieplug.formats.containers.pdi import write_pdi
from aieplug.formats.containers.xclbin import write_xclbin
from aieplug.formats.design import HOST_MEMORY_BASE, TRANSLATED_BUFFERS, start_columns
from aieplug.formats.files.binary import padded, to_bytes, to_words
from aieplug.formats.streams.commands import (
    BlockWrite,
    Command,
    LoadPdi,
    MaskWrite,
    PatchAddress,
    WaitTokens,
    Write,
)
from aieplug.formats.streams.instructions import SEQUENCE, write_instructions

S2MM, MM2S = False, True  # values of `to_stream`

_REGISTERS = {TileKind.SHIM: SHIM, TileKind.MEMORY: MEMORY, TileKind.CORE: COMPUTE}
_SIDES = {(0, 1): "north", (0, -1): "south", (1, 0): "east", (-1, 0): "west"}
_PACKET_WORDS = 4  # the most that one control packet writes
_LANES = 4  # every side of every switch has at least this many
# The packet ID, and its way through the switch, by which mlir-aie sends tokens to the firmware.
_CONTROLLER, TOKEN_ARBITER, _TOKEN_SELECT = 15, 5, 3

_Connection = tuple[Tile, str, str]  # from a slave port to a master port


def registers_of(tile: Tile) -> TileRegisters:
    return _REGISTERS[NPU1.tile_kind(tile[1])]


def switch_port(tile: Tile, port: str, to_stream: bool) -> str:
    """A shim's DMA channels reach its switch through south ports."""
    ports = registers.SHIM_MM2S_SLAVES if to_stream else registers.SHIM_S2MM_MASTERS
    return ports[int(port[-1])] if tile[1] == 0 and port in ("dma0", "dma1") else port


def _pick(offsets: Sequence[int], number: int, what: str, tile: Tile) -> int:
    if not 0 <= number < len(offsets):
        raise DesignError(f"tile {tile} has no {what} {number}")
    return offsets[number]


class Script:
    """Commands in order: those that load a design, or those of its instruction stream."""

    def __init__(self, columns: int) -> None:
        self.columns = columns
        self.commands: list[Command] = []

    def address(self, tile: Tile, offset: int) -> int:
        if not (0 <= tile[0] < self.columns and 0 <= tile[1] < NPU1.rows):
            raise DesignError(f"tile {tile} is outside the {self.columns} by {NPU1.rows} array")
        return registers.tile_address(*tile, offset)

    def write(self, tile: Tile, offset: int, value: int) -> None:
        self.commands.append(Write(self.address(tile, offset), value))

    def update(self, tile: Tile, offset: int, layout: Layout, **fields: int) -> None:
        """Set some fields of a register, and leave the others."""
        value = layout.word(**fields)
        mask = sum(layout.fields[name].mask for name in fields)
        self.commands.append(MaskWrite(self.address(tile, offset), mask, value))

    def data(self, tile: Tile, offset: int, data: bytes) -> None:
        self.commands.append(BlockWrite(self.address(tile, offset), padded(data, 4)))

    def lock(self, tile: Tile, number: int, value: int) -> None:
        offset = _pick(registers_of(tile).locks, number, "lock", tile)
        self.write(tile, offset, registers.LOCK_VALUE.word(value=value))

    def descriptor(self, tile: Tile, number: int, **fields: int) -> None:
        """`next` implies `chain`, and `acquire_lock` implies `acquire`."""
        kind = registers_of(tile)
        implied = {"valid": 1, "chain": "next" in fields, "acquire": "acquire_lock" in fields}
        words = kind.descriptor.pack(**implied | fields)
        self.data(tile, _pick(kind.descriptors, number, "descriptor", tile), to_bytes(words))

    def start(
        self,
        tile: Tile,
        to_stream: bool,
        channel: int,
        descriptor: int,
        *,
        repeats: int = 1,
        token: bool = False,
    ) -> None:
        """Queue a descriptor on a channel."""
        kind = registers_of(tile)
        _pick(range(kind.channels), channel, "channel", tile)
        if token:
            control = kind.channel_controls[kind.channel(to_stream, channel)]
            self.update(tile, control, kind.channel_control, controller=_CONTROLLER)
        task = registers.TASK.word(descriptor=descriptor, repeats=repeats, token=token)
        self.write(tile, kind.task_queue(to_stream, channel), task)

    def control_packets(self, packet_ids: Mapping[Tile, int]) -> bytes:
        """These writes as requests to the tiles' control ports, with the ID that leads to each."""
        words = []
        for command in self.commands:
            if not isinstance(command, Write | BlockWrite):
                raise DesignError(f"a control packet cannot carry a {type(command).__name__}")
            column, row, offset = registers.split_address(command.address)
            if (column, row) not in packet_ids:
                raise DesignError(f"no packet ID leads to tile {column, row}")
            data = [command.value] if isinstance(command, Write) else to_words(command.data)
            for at in range(0, len(data), _PACKET_WORDS):
                some = data[at : at + _PACKET_WORDS]
                header = registers.CONTROL_HEADER.word(address=offset + 4 * at, words=len(some))
                route = registers.packet_header(packet_ids[column, row], 0, 0, 0)
                words += [route, registers.with_parity(header), *some]
        return to_bytes(words)

    def host_descriptor(
        self, column: int, number: int, buffer: int, offset: int = 0, **fields: int
    ) -> None:
        """A shim descriptor that begins `offset` bytes into one of the run's arrays."""
        self.descriptor((column, 0), number, **{"burst": 2} | fields)
        address = self.address((column, 0), SHIM.descriptors[number] + 4)
        self.commands.append(PatchAddress(address, buffer, offset))

    def transfer(
        self,
        column: int,
        to_stream: bool,
        channel: int,
        *,
        descriptor: int,
        buffer: int,
        offset: int = 0,
        repeats: int = 1,
        token: bool = False,
        **fields: int,
    ) -> None:
        """Write a host descriptor and start it."""
        self.host_descriptor(column, descriptor, buffer, offset, **fields)
        self.start((column, 0), to_stream, channel, descriptor, repeats=repeats, token=token)

    def wait(self, column: int, to_stream: bool, channel: int) -> None:
        """Wait for the token of a shim transfer."""
        self.commands.append(WaitTokens(column, 0, to_stream, channel))


class Image(Script):
    """A design. Its own commands load it, and those of `stream` make a run."""

    def __init__(self, columns: int = 1, device: Device = NPU1) -> None:
        if not 0 < columns <= device.columns:
            raise DesignError(f"{device.name} has {device.columns} columns, not {columns}")
        super().__init__(columns)
        self.device = device
        self.stream = Script(columns)
        self._multiplexers = Script(columns)
        self._programs: dict[Tile, Mapping[int, bytes]] = {}  # by offset
        self._slaves: dict[tuple[Tile, str], str] = {}  # of each master port in use

    def program(
        self, tile: Tile, program: str | bytes, data: Mapping[int, bytes] | None = None
    ) -> None:
        """Give a core assembly text or machine code, and data by offset. Loading starts it."""
        if isinstance(program, str):  # padded with no-ops, since zeros would begin a long bundle
            program = assemble(f"{program}\n.align 16", load_isa(self.device.isa)).code
        if registers_of(tile) is not COMPUTE:
            raise DesignError(f"tile {tile} has no core")
        if len(program) > self.device.program_memory_size:
            raise DesignError(f"a program of {len(program)} bytes does not fit in tile {tile}")
        self._programs[tile] = {**(data or {}), registers.PROGRAM_MEMORY.start: program}

    def connect(self, tile: Tile, slave: str, master: str) -> None:
        """Make a circuit through one switch."""
        kind = registers_of(tile)
        if slave not in kind.slaves or master not in kind.masters:
            raise DesignError(f"the switch of tile {tile} has no way from {slave} to {master}")
        if self._slaves.setdefault((tile, master), slave) != slave:
            raise DesignError(f"port {master} of tile {tile} is already in use")
        circuit = registers.CIRCUIT_MASTER.word(slave=kind.slaves.index(slave), enable=1)
        self.write(tile, kind.master(master), circuit)
        self.write(tile, kind.slave(slave), registers.SLAVE.word(enable=1))

    def connect_packets(
        self,
        tile: Tile,
        slaves: Sequence[str],
        masters: Sequence[str],
        packet_id: int,
        arbiter: int,
        select: int = 0,
        dropping: Sequence[str] = (),
        slot: int = 0,
    ) -> None:
        """Lead one ID's packets through a switch. The masters in `dropping` remove the header."""
        kind = registers_of(tile)
        for master in masters:
            fields = {"arbiter": arbiter, "selects": 1 << select, "drop_header": master in dropping}
            word = registers.PACKET_MASTER.word(packets=1, enable=1, **fields)
            self.write(tile, kind.master(master), word)
        rule = registers.SLOT.word(arbiter=arbiter, select=select, enable=1, mask=31, id=packet_id)
        for slave in slaves:
            self.write(tile, kind.slave(slave), registers.SLAVE.word(packets=1, enable=1))
            self.write(tile, kind.slot(slave, slot), rule)

    def select_dma(self, tile: Tile, port: str, to_stream: bool) -> str:
        """Turn a shim's multiplexer to the port, if it is a DMA's. Gives the switch's port."""
        if (name := switch_port(tile, port, to_stream)) != port:
            offset = registers.SHIM_MUX_OFFSET if to_stream else registers.SHIM_DEMUX_OFFSET
            layout = registers.SHIM_MUX if to_stream else registers.SHIM_DEMUX
            self._multiplexers.update(tile, offset, layout, **{name: registers.SHIM_SELECT_DMA})
        return name

    def route(self, source: Tile, source_port: str, target: Tile, target_port: str) -> None:
        """Make a circuit between ports such as "dma0" or "core0". Repeat a source to broadcast."""
        source_port = self.select_dma(source, source_port, MM2S)
        target_port = self.select_dma(target, target_port, S2MM)
        for lane in range(_LANES):
            way = list(_connections(_path(source, target), source_port, target_port, lane))
            if all(self._slaves.get((tile, out), into) == into for tile, into, out in way):
                for connection in way:
                    self.connect(*connection)
                return
        raise DesignError(f"no free way leads from tile {source} to {target_port} of {target}")

    def configuration(self) -> list[Command]:
        """The commands that load the design, in mlir-aie's order."""
        before, after = Script(self.columns), Image(self.columns, self.device)
        for tile, contents in self._programs.items():
            _load_core(before, tile, contents)
        for tile in self._programs:
            _reset_core(before, tile)
        for column in range(self.columns):
            way = ["control0"], ["south0"], _CONTROLLER, TOKEN_ARBITER, _TOKEN_SELECT
            after.connect_packets((column, 0), *way)
        after.commands += self._multiplexers.commands
        for tile in self._programs:
            after.update(tile, registers.CORE_CONTROL_OFFSET, registers.CORE_CONTROL, enable=1)
        return before.commands + self.commands + after.commands

    def pdi(self) -> bytes:
        return write_pdi(write_cdo(self.configuration()))

    def xclbin(self) -> bytes:
        patches = [each for each in self.stream.commands if isinstance(each, PatchAddress)]
        return write_xclbin(
            self.pdi(),
            columns=self.columns,
            start_columns=start_columns(self.device, self.columns),
            buffers=max([5, *(patch.buffer + 1 for patch in patches)]),
        )

    def instructions(self, format: str = "txn-0.1") -> bytes:
        commands = self.stream.commands
        if format == SEQUENCE:
            commands = list(map(_naming_controller_unmasked, commands))
        else:
            commands = list(map(_as_firmware_takes, commands))
        return write_instructions(commands, format, device=self.device, columns=self.columns)

    def instruction_elf(self) -> bytes:
        return write_instruction_elf(self.stream.commands, device=self.device, columns=self.columns)

    def load(self, number: int = 1) -> LoadPdi:
        """The command with which a stream loads this design, as the PDI of that number."""
        return LoadPdi(number, tuple(self.configuration()))

    def full_elf(self) -> bytes:
        streams = {"main:sequence": [self.load(), *self.stream.commands]}
        return write_full_elf(streams, device=self.device, columns=self.columns)


def _as_firmware_takes(command: Command) -> Command:
    if isinstance(command, PatchAddress) and command.buffer >= TRANSLATED_BUFFERS:
        return replace(command, offset=command.offset | HOST_MEMORY_BASE)
    return command


def _naming_controller_unmasked(command: Command) -> Command:
    """A sequence has no masked write, but its tokens need the ID that is routed."""
    controller = SHIM.channel_control.fields["controller"].mask
    if isinstance(command, MaskWrite) and command.mask == controller:
        return Write(command.address, command.value)
    return command


def _path(source: Tile, target: Tile) -> list[Tile]:
    """Memory tiles have no links to the east or west, so cross in another row."""
    rows = (row for _, row in (source, target) if registers_of((0, row)) is not MEMORY)
    crossing = source[1] if source[0] == target[0] else next(rows, NPU1.memory_tile_rows + 1)
    path = [source]
    for column, row in ((source[0], crossing), (target[0], crossing), target):
        while path[-1] != (column, row):
            x, y = path[-1]
            path.append((x + (x < column) - (x > column), y + (y < row) - (y > row)))
    return path


def _connections(path: list[Tile], slave: str, last: str, lane: int) -> Iterator[_Connection]:
    for here, there in pairwise(path):
        x, y = there[0] - here[0], there[1] - here[1]
        yield here, slave, f"{_SIDES[x, y]}{lane}"
        slave = f"{_SIDES[-x, -y]}{lane}"
    yield path[-1], slave, last


def _load_core(script: Script, tile: Tile, contents: Mapping[int, bytes]) -> None:
    script.update(tile, registers.CORE_CONTROL_OFFSET, registers.CORE_CONTROL, enable=0)
    controls = [*COMPUTE.channel_controls[COMPUTE.channels :]]
    controls += COMPUTE.channel_controls[: COMPUTE.channels]
    for offset in controls:
        script.update(tile, offset, COMPUTE.channel_control, reset=1)
    for offset, data in contents.items():
        script.data(tile, offset, data)
    for offset in controls:
        script.update(tile, offset, COMPUTE.channel_control, reset=0)


def _reset_core(script: Script, tile: Tile) -> None:
    for reset in (1, 0):
        script.update(tile, registers.CORE_CONTROL_OFFSET, registers.CORE_CONTROL, reset=reset)
    for number in range(len(COMPUTE.locks)):
        script.lock(tile, number, 0)
