"""Turns commands into the steps that the engine's firmware follows, one for each."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from aieplug.arch import registers as regs
from aieplug.errors import DesignError, NotModelled
from aieplug.formats.files.binary import padded
from aieplug.formats.streams.commands import (
    BlockWrite,
    Command,
    Embedded,
    LoadPdi,
    MaskPoll,
    MaskWrite,
    PatchAddress,
    PatchEmbedded,
    WaitAnyTokens,
    WaitTokens,
    Write,
)

from . import timing
from .array.names import tile_name
from .engine.dma.records import BUFFER_SHIFT, BUFFER_WINDOWS
from .engine.steps import Action, Steps

_ADDRESS = regs.SHIM.descriptor.fields["address"]
_ADDRESS_HIGH = regs.SHIM.descriptor.fields["address_high"]
_POINTER_MASK = _ADDRESS_HIGH.mask << 32 | _ADDRESS.mask
_WAITS = WaitTokens, WaitAnyTokens, MaskPoll

_Sections = dict[Embedded, tuple[int, NDArray[np.uint32]]]  # its buffer, and a patched copy
_Row = tuple[int, ...]  # the fields of a `Step`


class Script:
    """Good for any machine and any number of runs. Unless `timed`, only its waits take time."""

    def __init__(
        self, commands: Sequence[Command], timed: bool, parent: "Script | None" = None
    ) -> None:
        self.commands, self._delay = commands, timing.COMMAND if timed else 0
        self.waits = any(isinstance(command, _WAITS) for command in commands)
        # Data that comes with the stream has buffers of its own, counting from the last.
        self.sections: _Sections = parent.sections if parent else {}
        self.configurations: dict[int, Script] = {}  # of the PDIs that it loads, by number
        blocks = (command.data for command in commands if isinstance(command, BlockWrite))
        self._blocks = np.frombuffer(b"".join(blocks), np.uint8)
        self._next_block = self._blocks.ctypes.data
        self._rows = np.fromiter(chain.from_iterable(map(self._step, commands)), np.int64)
        self.steps = Steps.from_address(self._rows.ctypes.data)

    def _step(self, command: Command) -> _Row:
        match command:
            case Write():
                return self._access(Action.WRITE, command.address, 0, command.value)
            case BlockWrite():
                return self._block(command.address, len(command.data))
            case MaskWrite() | MaskPoll():
                action = Action.POLL if isinstance(command, MaskPoll) else Action.WRITE_MASKED
                return self._access(action, command.address, command.mask, command.value)
            case PatchAddress():
                return self._patch(command.address, command.buffer, command.offset)
            case PatchEmbedded():
                return self._patch(command.address, self._lend(command.embedded), command.offset)
            case WaitTokens(column, row, to_stream, channel, columns, rows):
                return Action.WAIT, self._delay, column, row, to_stream, channel, columns, rows
            case WaitAnyTokens(count, columns):
                return Action.WAIT_ANY, self._delay, columns, 0, 0, 0, 0, count
            case LoadPdi(number, tuple(configuration)) if number not in self.configurations:
                self.configurations[number] = Script(configuration, timed=False, parent=self)
        return self._access(Action.REFER, 0, 0, 0)

    def _access(self, action: Action, address: int, mask: int, value: int) -> _Row:
        return action, self._delay, *regs.split_address(address), mask, value, 0

    def _block(self, address: int, size: int) -> _Row:
        column, row, offset = regs.split_address(address)
        if size % 4:
            name = tile_name(column, row)
            raise DesignError(f"{name}: {size} bytes at {offset:#x} are not whole words")
        data, self._next_block = self._next_block, self._next_block + size
        delay = self._delay and self._delay + timing.BLOCK_WORD * (size // 4)
        return Action.WRITE_BLOCK, delay, column, row, offset, 0, data, size

    def _patch(self, address: int, buffer: int, byte: int) -> _Row:
        return self._access(Action.PATCH, address, _POINTER_MASK, _pointer(buffer, byte))

    def _lend(self, embedded: Embedded) -> int:
        if embedded not in self.sections:
            buffer = BUFFER_WINDOWS - 2 - len(self.sections)
            if buffer < 0:
                raise too_many_sections()
            words = np.frombuffer(padded(embedded.data, 4), "<u4").astype(np.uint32)
            for patch in embedded.patches:
                pointer = words[patch.address // 4 :][:2].view(np.int64)
                pointer[0] = pointer[0] & ~_POINTER_MASK | _pointer(patch.buffer, patch.offset)
            self.sections[embedded] = buffer, words
        return self.sections[embedded][0]


def too_many_sections() -> NotModelled:
    return NotModelled(f"a run has more than {BUFFER_WINDOWS - 1} buffers and sections")


def _pointer(buffer: int, byte: int) -> int:
    """The two address words of a shim descriptor that points into a buffer."""
    if not (0 <= buffer < BUFFER_WINDOWS - 1 and 0 <= byte // 4 < 1 << BUFFER_SHIFT):
        raise DesignError(f"no descriptor reaches byte {byte} of buffer {buffer}")
    address = buffer + 1 << BUFFER_SHIFT | byte // 4
    return _ADDRESS_HIGH.replace(0, address >> _ADDRESS.width) << 32 | _ADDRESS.replace(0, address)
