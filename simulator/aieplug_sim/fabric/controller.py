"""Loads designs and runs instruction streams, and says why when one does not end."""

from aieplug.arch import registers as regs
from aieplug.errors import Hang, NotModelled, Timeout, UsageError
from aieplug.formats.streams.commands import LoadPdi, MaskPoll, Unmodelled, WaitAnyTokens

from . import timing
from .array.names import actor_name, tile_name
from .diagnosis.waits import awaited_lock
from .engine.dma.records import Window
from .engine.records import Channel, Wait
from .machine import Machine, OutOfTime, Stuck
from .script import Script, too_many_sections


class Controller:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._partition = machine, machine.partition
        self._fabric, self._host = machine.fabric, machine.fabric.host
        self._script: Script | None = None  # that the firmware is following
        self._lent: dict[int, Script] = {}  # by buffer: keeps the data alive for a pending task
        self._loaded_pdi: int | None = None
        self._skipped_load = ""

    def run(self, script: Script) -> int:
        """Returns the cycles that it took."""
        self._skipped_load, start = "", self._fabric.now
        self._lend_sections(script)
        try:
            self._follow(script)
            cycles = self._fabric.now - start
            # The host is slow to react, and silicon does not stand still meanwhile.
            self._partition.engine.sleep(self._fabric, timing.HOST_LATENCY)
            self._machine.advance()
        except Stuck:
            wait = f"the instruction stream waits for {self._awaited()}, and nothing can advance"
            raise Hang(self._explained(wait)) from None
        except OutOfTime:
            headline = f"time ran out after {self._fabric.now - start:,} cycles"
            if awaited := self._awaited():
                headline += f", in waiting for {awaited}"
            raise Timeout(self._explained(headline)) from None
        if not script.waits:
            self._warn_of_unfinished_tasks()
        return cycles

    def _follow(self, script: Script) -> None:
        host, index = self._host, 0
        while index <= len(script.commands):
            self._script, host.steps, host.count = script, script.steps, len(script.commands)
            self._partition.engine.go_to(host, index)
            self._machine.advance()
            index = host.index + 1
            match script.commands[host.index : index]:
                case [LoadPdi() as command]:
                    self._load(command, script)
                case [Unmodelled(what)]:
                    raise NotModelled(f"the design uses {what}, which is not modelled")

    def _load(self, command: LoadPdi, script: Script) -> None:
        if command.configuration is None:
            raise UsageError(
                f"the instruction stream loads PDI {command.number}, which is not among the"
                " design's files; give the full ELF"
            )
        if command.number != self._loaded_pdi:
            self._loaded_pdi = command.number
            self._machine.effects.reset_array()
            self._follow(script.configurations[command.number])
        else:
            self._skipped_load = (
                f"the firmware skips the load of PDI {command.number}, which it loaded last, so the"
                " array is not reset; load another PDI in between, or call runner.reset()"
            )
            if not command.configuration:  # an empty PDI has no purpose but the reset
                self._partition.warn(self._skipped_load)

    def _lend_sections(self, script: Script) -> None:
        for buffer, words in script.sections.values():
            if buffer < len(self._machine.buffers):
                raise too_many_sections()
            self._fabric.buffers[buffer + 1] = Window(words.ctypes.data, 0, len(words), 0)
            self._lent[buffer] = script

    def _warn_of_unfinished_tasks(self) -> None:
        for actor in self._partition.actors:
            if isinstance(actor, Channel) and actor.next_task and actor.wait != Wait.IDLE:
                self._partition.warn(
                    f"the instruction stream waits for nothing, and ended while {actor_name(actor)}"
                    " was still at work, so outputs may be incomplete; is the stream cut short?"
                )
                return

    # A run that does not end

    def _awaited(self) -> str:
        """What the firmware is waiting for, if anything."""
        host = self._host
        if host.awaited is not None:
            return f"a token from {actor_name(host.awaited)}"
        match self._script and self._script.commands[host.index : host.index + 1]:
            case [WaitAnyTokens(count, columns)]:
                return f"{count} tokens from the first {columns} columns"
            case [MaskPoll(address, mask, value)]:
                column, row, offset = regs.split_address(address)
                awaited = f"register {offset:#07x} of {tile_name(column, row)}"
                awaited += f" & {mask:#x} to be {value:#x}"
                if host.wait == Wait.LOCK:
                    awaited += f" (lock {self._partition.lock_owner(awaited_lock(host))[2]})"
                return awaited
        return ""

    def _explained(self, headline: str) -> str:
        if self._skipped_load:
            self._partition.warn(self._skipped_load)
        return self._machine.explain(headline, self._host.awaited)
