"""What an instruction stream shows about the host buffers that it needs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from aieplug.arch.registers import CHANNEL_STATUS, SHIM, TASK, split_address
from aieplug.formats.files.binary import to_words
from aieplug.formats.streams.commands import (
    Access,
    BlockWrite,
    Command,
    MaskPoll,
    MaskWrite,
    PatchAddress,
    PatchEmbedded,
    WaitAnyTokens,
    WaitTokens,
    Write,
)

_QUEUES = {
    SHIM.task_queue(to_stream, channel): (to_stream, channel)
    for to_stream in (False, True)
    for channel in range(SHIM.channels)
}
_STATUSES = SHIM.channel_statuses[: SHIM.channels]  # of the S2MM channels
_LOCK = -1  # in place of a channel, where the stream polls for a descriptor's release
_ADDRESS_WORD = 4 * SHIM.descriptor.fields["address"].word


@dataclass(frozen=True, slots=True)
class BufferUse:
    size: int = 0  # the fewest bytes that will do
    read: bool = False
    written: bool = False
    capacity: int = 0  # the bytes that its descriptors cover, awaited or not


@dataclass(frozen=True, slots=True)
class _Transfer:
    buffer: int
    end: int


def buffer_uses(commands: Sequence[Command]) -> tuple[BufferUse, ...]:
    """Follow the shim's descriptors, up to the last buffer that the stream names.

    A write that nothing waits for, such as a trace's, may stop anywhere, so it demands no size.
    """
    uses: list[BufferUse] = []
    shims: defaultdict[int, _Shim] = defaultdict(lambda: _Shim(uses))
    for command in commands:
        if isinstance(command, WaitTokens):
            if command.row == 0 and not command.to_stream:
                for column in range(command.column, command.column + command.columns):
                    shims[column].finish(command.channel)
        elif isinstance(command, WaitAnyTokens):
            for shim, channel in product(shims.values(), range(SHIM.channels)):
                shim.finish(channel)
        elif isinstance(command, Access):
            column, row, offset = split_address(command.address)
            if row == 0:
                shims[column].execute(command, offset)
    # Descriptors inside control packets are not followed, so they may go either way.
    embedded = {id(x.embedded): x.embedded for x in commands if isinstance(x, PatchEmbedded)}
    for patch in (patch for each in embedded.values() for patch in each.patches):
        _include(uses, patch.buffer)
        uses[patch.buffer] = replace(uses[patch.buffer], read=True, written=True)
    return tuple(uses)


def _include(uses: list[BufferUse], buffer: int) -> None:
    uses.extend([BufferUse()] * (buffer + 1 - len(uses)))


class _Shim:
    def __init__(self, uses: list[BufferUse]) -> None:
        self._uses = uses
        self._words: dict[int, int] = {}
        self._patches: dict[int, PatchAddress] = {}
        self._unfinished: defaultdict[int, list[_Transfer]] = defaultdict(list)

    def execute(self, command: Command, offset: int) -> None:
        match command:
            case Write(_, value):
                self._write(offset, value)
            case MaskWrite(_, mask, value):
                self._write(offset, self._words.get(offset, 0) & ~mask | value & mask)
            case BlockWrite(_, data):
                for index, value in enumerate(to_words(data)):
                    self._write(offset + 4 * index, value)
            case PatchAddress(_, buffer, _):
                _include(self._uses, buffer)
                self._patches[offset] = command
            case MaskPoll(_, mask, value) if offset in _STATUSES:
                if mask & ~value & CHANNEL_STATUS.fields["running"].mask:
                    self.finish(_STATUSES.index(offset))
            case MaskPoll():
                self.finish(_LOCK)

    def finish(self, channel: int) -> None:
        for transfer in self._unfinished.pop(channel, ()):
            use = self._uses[transfer.buffer]
            self._uses[transfer.buffer] = replace(use, size=max(use.size, transfer.end))

    def _write(self, offset: int, value: int) -> None:
        self._words[offset] = value
        self._patches.pop(offset, None)
        if offset not in _QUEUES:
            return
        to_stream, channel = _QUEUES[offset]
        task = TASK.unpack(value)
        for patch, fields in self._chain(task["descriptor"] % len(SHIM.descriptors)):
            end = patch.offset + 4 * _reach(fields, task["repeats"])
            use = self._uses[patch.buffer]
            use = replace(use, capacity=max(use.capacity, end))
            if to_stream:
                use = replace(use, size=max(use.size, end), read=True)
            else:
                use = replace(use, written=True)
                self._unfinished[channel].append(_Transfer(patch.buffer, end))
                if fields["release_value"]:
                    self._unfinished[_LOCK].append(_Transfer(patch.buffer, end))
            self._uses[patch.buffer] = use

    def _chain(self, number: int) -> Iterator[tuple[PatchAddress, dict[str, int]]]:
        seen = set()
        while number not in seen:
            seen.add(number)
            first = SHIM.descriptors[number]
            words = (self._words.get(first + 4 * i, 0) for i in range(SHIM.descriptor.words))
            fields = SHIM.descriptor.unpack(*words)
            if (patch := self._patches.get(first + _ADDRESS_WORD)) and fields["length"]:
                yield patch, fields
            if fields["chain"]:
                number = fields["next"]


def _reach(fields: dict[str, int], repeats: int) -> int:
    """The number of words from a descriptor's address to the end of all that it touches."""
    inner, middle = fields["wrap0"], fields["wrap1"]
    dimensions = [(inner, fields["step0"]), (middle, fields["step1"]), (0, fields["step2"])]
    iterations = min(fields["iteration"] + repeats, fields["iteration_wrap"])
    return _farthest(fields["length"], dimensions) + (iterations - 1) * fields["iteration_step"] + 1


def _farthest(count: int, dimensions: list[tuple[int, int]]) -> int:
    """The greatest offset among the first `count`; a dimension that never wraps is the last."""
    (wrap, step), *outer = dimensions
    if not wrap or count <= wrap:
        return (count - 1) * step
    rows, rest = divmod(count, wrap)
    farthest = (wrap - 1) * step + _farthest(rows, outer)
    return max(farthest, (rest - 1) * step + _offset(rows, outer)) if rest else farthest


def _offset(index: int, dimensions: list[tuple[int, int]]) -> int:
    (wrap, step), *outer = dimensions
    return index % wrap * step + _offset(index // wrap, outer) if wrap else index * step
