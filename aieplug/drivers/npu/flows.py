"""The ways in which XRT takes a design and launches it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aieplug.errors import DeviceError, UsageError
from aieplug.formats.containers.launch import DPU_HEADER, Layout, Opcode, layout_of
from aieplug.formats.containers.xclbin import Convention, Kernel, read_xclbin, write_xclbin
from aieplug.formats.design import HOST_MEMORY_BASE, TRANSLATED_BUFFERS, Design
from aieplug.formats.files.binary import to_bytes, to_words
from aieplug.formats.streams.commands import LoadPdi, PatchAddress, PatchEmbedded
from aieplug.formats.streams.instructions import SEQUENCE, Instructions, write_instructions
from aieplug.formats.streams.transaction import move_patches


class Flow(ABC):
    """Its methods raise what pyxrt does."""

    slots: int  # the most buffers that a run can take

    def __init__(self, xrt: Any) -> None:
        self._xrt = xrt
        self._kernel: Any = None  # which keeps its context alive

    @abstractmethod
    def load(self, device: Any) -> None:
        """Make a context, which hands the design to the firmware."""

    @abstractmethod
    def prepare(self, instructions: Instructions, buffers: Sequence[Any]) -> Any:
        """A run that is ready to start, any number of times."""

    def resources(self) -> object:
        """What a run needs to stay alive, but does not keep alive."""
        return self._kernel

    def unload(self) -> None:
        self._kernel = None

    def _run_with(self, arguments: dict[int, Any]) -> Any:
        # Calling the kernel would drop a bad argument in silence.
        run = self._xrt.run(self._kernel)
        for index, value in arguments.items():
            run.set_arg(index, value)
        return run


class FullElf(Flow):
    def __init__(self, xrt: Any, elf: bytes, kernel: Kernel) -> None:
        super().__init__(xrt)
        if not hasattr(xrt, "ext"):
            raise _too_old("a full ELF", "2.21.75")
        self._elf = _through_file(xrt.elf, elf)
        self._name, self.slots = kernel.name, kernel.buffer_count

    def load(self, device: Any) -> None:
        try:
            context = self._xrt.hw_context(device, self._elf)
        except TypeError:  # pyxrt has no version number to ask
            raise _too_old("a full ELF", "2.21.75") from None
        self._kernel = self._xrt.ext.kernel(context, self._name)

    def prepare(self, instructions: Instructions, buffers: Sequence[Any]) -> Any:
        return self._run_with(dict(enumerate(buffers)))


@dataclass(frozen=True, slots=True)
class _Container:
    xclbin: bytes
    kernel: Kernel
    opcode: Opcode


class _XclbinFlow(Flow):
    def __init__(self, xrt: Any, container: _Container) -> None:
        super().__init__(xrt)
        self._xclbin = _through_file(xrt.xclbin, container.xclbin)
        self._name, self._opcode = container.kernel.name, container.opcode
        self._layout: Layout = layout_of(container.kernel)
        self.slots = len(self._layout.buffers)

    def _context(self, device: Any) -> Any:
        device.register_xclbin(self._xclbin)
        return self._xrt.hw_context(device, self._xclbin.get_uuid())

    def _run_of(self, stream: Any, words: int, buffers: Sequence[Any]) -> Any:
        layout = self._layout
        arguments = {} if layout.opcode is None else {layout.opcode: int(self._opcode)}
        arguments |= {layout.stream: stream, layout.count: words}
        return self._run_with(arguments | dict(zip(layout.buffers, buffers, strict=False)))


class InstructionElf(_XclbinFlow):
    def __init__(self, xrt: Any, container: _Container, elf: bytes) -> None:
        super().__init__(xrt, container)
        self._module = xrt.module(_through_file(xrt.elf, elf))

    def load(self, device: Any) -> None:
        self._kernel = self._xrt.ext.kernel(self._context(device), self._module, self._name)

    def prepare(self, instructions: Instructions, buffers: Sequence[Any]) -> Any:
        return self._run_of(0, 0, buffers)


class InstructionBuffer(_XclbinFlow):
    def __init__(self, xrt: Any, container: _Container, design: Design) -> None:
        super().__init__(xrt, container)
        self._design = design
        self._device: Any = None
        self._stream: Any = None
        self._uploaded: tuple[Instructions, list[int]] | None = None

    def load(self, device: Any) -> None:
        self._kernel, self._device = self._xrt.kernel(self._context(device), self._name), device

    def prepare(self, instructions: Instructions, buffers: Sequence[Any]) -> Any:
        by_address = self._opcode is Opcode.DPU_TRANSACTION
        wanted = instructions, [each.address() for each in buffers] if by_address else []
        if wanted != self._uploaded:
            self._upload(self._encode(*wanted))
            self._uploaded = wanted
        return self._run_of(self._stream, self._stream.size() // 4, () if by_address else buffers)

    def resources(self) -> object:
        return self._stream, self._kernel

    def unload(self) -> None:
        self._uploaded = self._stream = self._kernel = self._device = None

    def _encode(self, instructions: Instructions, addresses: list[int]) -> bytes:
        if self._opcode is Opcode.SEQUENCE:
            return instructions.data
        words = to_words(self._transaction(instructions))
        if self._opcode is Opcode.TRANSACTION:
            return to_bytes(move_patches(words, _translated))
        # AMD's kernels take addresses as 64-bit scalars, which pyxrt cannot pass. The firmware
        # adds each to its patches' offsets, so we leave the scalars at 0 and do the adding.
        data = to_bytes(
            move_patches(words, lambda each: addresses[each.buffer] + _on_device(each.offset))
        )
        return DPU_HEADER.pack(0, DPU_HEADER.size + len(data)) + data

    def _transaction(self, instructions: Instructions) -> bytes:
        # A context has loaded a bare PDI already, and only an ELF can give the firmware another.
        commands = [
            each
            for each in instructions.commands
            if not (isinstance(each, LoadPdi) and each.configuration is self._design.configuration)
        ]
        usable = instructions.format != SEQUENCE and not instructions.elf
        if usable and len(commands) == len(instructions.commands):
            return instructions.data
        design = self._design
        return write_instructions(commands, device=design.device, columns=design.columns)

    def _upload(self, data: bytes) -> None:
        xrt, self._uploaded = self._xrt, None
        if self._stream is None or self._stream.size() != len(data):
            group = self._kernel.group_id(self._layout.stream)
            self._stream = xrt.bo(self._device, len(data), xrt.bo.cacheable, group)
        self._stream.write(data, 0)
        self._stream.sync(xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)


def choose_flow(xrt: Any, design: Design, instructions: Instructions, buffers: int) -> Flow:
    """For a stream that names so many buffers."""
    flow = _choose(xrt, design, instructions, buffers)
    if buffers > flow.slots:
        raise UsageError(
            f"the instruction stream uses {buffers} buffers, but the kernel declares "
            f"{flow.slots}, and XRT may crash on more; build the design with a newer compiler"
        )
    return flow


def _choose(xrt: Any, design: Design, instructions: Instructions, buffers: int) -> Flow:
    elf, is_sequence = instructions.elf, instructions.format == SEQUENCE
    if elf and design.kernel and not design.xclbin:
        return FullElf(xrt, elf, design.kernel)
    if not elf:
        suitable = _FOR_SEQUENCES if is_sequence else _FOR_TRANSACTIONS
        return InstructionBuffer(xrt, _container(design, suitable, buffers), design)
    if hasattr(xrt, "ext"):
        container = _container(design, _FOR_SEQUENCE_ELFS if is_sequence else _MLIR_AIE, buffers)
        if is_sequence == (container.opcode is Opcode.SEQUENCE):
            return InstructionElf(xrt, container, elf)
    elif any(isinstance(each, PatchEmbedded) for each in instructions.commands):
        raise _too_old("an instruction ELF with control packets", "2.20")
    return InstructionBuffer(xrt, _container(design, _MLIR_AIE, buffers), design)


# The pairs of kernel and stream that are known from host code which has run on boards.
_MLIR_AIE = {Convention.OPCODE: Opcode.TRANSACTION}
_FOR_TRANSACTIONS = _MLIR_AIE | {Convention.ADDRESSES: Opcode.DPU_TRANSACTION}
_FOR_SEQUENCE_ELFS = {Convention.BUFFERS_FIRST: Opcode.SEQUENCE}
_FOR_SEQUENCES = _MLIR_AIE | _FOR_SEQUENCE_ELFS | {Convention.PLAIN: Opcode.SEQUENCE}


def _container(design: Design, suitable: dict[Convention, Opcode], buffers: int) -> _Container:
    """The design's own xclbin if its kernel suits the stream, or else its PDI in a new one."""
    if design.xclbin and design.kernel and design.kernel.convention in suitable:
        return _Container(design.xclbin.data, design.kernel, suitable[design.kernel.convention])
    data = write_xclbin(
        design.pdi,
        columns=design.columns,
        start_columns=design.start_columns,
        buffers=max(buffers, TRANSLATED_BUFFERS),
    )
    return _Container(data, read_xclbin(data).kernel(), Opcode.TRANSACTION)


def _translated(patch: PatchAddress) -> int:
    """Older compilers leave out what the firmware adds only for the first five buffers."""
    return patch.offset if patch.buffer < TRANSLATED_BUFFERS else _on_device(patch.offset)


def _on_device(offset: int) -> int:
    return offset if offset >= HOST_MEMORY_BASE else offset + HOST_MEMORY_BASE


def _through_file(read: Callable[[str], Any], data: bytes) -> Any:
    """pyxrt reads only files, and the design's own may have changed since it was checked."""
    with TemporaryDirectory(prefix="aieplug-") as folder:
        path = Path(folder, "design")
        path.write_bytes(data)
        return read(str(path))


def _too_old(what: str, version: str) -> DeviceError:
    return DeviceError(f"{what} needs the pyxrt of XRT {version} or later, and this one is older")
