"""Carries out configurations and instruction streams, as the NPU's firmware does."""

from collections.abc import Callable, Iterable

from aieplug.arch import registers as regs
from aieplug.errors import DesignError, Hang, NotModelled, Timeout
from aieplug.formats.commands import (
    BlockWrite,
    Command,
    MaskPoll,
    MaskWrite,
    PatchAddress,
    WaitTokens,
    Write,
)

from . import timing
from .diagnosis import explain
from .engine.records import BUFFER_SHIFT, BUFFER_WINDOWS, Channel, Wait
from .machine import Machine, OutOfTime
from .names import actor_name
from .tile import Register, Tile

_ADDRESS = regs.SHIM.descriptor.fields["address"]
_ADDRESS_HIGH = regs.SHIM.descriptor.fields["address_high"]


class Controller:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._tiles, self._fabric = machine, machine.tiles, machine.fabric
        self._last_task: dict[Channel, int] = {}
        self._awaited: Channel | None = None
        self._waiting_for = ""

    def configure(self, commands: Iterable[Command]) -> None:
        """Load a design. Nothing runs until all of it is in place, unless it polls."""
        self._execute(commands, timed=False)

    def run(self, commands: Iterable[Command]) -> int:
        """Returns the cycles that the commands took."""
        return self._execute(commands, timed=True)

    def _execute(self, commands: Iterable[Command], timed: bool) -> int:
        start = self._fabric.now
        try:
            for command in commands:
                if timed:
                    self._pace(command)
                self._apply(command)
            cycles = self._fabric.now - start
            # The host is slow to react, and silicon does not stand still meanwhile.
            self._machine.sleep(timing.HOST_LATENCY)
        except OutOfTime:
            elapsed = self._fabric.now - start
            headline = f"time ran out after {elapsed:,} cycles"
            if self._waiting_for:
                headline += f", in waiting for {self._waiting_for}"
            raise Timeout(self._explained(headline)) from None
        return cycles

    def _apply(self, command: Command) -> None:
        if isinstance(command, WaitTokens):
            self._wait_for_tokens(command)
            return
        tile, offset = self._tiles.locate(command.address)
        match command:
            case Write(_, value):
                tile.write(offset, value)
            case BlockWrite(_, data):
                tile.write_block(offset, data)
            case MaskWrite(_, mask, value):
                tile.write_masked(offset, mask, value)
            case MaskPoll(_, mask, value):
                self._poll(tile, offset, mask, value)
            case PatchAddress(_, buffer, byte):
                self._patch(tile, offset, buffer, byte)

    # Time

    def _pace(self, command: Command) -> None:
        """Let the array run for as long as the firmware takes to get to a command's effect."""
        words = len(command.data) // 4 if isinstance(command, BlockWrite) else 0
        self._machine.sleep(timing.COMMAND + timing.BLOCK_WORD * words)
        if isinstance(command, Write | MaskWrite):
            tile, offset = self._tiles.locate(command.address)
            kind, index = tile.identify(offset)
            if kind is Register.TASK_QUEUE:
                self._pace_task(tile.dma.channel(index))

    def _pace_task(self, channel: Channel) -> None:
        fabric = self._fabric
        if channel in self._last_task:
            self._machine.sleep(
                max(0, self._last_task[channel] + timing.SHIM_TASK_INTERVAL - fabric.now)
            )
        if channel.queued == regs.TASK_QUEUE_DEPTH:
            # Silicon does not wait, but our timing is not exact enough to say that it is too late.
            limit = fabric.now + timing.FULL_QUEUE_PATIENCE
            self._watch(lambda: channel.queued < regs.TASK_QUEUE_DEPTH or fabric.now > limit)
            if channel.queued < regs.TASK_QUEUE_DEPTH:
                self._machine.partition.warn(
                    f"{actor_name(channel)} was given a task while its queue was full;"
                    " the simulator waited for room, but silicon may lose the task"
                )
        if channel.reaches_host:
            self._last_task[channel] = fabric.now

    def _watch(self, condition: Callable[[], bool], self_driven: bool = False) -> bool:
        """Test now and then until the condition holds. False if nothing can bring it about."""
        start = self._fabric.now
        while not condition():
            if self._machine.is_still and not self_driven:
                return False
            # Ever less often, which keeps a long wait cheap and its end late by under 2%.
            pause = min((self._fabric.now - start) // 64, timing.QUANTUM)
            self._machine.sleep(max(timing.COMMAND, pause))
        return True

    # Waits

    def _wait_for_tokens(self, command: WaitTokens) -> None:
        for column in range(command.column, command.column + command.columns):
            for row in range(command.row, command.row + command.rows):
                tile = self._tiles[column, row]
                if not 0 <= command.channel < tile.registers.channels:
                    raise DesignError(f"{tile.name} has no channel {command.channel} to wait for")
                index = tile.registers.channel(command.to_stream, command.channel)
                self._take_token(tile.dma.channel(index))

    def _take_token(self, channel: Channel) -> None:
        self._awaited, self._waiting_for = channel, f"a token from {actor_name(channel)}"
        if channel.tokens == 0 and not self._machine.wait_in(channel.watchers, Wait.TOKEN):
            raise self._hang()
        channel.tokens -= 1
        self._awaited, self._waiting_for = None, ""

    def _poll(self, tile: Tile, offset: int, mask: int, value: int) -> None:
        def satisfied() -> bool:
            return tile.read(offset) & mask == value

        self._waiting_for = f"register {offset:#07x} of {tile.name} & {mask:#x} to be {value:#x}"
        kind, index = tile.identify(offset)
        if kind in (Register.LOCK, Register.LOCK_REQUEST):
            self._waiting_for += f" (lock {index})"
            while not satisfied():
                if not self._machine.wait_in(tile.lock(index).waiters, Wait.LOCK):
                    raise self._hang()
        elif not self._watch(satisfied, kind in (Register.TIMER_LOW, Register.TIMER_HIGH)):
            raise self._hang()
        self._waiting_for = ""

    def _hang(self) -> Hang:
        headline = f"the instruction stream waits for {self._waiting_for}, and nothing can advance"
        return Hang(self._explained(headline))

    def _explained(self, headline: str) -> str:
        lines = explain(self._machine.partition, self._awaited) + self._machine.take_warnings()
        return "\n  ".join([headline, *dict.fromkeys(lines)])

    # Host buffers

    def _patch(self, tile: Tile, offset: int, buffer: int, byte: int) -> None:
        kind, index = tile.identify(offset)
        number, word = divmod(index, tile.registers.descriptor.words)
        if (tile.registers, kind, word) != (regs.SHIM, Register.DESCRIPTOR, _ADDRESS.word):
            raise NotModelled(
                f"{tile.name}: putting a buffer's address in register {offset:#07x} is not"
                " modelled; only shim descriptors take one"
            )
        if not (0 <= buffer < BUFFER_WINDOWS - 1 and 0 <= byte // 4 < 1 << BUFFER_SHIFT):
            raise DesignError(f"{tile.name}: no descriptor reaches byte {byte} of buffer {buffer}")
        address = buffer + 1 << BUFFER_SHIFT | byte // 4
        words = list(tile.dma.descriptor_words(number))
        for field, value in (_ADDRESS, address), (_ADDRESS_HIGH, address >> _ADDRESS.width):
            words[field.word] = field.replace(words[field.word], value)
        tile.dma.write_descriptor(number, 0, words)
