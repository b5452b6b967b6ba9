"""A design, gathered from its files: all that a backend needs to load and launch it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from aieplug.arch.devices import NPU1, NPU2, Device, Tile
from aieplug.arch.registers import split_address
from aieplug.errors import FormatError, UsageError
from aieplug.formats.code import elf
from aieplug.formats.code.elf import Elf, read_elfs
from aieplug.formats.code.programs import core_programs, device_of_code
from aieplug.formats.containers import control_elf, pdi, xclbin
from aieplug.formats.containers.built import (
    INSTS,
    METADATA_SUFFIX,
    BuiltDesign,
    Metadata,
    read_metadata,
)
from aieplug.formats.containers.control_elf import ControlElf
from aieplug.formats.containers.xclbin import Kernel, Xclbin
from aieplug.formats.files.binary import Source, reading
from aieplug.formats.streams import riallto
from aieplug.formats.streams.buffers import BufferUse, buffer_uses
from aieplug.formats.streams.commands import (
    Access,
    Command,
    LoadPdi,
    PatchAddress,
    WaitTokens,
    with_configurations,
)
from aieplug.formats.streams.instructions import SEQUENCE, Instructions, read_instructions
from aieplug.formats.streams.parameters import Parameter, apply_parameters

# The firmware adds this to the addresses of the first five buffers. For later ones it does not,
# so mlir-aie adds it to their offsets.
HOST_MEMORY_BASE, TRANSLATED_BUFFERS = 0x80000000, 5
_MAIN = "main"  # mlir-aie's name for the kernel that calls a full ELF's others
_PATH = (str, os.PathLike)


@dataclass(frozen=True, eq=False)
class Design:
    device: Device
    columns: int  # the partition's width; commands count columns from its west edge
    start_columns: tuple[int, ...]  # where on the device the partition may begin
    configuration: tuple[Command, ...] = field(repr=False)  # a full ELF's stream loads its own
    instructions: Instructions | None  # with each parameter at its default
    pdi: bytes = field(repr=False)
    xclbin: Xclbin | None = None
    kernel: Kernel | None = None  # None for a bare PDI
    elfs: tuple[Elf, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    files: tuple[Path, ...] = ()  # those that the design and its stream were read from
    metadata: Metadata | None = None  # of a design built here

    def array_uses(self) -> tuple[BufferUse, ...]:
        """Of the arrays that a caller gives. A run supplies a built design's log and trace."""
        uses = buffer_uses(self.instructions.commands if self.instructions else ())
        return uses[: self.metadata.arrays] if self.metadata else uses

    def programs(self) -> dict[Tile, bytes]:
        """The first program that each core is given, other than by control packets."""
        return core_programs(_all_commands(self.configuration, self.instructions), self.device)


def load_design(
    design: Source | BuiltDesign,
    insts: Source | None = None,
    *,
    kernel: str | None = None,
    elfs: Iterable[Source] = (),
) -> Design:
    """Read a full ELF, or an xclbin or a PDI and its stream, telling formats by their content.

    A Riallto application's .seq and .json are found beside its xclbin, as are the other files of a
    design saved here.
    """
    if isinstance(design, BuiltDesign):
        if insts is not None:
            raise UsageError("a built design holds its own instruction stream, so give no other")
        loaded = _load(design.xclbin, design.insts, kernel, dict.fromkeys(design.elfs.values()))
        return replace(loaded, metadata=design.metadata, parameters=design.metadata.parameters)
    if not (saved := _beside(design, METADATA_SUFFIX)):
        return _load(design, insts, kernel, elfs)
    loaded = _load(design, saved.with_name(INSTS) if insts is None else insts, kernel, elfs)
    assert loaded.instructions
    with reading(design) as data:
        container = data
    metadata, own = read_metadata(saved, container, loaded.instructions.data)
    return replace(
        loaded,
        metadata=metadata,
        parameters=metadata.parameters,
        elfs=loaded.elfs or read_elfs(own, loaded.device.isa),
        files=(*loaded.files, saved),
    )


def _load(
    design: Source, insts: Source | None, kernel: str | None, elfs: Iterable[Source]
) -> Design:
    with reading(design) as data:
        contents = _open_container(data, kernel)
    if contents.instructions is None:
        insts = _beside(design, ".seq") if insts is None else insts
    elif insts is not None:
        raise UsageError("a full ELF holds its own instruction streams, so give no other")
    ports = None
    if insts is not None:
        contents.instructions = stream = _read_stream(insts)
        if not contents.xclbin:
            contents.instructions = stream = _loading(stream, contents.configuration)
        if stream.format == SEQUENCE and not stream.elf:
            ports = _beside(design, ".json") or _beside(insts, ".json")
        if ports:
            contents.instructions, contents.parameters = _with_defaults(stream, ports)

    columns = contents.columns
    if columns is None:
        columns = _width(_all_commands(contents.configuration, contents.instructions))
    device = _device(contents, columns)
    _check_width(contents, columns, device)
    return Design(
        device=device,
        columns=columns,
        start_columns=contents.start_columns or start_columns(device, columns),
        configuration=contents.configuration,
        instructions=contents.instructions,
        pdi=contents.pdi,
        xclbin=contents.xclbin,
        kernel=contents.kernel,
        elfs=read_elfs(elfs, device.isa),
        parameters=contents.parameters,
        files=tuple(Path(each) for each in (design, insts, ports) if isinstance(each, _PATH)),
    )


def kernel_names(design: Source) -> list[str | None]:
    """Every value of `kernel` that `load_design` takes for this design."""
    with reading(design) as data:
        if data.startswith(xclbin.MAGIC):
            return [kernel.name for kernel in xclbin.read_xclbin(data).kernels]
        if control_elf.is_control_elf(data) and (kernels := ControlElf(data).kernels()):
            return [kernel.name for kernel in kernels]
    return [None]


def start_columns(device: Device, columns: int) -> tuple[int, ...]:
    """Every place for a partition of that width in which all its columns have DMA, if any."""
    return tuple(range(device.first_dma_column, device.columns - columns + 1)) or (0,)


@dataclass
class _Contents:
    """As much of a design as its files have given so far."""

    pdi: bytes = b""
    configuration: tuple[Command, ...] = ()
    xclbin: Xclbin | None = None
    kernel: Kernel | None = None
    columns: int | None = None
    instructions: Instructions | None = None
    parameters: tuple[Parameter, ...] = ()

    @property
    def start_columns(self) -> tuple[int, ...]:
        return self.xclbin.start_columns if self.xclbin else ()


def _open_container(data: bytes, name: str | None) -> _Contents:
    if data.startswith(xclbin.MAGIC):
        container = xclbin.read_xclbin(data)
        kernel = container.kernel(name)
        return _Contents(kernel.pdi, pdi.read_pdi(kernel.pdi), container, kernel, container.columns)
    if data.startswith(pdi.MAGIC):
        return _Contents(data, pdi.read_pdi(data))
    if control_elf.is_control_elf(data):
        return _open_full_elf(ControlElf(data), name)
    if data.startswith(elf.MAGIC):
        raise FormatError("this ELF file is not a full ELF; give the design's xclbin or PDI")
    raise FormatError(f"not an xclbin, a PDI or a full ELF: it begins with {data[:8]!r}")


def _open_full_elf(file: ControlElf, name: str | None) -> _Contents:
    kernels = file.kernels()
    if not kernels:
        raise FormatError("an instruction ELF is only a stream; give it with the design's xclbin")
    if name is None and any(each.name.startswith(f"{_MAIN}:") for each in kernels):
        name = _MAIN
    kernel = xclbin.choose_kernel(kernels, name, "the ELF file")
    return _Contents(kernel=kernel, columns=file.columns, instructions=file.instructions(kernel))


def _all_commands(
    configuration: Iterable[Command], instructions: Instructions | None
) -> Iterable[Command]:
    return chain(configuration, with_configurations(instructions.commands if instructions else ()))


def _beside(source: Source | None, suffix: str) -> Path | None:
    if not isinstance(source, _PATH) or not Path(source).name:
        return None
    candidates = (Path(source).with_suffix(spelling) for spelling in (suffix, suffix.upper()))
    return next(filter(os.path.isfile, candidates), None)


def _read_stream(source: Source) -> Instructions:
    with reading(source) as data:
        if data.startswith(elf.MAGIC):
            file = ControlElf(data)
            if file.kernels():
                raise FormatError("a full ELF is a whole design, not a stream for another")
            return file.instructions()
        instructions = read_instructions(data)
    if instructions.format == SEQUENCE:
        return instructions
    return replace(instructions, commands=tuple(map(_within_buffer, instructions.commands)))


def _loading(instructions: Instructions, configuration: tuple[Command, ...]) -> Instructions:
    """A stream that loads just one PDI, and comes with just one, means that one."""
    loads = {each for each in instructions.commands if isinstance(each, LoadPdi)}
    if len(loads) != 1:
        return instructions
    commands = (
        replace(each, configuration=configuration) if isinstance(each, LoadPdi) else each
        for each in instructions.commands
    )
    return replace(instructions, commands=tuple(commands))


def _within_buffer(command: Command) -> Command:
    if (
        isinstance(command, PatchAddress)
        and command.buffer >= TRANSLATED_BUFFERS
        and command.offset >= HOST_MEMORY_BASE
    ):
        return replace(command, offset=command.offset - HOST_MEMORY_BASE)
    return command


def _with_defaults(
    instructions: Instructions, metadata: Path
) -> tuple[Instructions, tuple[Parameter, ...]]:
    with reading(metadata) as data:
        parameters = riallto.read_parameters(data, instructions)
    return apply_parameters(instructions, {each: each.default for each in parameters}), parameters


def _width(commands: Iterable[Command]) -> int:
    ends = (
        command.column + command.columns
        if isinstance(command, WaitTokens)
        else split_address(command.address)[0] + 1
        for command in commands
        if isinstance(command, Access | WaitTokens)
    )
    return max(ends, default=1)


def _device(contents: _Contents, columns: int) -> Device:
    """No field of an xclbin names the device, so its width and its code must."""
    instructions = contents.instructions
    too_wide = max(contents.start_columns, default=0) + columns > NPU1.columns
    likely = instructions.device if instructions else NPU1
    commands = _all_commands(contents.configuration, instructions)
    built_for = NPU2 if too_wide else device_of_code(commands, likely)
    if instructions and built_for and built_for != likely:
        raise UsageError(
            f"the instruction stream is for {likely.name}, but the design is for {built_for.name}"
        )
    return built_for or likely


def _check_width(contents: _Contents, columns: int, device: Device) -> None:
    if not 0 < columns <= device.columns:
        raise FormatError(f"the design is {columns} columns wide, which fits no NPU")
    if contents.instructions and (reach := _width(contents.instructions.commands)) > columns:
        raise UsageError(
            f"the instruction stream is for another design: it uses {reach} columns, "
            f"and the {'xclbin' if contents.xclbin else 'ELF'} has {columns}"
        )
