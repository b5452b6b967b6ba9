"""Starts, stops and resets a tile's core, and gives it its program."""

from aieplug.arch import registers as regs
from aieplug_sim.core.core import Core
from aieplug_sim.core.state import Request
from aieplug_sim.fabric.engine.records import Processor, Role, TileState, Wait

from .fields import fields_of
from .partition import FIRST_PAGE, MODULES, Partition


def pending_request(processor: Processor) -> Request:
    """What a stalled core is asking for."""
    request: Request = processor.state.requests[processor.served]
    return request


class CoreUnit:
    def __init__(self, partition: Partition, tile: TileState) -> None:
        self._partition, self._chip_column = partition, tile.chip_column
        self.processor = tile.core = partition.new_actor(Processor, Role.CORE, tile)
        self.core: Core | None = None  # made when first enabled
        partition.fabric.switches_changed = True  # its cascade may complete a neighbour's

    @property
    def is_done(self) -> bool:
        return self.processor.wait == Wait.DONE

    def control(self, value: int) -> None:
        """After a write to its control register."""
        fields, processor = fields_of(regs.CORE_CONTROL, value), self.processor
        if fields["reset"] and self.core:
            self._reset(self.core)
        if fields["enable"] and not fields["reset"]:
            self.core = self.core or self._new_core()
            self.load_program()
            self._partition.wake(processor)
        elif fields["reset"] or not self.is_done:
            self._partition.stop(processor)

    def load_program(self) -> None:
        """Once it is about to run, so that a program written in many pieces is loaded once."""
        processor = self.processor
        if self.core and processor.program_changed:
            processor.program_changed = False
            self._partition.meters.gather(self.core)
            self.core.load_program(bytes(processor.program))

    def _new_core(self) -> Core:
        partition, processor = self._partition, self.processor
        core = Core(partition.device.isa, processor.column, processor.row)
        processor.state = core.state
        processor.started = processor.program_changed = True
        pages = partition.data_pages(core.place)
        for side in range(len(MODULES)):
            processor.lock_bases[side] = -1
            if place := pages.get(FIRST_PAGE + side):
                core.map_page(side, partition.memory_address(*place))
                processor.lock_bases[side] = partition.lock_base(*place)
        self._name(core)
        return core

    def _reset(self, core: Core) -> None:
        core.reset()
        self._name(core)
        self.processor.served = self.processor.requested = 0

    def _name(self, core: Core) -> None:
        core.write_register("CORE_ID", self._chip_column << 16 | core.row)
