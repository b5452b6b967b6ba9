"""Carries out configurations and instruction streams, as the NPU's firmware does."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from aieplug.arch import registers as regs
from aieplug.errors import DesignError, Hang, NotModelled, Timeout, UsageError
from aieplug.formats.binary import padded
from aieplug.formats.commands import (
    Access,
    BlockWrite,
    Command,
    Embedded,
    LoadPdi,
    MaskPoll,
    MaskWrite,
    PatchAddress,
    PatchEmbedded,
    Unmodelled,
    WaitAnyTokens,
    WaitTokens,
    Write,
)

from . import timing
from .array.directory import Register
from .engine.records import BUFFER_SHIFT, BUFFER_WINDOWS, Channel, Wait, Window
from .machine import Machine, OutOfTime
from .names import actor_name
from .tile import Tile
from .tokens import check_token_route

_ADDRESS = regs.SHIM.descriptor.fields["address"]
_ADDRESS_HIGH = regs.SHIM.descriptor.fields["address_high"]
_WAITS = WaitTokens, WaitAnyTokens, MaskPoll


class Controller:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._tiles, self._fabric = machine, machine.tiles, machine.fabric
        self._last_task: dict[Channel, int] = {}
        self._awaited: Channel | None = None
        self._waiting_for = ""
        self._loaded_pdi: int | None = None
        self._skipped_load = ""
        self._embedded: dict[Embedded, tuple[int, NDArray[np.uint32]]] = {}  # buffer number, copy

    def configure(self, commands: Iterable[Command]) -> None:
        """Load a design. Nothing runs until all of it is in place, unless it polls."""
        self._execute(commands, timed=False)

    def run(self, commands: Sequence[Command]) -> int:
        """Returns the cycles that the commands took."""
        self._skipped_load = ""
        cycles = self._execute(commands, timed=True)
        busy = [channel for channel in self._last_task if channel.wait != Wait.IDLE]
        if busy and not any(isinstance(each, _WAITS) for each in commands):
            self._machine.partition.warn(
                f"the instruction stream waits for nothing, and ended while {actor_name(busy[0])}"
                " was still at work, so outputs may be incomplete; is the stream cut short?"
            )
        return cycles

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
        match command:
            case WaitTokens():
                self._wait_for_tokens(command)
            case WaitAnyTokens(count, columns):
                self._wait_for_any_tokens(count, columns)
            case LoadPdi():
                self._load(command)
            case Unmodelled(what):
                raise NotModelled(f"the design uses {what}, which is not modelled")
            case _:
                self._access(command)

    def _load(self, command: LoadPdi) -> None:
        if command.configuration is None:
            raise UsageError(
                f"the instruction stream loads PDI {command.number}, which is not among the"
                " design's files; give the full ELF"
            )
        if command.number != self._loaded_pdi:
            self._loaded_pdi = command.number
            self._last_task.clear()
            self._tiles.reset()
            for each in command.configuration:
                self._apply(each)
        else:
            self._skipped_load = (
                f"the firmware skips the load of PDI {command.number}, which it loaded last, so the"
                " array is not reset; load another PDI in between, or call runner.reset()"
            )
            if not command.configuration:  # an empty PDI has no purpose but the reset
                self._machine.partition.warn(self._skipped_load)

    def _access(self, command: Access) -> None:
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
            case PatchEmbedded(_, embedded, byte):
                self._patch(tile, offset, self._lend(embedded), byte)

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

    def _wait_for_any_tokens(self, count: int, columns: int) -> None:
        actors = self._machine.partition.actors

        def channels() -> list[Channel]:  # control packets may start more of them meanwhile
            return [each for each in actors if isinstance(each, Channel) and each.column < columns]

        self._waiting_for = f"{count} tokens from the first {columns} columns"
        if not self._watch(lambda: sum(channel.tokens for channel in channels()) >= count):
            raise self._hang()
        for channel in channels():
            taken = min(count, channel.tokens)
            channel.tokens, count = channel.tokens - taken, count - taken
            if taken:
                check_token_route(self._tiles, channel)
        self._waiting_for = ""

    def _take_token(self, channel: Channel) -> None:
        self._awaited, self._waiting_for = channel, f"a token from {actor_name(channel)}"
        if channel.tokens == 0 and not self._machine.wait_in(channel.watchers, Wait.TOKEN):
            raise self._hang()
        channel.tokens -= 1
        check_token_route(self._tiles, channel)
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
        if self._skipped_load:
            self._machine.partition.warn(self._skipped_load)
        return self._machine.explain(headline, self._awaited)

    # Host buffers

    def _patch(self, tile: Tile, offset: int, buffer: int, byte: int) -> None:
        kind, index = tile.identify(offset)
        number, word = divmod(index, tile.registers.descriptor.words)
        if (tile.registers, kind, word) != (regs.SHIM, Register.DESCRIPTOR, _ADDRESS.word):
            raise NotModelled(
                f"{tile.name}: putting a buffer's address in register {offset:#07x} is not"
                " modelled; only shim descriptors take one"
            )
        words = list(tile.dma.descriptor_words(number))
        words[word : word + 2] = _pointing(words[word], words[word + 1], buffer, byte)
        tile.dma.write_descriptor(number, 0, words)

    def _lend(self, embedded: Embedded) -> int:
        """Put data that comes with the stream in a buffer of its own, counting from the last."""
        if embedded not in self._embedded:
            buffer = BUFFER_WINDOWS - 2 - len(self._embedded)
            if buffer < 0 or self._fabric.buffers[buffer + 1].base:
                raise NotModelled(f"a run has more than {BUFFER_WINDOWS - 1} buffers and sections")
            words = np.frombuffer(padded(embedded.data, 4), "<u4").astype(np.uint32)
            for patch in embedded.patches:
                at = patch.address // 4
                low, high = words[at : at + 2].tolist()
                words[at : at + 2] = _pointing(low, high, patch.buffer, patch.offset)
            self._fabric.buffers[buffer + 1] = Window(words.ctypes.data, 0, len(words), 0)
            self._embedded[embedded] = buffer, words
        return self._embedded[embedded][0]


def _pointing(low: int, high: int, buffer: int, byte: int) -> list[int]:
    """The two address words of a shim descriptor, changed to point into a buffer."""
    if not (0 <= buffer < BUFFER_WINDOWS - 1 and 0 <= byte // 4 < 1 << BUFFER_SHIFT):
        raise DesignError(f"no descriptor reaches byte {byte} of buffer {buffer}")
    address = buffer + 1 << BUFFER_SHIFT | byte // 4
    return [_ADDRESS.replace(low, address), _ADDRESS_HIGH.replace(high, address >> _ADDRESS.width)]
