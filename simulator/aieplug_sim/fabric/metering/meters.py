"""Turns the timing model on and off, and gives cores and channels what it needs."""

from __future__ import annotations

import functools
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from aieplug.arch.devices import Tile
from aieplug.arch.registers import COMPUTE
from aieplug_sim.core.core import Core
from aieplug_sim.core.state import PAGES, MeterState
from aieplug_sim.fabric.engine import load_engine, load_timed_engine
from aieplug_sim.fabric.engine.records import Actor, Channel, Processor
from aieplug_sim.fabric.engine.timed.records import Activity, Banks, Digest, Meter
from aieplug_sim.native.records import lazily_zeroed

from .counts import ActivityCounts, ChannelCounts, CoreCounts, ProgramCounts, Sparse

if TYPE_CHECKING:
    from aieplug_sim.fabric.array.partition import Partition


class _CoreMeter:
    """A core's counters, and what has been gathered from them since they were last taken."""

    def __init__(self) -> None:
        self.activity, self.meter = lazily_zeroed(Activity), lazily_zeroed(Meter)
        self._steps, self._stalls, self._stalled = (
            np.frombuffer(array, np.int64)  # type: ignore[call-overload]
            for array in (self.meter.steps, self.meter.stalls, self.meter.stalled)
        )
        self.programs: list[ProgramCounts] = []
        self.gathered = 0  # the core's bundles at the last gathering

    def gather(self, core: Core) -> None:
        self.gathered = core.state.bundles
        stepped = (self._steps[: core.reach // 2 + 1] != 0).nonzero()[0]
        stalled = self._stalled[: self.meter.stalled_count].copy()
        self.meter.stalled_count = 0
        steps, stalls = Sparse.take(self._steps, stepped), Sparse.take(self._stalls, stalled)
        self.programs.append(ProgramCounts(core.isa_name, core.code, steps, stalls))

    def take(self, core: Core, bundles: int) -> CoreCounts:
        if core.state.bundles:
            self.gather(core)
        programs, self.programs, counted = self.programs, [], core.state.meter
        counts = CoreCounts(bundles, ActivityCounts.of(self.activity), programs, bytes(counted))
        core.state.meter = MeterState(counted.cursor)
        return counts


class Meters:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self.on = False
        self.required = False  # by the design, whether or not a run is profiled
        self.banks: defaultdict[Tile, Banks] = defaultdict(functools.partial(lazily_zeroed, Banks))
        self.is_stale = False  # whether a run since the last profile may have left counts
        self._cores: dict[Tile, _CoreMeter] = {}
        self._channels: dict[tuple[Tile, str], Activity] = {}
        self._start = 0

    @functools.cached_property
    def _digest(self) -> Digest:
        return lazily_zeroed(Digest)

    def require(self) -> None:
        self.required = True
        self._switch(True)

    def begin_run(self, profile: bool) -> None:
        self._start, self.is_stale = self._partition.fabric.now, not profile
        self._switch(profile or self.required)
        if self.on and not profile:  # or they would pile up
            for each in self._cores.values():
                each.programs.clear()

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
        if isinstance(actor, Processor):
            if (actor.column, actor.row) not in self._cores:
                self._fit_core(actor)
            actor.meter.unsettled = False
        elif actor.activity is None:
            self._fit_channel(actor)
        load_timed_engine().begin_watching(self._partition.fabric, actor, self._start)

    def _fit_core(self, processor: Processor) -> None:
        fabric, place = self._partition.fabric, (processor.column, processor.row)
        own = self._cores[place] = _CoreMeter()
        processor.activity, processor.meter = own.activity, own.meter
        own.meter.digest = self._digest
        own.meter.next, fabric.meters = fabric.meters, own.meter
        for page, owner in self._partition.data_pages(place).items():
            own.meter.pages[page % PAGES].banks = self.banks[owner]

    def _fit_channel(self, channel: Channel) -> None:
        place, registers = (channel.column, channel.row), self._partition.registers(channel.row)
        direction, number = divmod(channel.number, registers.channels)
        name = f"{('s2mm', 'mm2s')[direction]}{number}"
        channel.activity = activity = self._channels[place, name] = lazily_zeroed(Activity)
        if registers is COMPUTE:
            activity.transfers = self.banks[place].channels[channel.number]

    def gather(self, core: Core) -> None:
        """Before the core is given another program: credit its counts to the one that it holds."""
        if self.on and self._cores[core.place].gathered != core.state.bundles:
            self._cores[core.place].gather(core)

    def take_counts(self, core: Core, bundles: int) -> CoreCounts:
        """Those since they were last taken, in which time it executed `bundles`."""
        return self._cores[core.place].take(core, bundles)

    def channel_counts(self) -> ChannelCounts:
        return {key: ActivityCounts.of(activity) for key, activity in self._channels.items()}
