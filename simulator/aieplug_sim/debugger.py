"""Breakpoints, stepping and a view of the array, for a Runner on the simulator."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from aieplug.arch import registers as regs
from aieplug.arch.devices import Tile
from aieplug.arch.disassembler import bundle_text
from aieplug.arch.isa import load_isa
from aieplug.errors import UsageError
from aieplug.result import Result
from aieplug.runner import Runner

from .backend import SimulatedSession
from .core.core import Core
from .core.state import PAGE_BITS

_EVERYWHERE = range(len(regs.PROGRAM_MEMORY))


class _Abandoned(Exception):
    """Unwinds a run that will not be resumed."""


class Debugger:
    """Runs a design as far as a breakpoint. While one core is stopped, the whole array is.

    `run`, `reset`, `resume` and `TileView.step` return the core that has stopped, or None when
    there is nothing left to do. Errors such as `Hang` come from whichever of them met one.
    """

    def __init__(self, runner: Runner) -> None:
        if not isinstance(runner, Runner):
            raise UsageError(
                "a Debugger takes a Runner; to stop in a compiled kernel, call it from a Graph's"
                " worker"
            )
        if not isinstance(runner.session, SimulatedSession):
            raise UsageError(f"only the simulator can be debugged, not backend {runner.backend!r}")
        self.runner, self.session = runner, runner.session
        self.result: Result | None = None  # of the last run to end
        self.stopped: TileView | None = None
        self._views: dict[Tile, TileView] = {}
        # The work goes on in a thread of its own, which takes turns with the caller's.
        self._worker = ThreadPoolExecutor(1)
        self._stops: SimpleQueue[Tile | None] = SimpleQueue()
        self._go_on: SimpleQueue[bool] = SimpleQueue()

    def __getitem__(self, tile: Tile) -> "TileView":
        self.session.machine.tiles[tile]  # refuses a tile that is not there
        return self._views.setdefault(tile, TileView(self, tile))

    def run(self, *arrays: NDArray[Any], **options: Any) -> "TileView | None":
        """Begin `Runner.run`."""

        def work() -> None:
            self.result = self.runner.run(*arrays, **options)

        return self._begin(work)

    def reset(self) -> "TileView | None":
        """Begin `Runner.reset`. Cores start as a design loads, so this reaches start-up code."""
        self._abandon()
        return self._begin(self.runner.reset)

    def resume(self) -> "TileView | None":
        if self.stopped is None:
            raise UsageError("no core is stopped")
        self._go_on.put(True)
        return self._next_stop()

    def close(self) -> None:
        """Give up a stopped run, and hand the runner back."""
        self._abandon()
        self._worker.shutdown()

    def __enter__(self) -> "Debugger":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _begin(self, work: Callable[[], None]) -> "TileView | None":
        if self.stopped is not None:
            raise UsageError(f"{self.stopped} is stopped: resume it, or reset")
        self.result = None
        self.session.breaks.on_stop = self._pause
        self._work = self._worker.submit(work)
        self._work.add_done_callback(lambda _: self._stops.put(None))
        return self._next_stop()

    def _pause(self, tile: Tile) -> None:
        self._stops.put(tile)
        if not self._go_on.get():
            raise _Abandoned

    def _next_stop(self) -> "TileView | None":
        self.stopped = None
        if (tile := self._stops.get()) is not None:
            self.stopped = self[tile]
            return self.stopped
        self.session.breaks.on_stop = None
        self._work.result()
        return None

    def _abandon(self) -> None:
        if self.stopped is not None:
            self._go_on.put(False)
            with contextlib.suppress(_Abandoned):
                self._next_stop()


class _Registers(Mapping[str, int]):
    def __init__(self, core: Core) -> None:
        self._core, self._registers = core, load_isa(core.isa_name).registers

    def __getitem__(self, name: str) -> int:
        return self._core.read_register(self._registers[name].name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._registers)

    def __len__(self) -> int:
        return len(self._registers)


class TileView:
    """One tile, as it is now. Where an address is wanted, a symbol of the core's ELF will do."""

    def __init__(self, debugger: Debugger, tile: Tile) -> None:
        self._debugger, self._session, self.tile = debugger, debugger.session, tile
        self._breakpoints: frozenset[int] = frozenset()

    def __repr__(self) -> str:
        machine = self._session.machine
        if not machine.tiles.core(self.tile):
            return machine.tiles[self.tile].name
        return f"core {self.tile} {machine.symbols[self.tile].code(self.pc)}"

    # Control

    def break_at(self, where: int | str) -> int:
        """Stop before the bundle there, whose address is returned."""
        address = self.address(where)
        if not self._core.begins_bundle(address):
            raise UsageError(f"no bundle of core {self.tile} begins at {address:#x}")
        self._breakpoints |= {address}
        self._session.machine.set_stops(self.tile, self._breakpoints)
        return address

    def clear_breakpoints(self) -> None:
        self._breakpoints = frozenset()
        self._session.machine.set_stops(self.tile, self._breakpoints)

    def step(self, bundles: int = 1) -> "TileView | None":
        """Execute some bundles of the stopped core. Another's breakpoint cuts this short."""
        stopped = self._debugger.stopped
        if stopped is not self:
            raise UsageError(f"{self} is not stopped")
        self._session.machine.set_stops(self.tile, _EVERYWHERE)
        try:
            while bundles > 0 and stopped is self:
                stopped, bundles = self._debugger.resume(), bundles - 1
        finally:
            self._session.machine.set_stops(self.tile, self._breakpoints)
        return stopped

    # State

    @property
    def pc(self) -> int:
        """The address of the next bundle."""
        return int(self._core.state.pc)

    @property
    def function(self) -> str | None:
        return self._session.machine.symbols[self.tile].function(self.pc)

    @property
    def bundle(self) -> str:
        """The next bundle, as assembly."""
        return bundle_text(self._core.next_bundle())

    @property
    def registers(self) -> Mapping[str, int]:
        """Unsigned, and without the results that are still in the pipeline."""
        return _Registers(self._core)

    def vector(self, register: str, dtype: DTypeLike) -> NDArray[Any]:
        size = -(-load_isa(self._core.isa_name).registers[register].bits // 8)
        return np.frombuffer(self.registers[register].to_bytes(size, "little"), dtype)

    @property
    def locks(self) -> list[int]:
        tile = self._session.machine.tiles[self.tile]
        return [tile.lock(number).value for number in range(len(tile.registers.locks))]

    def read(self, where: int | str, dtype: DTypeLike = np.uint8, count: int = 1) -> NDArray[Any]:
        """A copy of memory, at an offset in the tile or at an address as its core sees it."""
        partition, address = self._session.machine.partition, self.address(where)
        tile, offset, size = self.tile, address, count * np.dtype(dtype).itemsize
        has_core = partition.registers(tile[1]) is regs.COMPUTE
        if has_core and (owner := partition.data_pages(tile).get(address >> PAGE_BITS)):
            tile, offset = owner, address % (1 << PAGE_BITS)
        memory = partition.memory(*tile)
        if not 0 <= offset <= offset + size <= len(memory):
            raise UsageError(f"{size} bytes at {address:#x} are outside the memory of {self}")
        return np.frombuffer(memory[offset : offset + size], dtype).copy()

    def address(self, where: int | str) -> int:
        if not isinstance(where, str):
            return where
        found = self._session.machine.symbols[self.tile].find(where)
        if not found:
            raise UsageError(f"tile {self.tile} has no symbol {where!r}; is its ELF among `elfs`?")
        if len(found) > 1:
            raise UsageError(f"{where!r} may be any of {', '.join(each.name for each in found)}")
        return found[0].address

    @property
    def _core(self) -> Core:
        if core := self._session.machine.tiles.core(self.tile):
            return core
        raise UsageError(f"tile {self.tile} has no core that has been started")
