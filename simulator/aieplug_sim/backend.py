"""The simulator, behind aieplug's backend interface."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import NoReturn

from aieplug.arch.devices import Tile
from aieplug.backend import RELOADED, Backend, Launch, Options, Outcome, Session
from aieplug.errors import DesignError, NotModelled
from aieplug.formats.design import Design

from .fabric.array.partition import Partition
from .fabric.controller import Controller
from .fabric.diagnosis.symbols import Symbols
from .fabric.machine import Breaks, Machine
from .fabric.metering.profiler import Profiler
from .fabric.metering.tracer import turns_tracing_on
from .fabric.script import Script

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
        self._symbols_of = functools.cache(functools.partial(Symbols, design.elfs))
        stream = design.instructions.commands if design.instructions else ()
        self._traced = turns_tracing_on([*design.configuration, *stream])
        self._configuration = Script(design.configuration, timed=False)
        self._stream = Script((), timed=True)  # the last one to run
        self._profiling = False  # as the last run was
        self.reset()

    def reset(self) -> None:
        design, self._intact = self._design, False
        partition = Partition(design.device, design.columns)
        self.machine = Machine(partition, self._symbols_of, self._options.checks, self.breaks)
        if self.machine.checker and design.instructions:
            self.machine.checker.expect_writes(design.instructions.commands)
        self._controller = Controller(self.machine)
        if self._traced:
            partition.meters.require()
        # What cores do before the first run counts towards it.
        partition.meters.begin_run(self._profiling)
        self.machine.fabric.logging = self._profiling or self._traced
        with self._with_findings(), self.machine.running(buffers=(), timeout=_LOAD_TIMEOUT):
            self._controller.run(self._configuration)
        self._intact, self._has_run = True, False

    def run(self, launch: Launch) -> Outcome:
        self._profiling = launch.profile
        if not self._intact:  # as a driver does after a time-out
            self.reset()
            self.machine.partition.warn(RELOADED)
        is_first = not self._has_run
        if is_first and launch.profile and not self.machine.fabric.logging:
            self.reset()  # to watch the cores from their first bundle
        machine, self._intact = self.machine, False
        if launch.instructions.commands is not self._stream.commands:
            self._stream = Script(launch.instructions.commands, timed=True)
        machine.fabric.logging = launch.profile
        profiler = Profiler(machine, is_first) if launch.profile else None
        if not profiler:
            machine.partition.meters.begin_run(profile=False)
        with (
            self._with_findings(),
            machine.running(launch.buffers, launch.timeout, launch.progress),
        ):
            cycles = self._controller.run(self._stream)

        profile = replace(profiler.finish(cycles), design=self._design) if profiler else None
        self._intact = self._has_run = True
        return Outcome(profile, machine.take_warnings())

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
