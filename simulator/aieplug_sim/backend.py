"""The simulator, behind aieplug's backend interface."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import NoReturn

from aieplug.arch.devices import Tile
from aieplug.backend import Backend, Launch, Options, Outcome, Session
from aieplug.errors import DesignError, NotModelled
from aieplug.formats.design import Design
from aieplug.profile import Profile, TileProfile

from .fabric.controller import Controller
from .fabric.machine import Breaks, Event, Machine
from .fabric.partition import Partition

_MOST_FINDINGS = 5
_LOAD_TIMEOUT = 60.0  # seconds; a configuration that polls could otherwise spin for ever


class Simulator(Backend):
    name = "sim"

    def open(self, design: Design, options: Options) -> Session:
        return SimulatedSession(design, options)

    def open_versal(self, design: object, options: Options) -> NoReturn:
        raise NotModelled(
            "the simulator cannot run a Versal design: it models Ryzen AI NPUs, and has neither "
            "Versal's array nor the programmable logic that feeds it; use backend 'xrt' on a board"
        )


class SimulatedSession(Session):
    def __init__(self, design: Design, options: Options) -> None:
        self._design, self._options = design, options
        self.breaks = Breaks()
        self.reset()

    def reset(self) -> None:
        design, self._intact = self._design, False
        partition = Partition(design.device, design.columns)
        self.machine = Machine(partition, design.elfs, self._options.checks, self.breaks)
        if self.machine.checker and design.instructions:
            self.machine.checker.expect_writes(design.instructions.commands)
        self._controller = Controller(self.machine)
        self.machine.fabric.logging = True  # what cores do before the first run counts towards it
        with self._with_findings(), self.machine.running(buffers=(), timeout=_LOAD_TIMEOUT):
            self._controller.configure(design.configuration)
        self._bundles: dict[Tile, int] = {}  # by the end of the last run
        self._intact = True

    def run(self, launch: Launch) -> Outcome:
        if not self._intact:  # as a driver does after a time-out
            self.reset()
            self.machine.partition.warn("the last run did not end, so the design was loaded again")
        machine, self._intact = self.machine, False
        machine.fabric.logging = launch.profile
        with (
            self._with_findings(),
            machine.running(launch.buffers, launch.timeout, launch.progress),
        ):
            cycles = self._controller.run(launch.instructions.commands)

        before, self._bundles = self._bundles, machine.bundles()
        intervals = _intervals(machine.take_events())
        tiles = {
            tile: TileProfile(bundles - before.get(tile, 0), intervals[tile])
            for tile, bundles in self._bundles.items()
        }
        self._intact = True
        return Outcome(Profile(cycles, tiles) if launch.profile else None, machine.take_warnings())

    @contextmanager
    def _with_findings(self) -> Iterator[None]:
        """What the checks found may be why a core has run wild."""
        try:
            yield
        except (DesignError, NotModelled) as error:
            error.args = (
                "\n  ".join([str(error), *self.machine.take_findings()[:_MOST_FINDINGS]]),
            )
            raise

    def memories(self) -> dict[Tile, bytes]:
        partition = self.machine.partition
        tiles = product(range(partition.columns), range(1, partition.rows))
        return {tile: bytes(partition.memory(*tile)) for tile in tiles}

    def close(self) -> None:
        del self.machine, self._controller


def _intervals(events: list[Event]) -> defaultdict[Tile, list[int]]:
    starts: dict[Tile, int] = {}
    intervals = defaultdict(list)
    for tile, number, cycle in events:
        if number == 0:
            starts[tile] = cycle
        elif number == 1 and tile in starts:
            intervals[tile].append(cycle - starts.pop(tile))
    return intervals
