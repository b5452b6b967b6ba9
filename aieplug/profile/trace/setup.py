"""What a design's files say about the trace that it makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from aieplug.arch.devices import Device
from aieplug.formats.containers.control_elf import ControlElf, is_control_elf
from aieplug.formats.design import Design, load_design
from aieplug.formats.files.binary import Source, reading
from aieplug.formats.streams.buffers import BufferUse, buffer_uses
from aieplug.formats.streams.commands import Command, with_configurations
from aieplug.formats.streams.instructions import read_instructions
from aieplug.formats.trace.setup import UnitSetup, is_mlir, mlir_writes, trace_units

UNUSED = "NONE"  # the event in a slot that watches nothing


@dataclass(frozen=True)
class Setup:
    units: tuple[UnitSetup, ...] | None = None  # None if no design or stream was given
    device: Device | None = None
    start_columns: tuple[int, ...] = ()
    has_routes: bool = False  # the design was given, and not only its stream
    buffers: tuple[BufferUse, ...] = ()
    design: Design | None = None

    @classmethod
    def of_design(cls, design: Design) -> "Setup":
        stream = design.instructions.commands if design.instructions else ()
        units = trace_units(chain(design.configuration, with_configurations(stream)), design.device)
        return cls(units, design.device, design.start_columns, True, buffer_uses(stream), design)

    @classmethod
    def read(
        cls, design: Source | None = None, insts: Source | None = None, kernel: str | None = None
    ) -> "Setup":
        """Either file may be missing, or be the design's lowered MLIR."""
        commands: Sequence[Command]
        for source in filter(None, (insts, design)):
            with reading(source) as data:
                if is_mlir(data):
                    commands, device = mlir_writes(data)
                    return cls(trace_units(commands, device), device)
        if design:
            return cls.of_design(load_design(design, insts, kernel=kernel))
        if insts:
            with reading(insts) as data:
                in_elf = is_control_elf(data)
                stream = ControlElf(data).instructions() if in_elf else read_instructions(data)
            commands, device = stream.commands, stream.device
            return cls(trace_units(commands, device), device, buffers=buffer_uses(commands))
        return cls()
