"""A tile's core, as its registers show it."""

from aieplug.arch import registers as regs

from ..core.core import Core
from ..core.state import Request, Service
from .engine.cores import LOCKS_PER_SIDE
from .engine.records import Processor, Role, Wait
from .fields import fields_of, word_of
from .partition import FIRST_PAGE, MODULES, Partition

_STALLS = {
    Service.STREAM_GET: "stream_in_stall",
    Service.STREAM_PUT: "stream_out_stall",
    Service.CASCADE_GET: "cascade_in_stall",
    Service.CASCADE_PUT: "cascade_out_stall",
}


def pending_request(processor: Processor) -> Request:
    """What a stalled core is asking for."""
    request: Request = processor.state.requests[processor.served]
    return request


class CoreUnit:
    def __init__(self, partition: Partition, column: int, row: int) -> None:
        self._partition = partition
        self.processor = partition.new_actor(Processor, Role.CORE, column, row)
        self.program = bytearray(len(regs.PROGRAM_MEMORY))
        self.core: Core | None = None  # made when first enabled
        self._enabled, self._in_reset = False, True

    def write_program(self, offset: int, data: bytes) -> None:
        self.program[offset : offset + len(data)] = data
        if self.core:
            self._partition.meters.gather(self.processor, self.core)
            self.core.load_program(bytes(self.program))

    def read_control(self) -> int:
        enabled = self._enabled and self.processor.wait != Wait.DONE
        return word_of(regs.CORE_CONTROL, enable=enabled, reset=self._in_reset)

    def write_control(self, value: int) -> None:
        fields, processor = fields_of(regs.CORE_CONTROL, value), self.processor
        self._enabled, self._in_reset = bool(fields["enable"]), bool(fields["reset"])
        if self._in_reset and self.core:
            self._reset(self.core)
        if self._enabled and not self._in_reset:
            self.core = self.core or self._new_core()
            self._partition.wake(processor)
        elif self._in_reset or processor.wait != Wait.DONE:
            self._partition.stop(processor)

    def read_status(self) -> int:
        processor = self.processor
        fields = dict(fields_of(regs.CORE_CONTROL, self.read_control()))
        fields["done"] = processor.wait == Wait.DONE
        if processor.wait == Wait.LOCK:
            fields["lock_stall"] = 1 << pending_request(processor).first // LOCKS_PER_SIDE
        elif processor.wait in (Wait.DATA, Wait.ROOM, Wait.ROUTE):
            fields[_STALLS[pending_request(processor).service]] = 1
        return word_of(regs.CORE_STATUS, **fields)

    def _new_core(self) -> Core:
        partition, processor = self._partition, self.processor
        core = Core(partition.device.isa, processor.column, processor.row)
        processor.state = core.state
        pages = partition.data_pages(core.place)
        for side in range(len(MODULES)):
            processor.lock_bases[side] = -1
            if place := pages.get(FIRST_PAGE + side):
                core.map_page(side, partition.memory_address(*place))
                processor.lock_bases[side] = partition.lock_base(*place)
        core.load_program(bytes(self.program))
        self._reset(core)
        return core

    def _reset(self, core: Core) -> None:
        core.reset()
        physical_column = self._partition.first_column + core.column
        core.write_register("CORE_ID", physical_column << 16 | core.row)
        self.processor.served = self.processor.requested = 0
