"""Makes of a command's arguments what an NPU's firmware does: a stream, and the memory it names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from aieplug.errors import DesignError
from aieplug.formats.containers.launch import DPU_HEADER, Layout, Opcode, layout_of
from aieplug.formats.containers.xclbin import Convention, Kernel
from aieplug.formats.design import HOST_MEMORY_BASE, TRANSLATED_BUFFERS, Design, load_design
from aieplug.formats.files.binary import to_words
from aieplug.formats.streams.commands import Command, PatchAddress
from aieplug.formats.streams.instructions import SEQUENCE, Instructions, read_instructions
from aieplug.formats.streams.sequence import is_sequence
from aieplug.formats.streams.transaction import transaction_format

from .memory import Bytes, Memory, Region

Arguments = Mapping[int, Region | int]  # one that was never set is 0

_TRANSACTION_HEADER_BYTES = 16


@dataclass(frozen=True, slots=True)
class Target:
    """A kernel, and the files that it comes from."""

    file: bytes  # an xclbin or a full ELF
    kernel: Kernel
    instruction_elf: bytes | None = None


@dataclass(frozen=True, slots=True)
class Work:
    design: Design
    instructions: Instructions
    buffers: list[Bytes]


def interpret(target: Target, arguments: Arguments) -> Work:
    """Raises an `aieplug.Error` for a command that would fail."""
    kernel = target.kernel
    if kernel.convention is Convention.BUFFERS:
        design, instructions = _load(target.file, kernel.name, None)
        return Work(design, instructions, _buffers(arguments, range(kernel.buffer_count)))

    layout = layout_of(kernel)
    number = Opcode.SEQUENCE if layout.opcode is None else _value(arguments, layout.opcode)
    if number not in list(Opcode):
        raise DesignError(f"the opcode is {number}; mlir-aie's kernels take 3")
    opcode = Opcode(number)
    stream = target.instruction_elf or _fetch(
        arguments.get(layout.stream), _value(arguments, layout.count), opcode
    )
    design, instructions = _load(target.file, kernel.name, stream)
    if (instructions.format == SEQUENCE) != (opcode is Opcode.SEQUENCE):
        raise DesignError(f"opcode {number} does not run a stream in format {instructions.format}")
    if target.instruction_elf or opcode is Opcode.SEQUENCE:
        return Work(design, instructions, _buffers(arguments, layout.buffers))
    return Work(design, *_locate(instructions, arguments, layout, opcode))


def _locate(
    instructions: Instructions, arguments: Arguments, layout: Layout, opcode: Opcode
) -> tuple[Instructions, list[Bytes]]:
    """A transaction's first buffers are arguments, and the rest are found by their addresses."""
    translated = TRANSLATED_BUFFERS if opcode is Opcode.TRANSACTION else 0
    found: dict[Memory, int] = {}  # with the number that each is given

    def located(command: Command) -> Command:
        if not isinstance(command, PatchAddress) or command.buffer < translated:
            return command
        slots = layout.buffers[command.buffer : command.buffer + 1]
        address = sum(_value(arguments, index) for index in slots) + command.offset
        memory = Memory.at(address - HOST_MEMORY_BASE)
        if memory is None:
            raise DesignError(
                f"buffer {command.buffer} is at {address:#x} for the device, where there is no "
                f"memory; with opcode {opcode:d} it needs its address plus {HOST_MEMORY_BASE:#x}"
                + ("" if translated else ", and pyxrt drops integers of over 32 bits")
            )
        if memory not in found:
            found[memory] = translated + len(found)
            Region(memory, slice(None)).lend(f"the stream's buffer {command.buffer}")
        offset = address - HOST_MEMORY_BASE - memory.address
        return PatchAddress(command.address, found[memory], offset)

    instructions = replace(instructions, commands=tuple(map(located, instructions.commands)))
    by_argument = _buffers(arguments, range(layout.count + 1, layout.count + 1 + translated))
    return instructions, by_argument + [each.copies.device for each in found]


def _value(arguments: Arguments, index: int) -> int:
    value = arguments.get(index, 0)
    return value.address if isinstance(value, Region) else value & 0xFFFFFFFF


def _buffers(arguments: Arguments, indices: range | tuple[int, ...]) -> list[Bytes]:
    values = (arguments.get(index) for index in indices)
    return [
        each.on_device if isinstance(each, Region) else np.zeros(0, np.uint8) for each in values
    ]


def _fetch(region: Region | int | None, count: int, opcode: Opcode) -> bytes:
    if not isinstance(region, Region):
        raise DesignError("no instruction buffer was given")
    if not region.memory.cacheable:
        raise DesignError("the instruction buffer must be made with the flag bo.cacheable")
    data = region.on_device.tobytes()
    if opcode is Opcode.DPU_TRANSACTION:
        kind, size = DPU_HEADER.unpack_from(data.ljust(DPU_HEADER.size, b"\xff"))
        if kind:
            raise DesignError("with opcode 2 the stream must follow two words: 0, and its size + 8")
        data = data[DPU_HEADER.size : size]
    header = to_words(data[:_TRANSACTION_HEADER_BYTES].ljust(_TRANSACTION_HEADER_BYTES, b"\0"))
    if not count:
        raise DesignError("the count of instructions is 0")
    if transaction_format(header):
        return data[: header[-1]]  # it has its own size: programs count bytes or words, and work
    if is_sequence(header):
        return data[: 4 * count]
    raise DesignError(f"the instruction buffer holds no stream: it begins with {header[0]:#010x}")


@lru_cache(maxsize=32)
def _load(file: bytes, kernel: str, stream: bytes | None) -> tuple[Design, Instructions]:
    design = load_design(file, stream, kernel=kernel)
    assert design.instructions
    if stream is None or design.instructions.elf:
        return design, design.instructions
    return design, read_instructions(stream)  # with offsets as they are in its bytes
