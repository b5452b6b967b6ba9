"""Turns the timing model on and off, and gives cores and channels what it needs."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE
from aieplug_sim.core.core import Core
from aieplug_sim.core.state import MAC_TYPES, PAGES, MeterState
from aieplug_sim.fabric.engine import load_engine, load_timed_engine
from aieplug_sim.fabric.engine.records import Actor, Channel, Processor
from aieplug_sim.fabric.engine.timed.records import Activity, Banks, Meter, State
from aieplug_sim.native.records import lazily_zeroed

from .counts import ProgramCounts, Work, as_numbers, by_program

if TYPE_CHECKING:
    from aieplug_sim.fabric.array.partition import Partition


class Meters:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.on = False
        self.required = False  # by the design, whether or not a run is profiled
        self.activities: dict[Actor, Activity] = {}
        self.banks: defaultdict[Tile, Banks] = defaultdict(functools.partial(lazily_zeroed, Banks))
        self._meters: dict[Actor, Meter] = {}
        self._programs: defaultdict[Actor, list[ProgramCounts]] = defaultdict(list)
        self._gathered: dict[Actor, int] = {}  # bundles
        self._start = 0

    def require(self) -> None:
        self.required = True
        self._switch(True)

    def begin_run(self, profile: bool) -> None:
        was_on, fabric = self.on, self._partition.fabric
        self._start = fabric.now
        self._switch(profile or self.required)
        if was_on and profile:
            for actor in self.activities:
                load_timed_engine().open_period(fabric, actor, self._start, True)

    def _switch(self, on: bool) -> None:
        if on == self.on:
            return
        self.on, self._partition.fabric.unequipped = on, True
        self._partition.engine = load_timed_engine() if on else load_engine()
        for actor in self._partition.actors:
            self.attach(actor)

    def attach(self, actor: Actor) -> None:
        if not self.on or not isinstance(actor, Processor | Channel):
            return
        partition, place = self._partition, (actor.column, actor.row)
        if actor not in self.activities:
            actor.activity = self.activities[actor] = lazily_zeroed(Activity)
            if isinstance(actor, Processor):
                actor.meter = meter = self._meters[actor] = lazily_zeroed(Meter)
                meter.next, partition.fabric.meters = partition.fabric.meters, meter
                for page, owner in partition.data_pages(place).items():
                    meter.pages[page % PAGES].banks = self.banks[owner]
            elif partition.registers(actor.row) is COMPUTE:
                actor.activity.transfers = self.banks[place].channels[actor.number]
        if isinstance(actor, Processor):
            actor.meter.unsettled = False
        load_timed_engine().open_period(partition.fabric, actor, self._start, False)

    def gather(self, processor: Processor, core: Core) -> None:
        """Before the core is given another program: credit its counts to the one that it holds."""
        if self.on and self._gathered.get(processor, 0) != core.state.bundles:
            self._gather(processor, core)

    def take_work(self, processor: Processor, core: Core, bundles: int) -> Work:
        """The counts since they were last taken, in which time it executed `bundles`."""
        if core.state.bundles:
            self._gather(processor, core)
        counted = core.state.meter
        work = Work(
            bundles,
            self.activities[processor].totals[State.MEMORY],
            self._programs.pop(processor, []),
            counted.loaded,
            counted.stored,
            Counter({name: n for name, n in zip(MAC_TYPES, counted.macs[:], strict=True) if n}),
        )
        core.state.meter = MeterState(counted.cursor)
        return work

    def _gather(self, processor: Processor, core: Core) -> None:
        meter = self._meters[processor]
        self._gathered[processor] = core.state.bundles
        steps = as_numbers(meter.steps, core.reach // 2 + 1)
        counts = ProgramCounts(core.isa_name, core.code, steps.copy(), _take_stalls(meter))
        steps[:] = 0
        self._programs[processor] = by_program([*self._programs[processor], counts])


def _take_stalls(meter: Meter) -> Counter[int]:
    stalls, taken = meter.stalls, Counter[int]()
    for index in as_numbers(meter.stalled, meter.stalled_count).tolist():
        taken[index], stalls[index] = stalls[index], 0
    meter.stalled_count = 0
    return taken
