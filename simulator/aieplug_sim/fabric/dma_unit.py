"""A tile's DMA, as its registers show it."""

from collections.abc import Sequence

from aieplug.arch import registers as regs
from aieplug.errors import DesignError

from . import timing
from .descriptors import decode
from .engine.records import (
    Channel,
    DescriptorTable,
    Halt,
    Phase,
    Role,
    Task,
    Wait,
    Window,
)
from .fields import fields_of, word_of
from .names import actor_name
from .partition import Partition

_COUNTS_IN_REGISTER = 3  # a finish-on-TLAST mode
_STARTING, _RUNNING = 1, 2


class DmaUnit:
    def __init__(self, partition: Partition, column: int, row: int) -> None:
        self._partition, self._column, self._row = partition, column, row
        self._registers = registers = partition.registers(row)
        self.table = DescriptorTable()
        self._entries = self.table.entries
        self._words = [[0] * registers.descriptor.words for _ in registers.descriptors]
        self._channels: dict[int, Channel] = {}
        self._windows: list[Window] = []

    def reset(self) -> None:
        for number, words in enumerate(self._words):
            if any(words):
                self.write_descriptor(number, 0, [0] * len(words))
        for index, channel in self._channels.items():
            self.write_control(index, 0)
            self._reset_channel(channel)
            channel.tokens = channel.pad_value = 0

    # Descriptors

    def descriptor_words(self, number: int) -> list[int]:
        words, counter = self._words[number], self._registers.descriptor.fields["iteration"]
        iteration = self._entries[number].iteration  # the run loop counts there
        if iteration or words[counter.word]:
            words[counter.word] = counter.replace(words[counter.word], iteration)
        return words

    def write_descriptor(self, number: int, first_word: int, values: Sequence[int]) -> None:
        words = self.descriptor_words(number)
        words[first_word : first_word + len(values)] = values
        column = self._partition.first_column + self._column
        self._entries[number] = decode(self._registers, tuple(words), column, self._row)

    # Channels

    def channel(self, index: int) -> Channel:
        if index not in self._channels:
            self._channels[index] = self._new_channel(index)
        return self._channels[index]

    def _new_channel(self, index: int) -> Channel:
        partition, registers, column = self._partition, self._registers, self._column
        channel = partition.new_actor(Channel, Role.CHANNEL, column, self._row, index)
        number = index % registers.channels
        channel.to_stream = index >= registers.channels
        channel.reaches_host = registers is regs.SHIM
        channel.table = self.table

        descriptors, west, east = range(len(registers.descriptors)), False, False
        if registers is regs.MEMORY:
            half = len(descriptors) // 2
            descriptors = descriptors[half:] if number % 2 else descriptors[:half]
            if number < regs.NEIGHBOUR_CHANNELS:
                west, east = column > 0, column + 1 < partition.columns
        channel.first_descriptor, channel.end_descriptor = descriptors.start, descriptors.stop

        locks = len(registers.locks)
        channel.lock_base = partition.lock_base(column, self._row) - registers.own_lock
        channel.first_lock = registers.own_lock - west * locks
        channel.end_lock = registers.own_lock + (1 + east) * locks

        words, own = registers.memory_bytes // 4, registers.own_address
        end = own + (1 + east) * words
        base = partition.memory_address(column, self._row) - 4 * own
        channel.memory = window = Window(base, own - west * words, end, end)
        self._windows.append(window)
        return channel

    def write_control(self, index: int, value: int) -> None:
        channel, fields = self.channel(index), fields_of(self._registers.channel_control, value)
        # A pause is of memory or stream: the FIFO between is not emptied.
        held = Wait.PAUSED if fields.get("pause") else Wait.IDLE
        held = Wait.RESET if fields.get("reset") else held
        if held != channel.held:
            channel.held = held
            self._partition.wake(channel)
        if not channel.to_stream:
            channel.out_of_order = bool(fields["out_of_order"])
            channel.finish_on_tlast = bool(fields["finish_on_tlast"])
            channel.keeps_counts = fields["finish_on_tlast"] == _COUNTS_IN_REGISTER
        channel.compress = bool(fields.get("compress"))
        if fields.get("reset"):
            self._reset_channel(channel)

    def _reset_channel(self, channel: Channel) -> None:
        self._partition.stop(channel)
        channel.phase, channel.halt, channel.overflowed = Phase.IDLE, Halt.NONE, False
        channel.queued = channel.remaining = channel.packed_words = channel.counted = 0

    def push_task(self, index: int, value: int) -> None:
        channel, fields = self.channel(index), fields_of(regs.TASK, value)
        partition = self._partition
        physical_column = partition.first_column + self._column
        if channel.reaches_host and physical_column < partition.device.first_dma_column:
            raise DesignError(f"{actor_name(channel)} was given a task, but that tile has no DMA")
        if channel.queued == regs.TASK_QUEUE_DEPTH:
            channel.overflowed = True
            partition.warn(f"{actor_name(channel)} lost a task, because its queue was full")
            return
        bits = (len(self._registers.descriptors) - 1).bit_length()
        first = fields["descriptor"] % (1 << bits)
        channel.tasks[channel.queued] = Task(first, fields["repeats"], fields["token"])
        channel.queued += 1
        if channel.wait == Wait.IDLE:
            if channel.reaches_host:
                reads = channel.to_stream
                channel.delay = timing.SHIM_READ_START if reads else timing.SHIM_WRITE_START
            partition.wake(channel)

    def take_count(self, index: int) -> int:
        """The oldest entry in the FIFO of finish-on-TLAST counts."""
        channel = self.channel(index)
        if not (channel.keeps_counts and channel.counted):
            return 0
        counts = channel.counts
        fields = {
            name: getattr(counts[0], name) for name in ("words", "descriptor", "last_in_task")
        }
        fields["words"] %= 1 << regs.FINISHED_COUNT.fields["words"].width
        channel.counted -= 1
        for place in range(channel.counted):
            counts[place] = counts[place + 1]
        if channel.wait == Wait.COUNTS:
            self._partition.wake(channel)
        return regs.FINISHED_COUNT.word(valid=1, **fields)

    def read_status(self, index: int) -> int:
        channel = self.channel(index)
        busy = channel.phase != Phase.IDLE
        status = word_of(
            regs.CHANNEL_STATUS,
            state=_RUNNING if channel.phase >= Phase.HEADER else _STARTING * busy,
            stalled_acquire=channel.wait == Wait.LOCK,
            stalled_stream=channel.wait in (Wait.DATA, Wait.ROOM, Wait.ROUTE),
            stalled_counts=channel.wait == Wait.COUNTS,
            overflowed=channel.overflowed,
            running=busy or channel.queued > 0,
            queued=channel.queued,
            descriptor=channel.current,
        )
        return status | bool(channel.halt) << channel.halt

    def write_status(self, index: int, value: int) -> None:
        if fields_of(regs.CHANNEL_STATUS, value)["overflowed"]:
            self.channel(index).overflowed = False
