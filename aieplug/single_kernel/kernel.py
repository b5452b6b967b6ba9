"""A function in object code, and its runs."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import EllipsisType

import numpy as np

from aieplug.arch.devices import DEVICES, Device
from aieplug.arch.isa import load_isa
from aieplug.arch.statement import SYMBOL
from aieplug.backend import (
    SIMULATOR,
    Backend,
    Options,
    chosen_backend,
)
from aieplug.compiler.building import runtime_object
from aieplug.design.linking import Library, ObjectFile, Program, assemble_object, read_object
from aieplug.errors import UsageError
from aieplug.formats.binary import reading
from aieplug.formats.elf import MAGIC
from aieplug.log import LogDecoder
from aieplug.result import Result
from aieplug.runner import Runner
from aieplug.settings import load_settings
from aieplug.single_kernel.arguments import bind, guess_parameters, kind_of
from aieplug.single_kernel.caller import linked
from aieplug.single_kernel.division import Name, divide, whole_number
from aieplug.single_kernel.fabric import Outline, build, core_count
from aieplug.single_kernel.plan import Planner
from aieplug.single_kernel.records import Records
from aieplug.single_kernel.signature import Argument, Parameter
from aieplug.single_kernel.tracing import SPILL_BYTES

# Several lines of text are assembly. A path leads to an object, to assembly, or to C++ for Peano.
Source = ObjectFile | bytes | str | Path
Code = Source | Sequence[Source]
_CPP_SUFFIXES = ".cc", ".cpp", ".cxx"
_SMALLEST_LOG = 64
_LOG_SIZES = 2048, 8192, 16384, 32768, 49152  # each is tried if the one before fills


def chosen_device(device: str | Device | None, backend: str | Backend | None) -> Device:
    """The one named, or else the backend's own: a board runs code for its device alone."""
    if device is not None:
        return find_device(device)
    settings = load_settings()
    devices = chosen_backend(backend, settings).devices(Options(settings.device_index))
    return find_device(devices[0])


class Kernel:
    """The function of that name in `code`, which may be a callable that is told the ISA.

    With no `parameters`, every array that can be written is taken to be read and written.
    `library` supplies what the code leaves undefined. Pieces start at multiples of `granule` ids.
    """

    def __init__(
        self,
        code: Code | Callable[[str], Code],
        function: str,
        parameters: Sequence[Parameter] | None = None,
        *,
        library: Library | None = runtime_object,
        granule: int = 64,
        stack_size: int | None = None,
    ) -> None:
        if not all(isinstance(each, Parameter) for each in parameters or ()):
            raise UsageError("each of a kernel's parameters is an Array, a Scalar or one of Ids")
        if not isinstance(function, str) or not re.fullmatch(SYMBOL, function):
            raise UsageError(f"{function!r} is not a function's name")
        self._code, self.function, self.parameters = code, function, parameters
        self._library, self._stack_size = library, stack_size
        self._granule = whole_number("granule", granule, 1)
        self._objects: dict[str, tuple[ObjectFile, ...]] = {}

    def run(
        self,
        *arguments: Argument,
        size: int | None = None,
        device: str | Device | None = None,
        cores: int = 1,
        piece: int | None = None,
        length: Name | None = None,
        whole: Name | Collection[Name] = (),
        profile: bool = False,
        backend: str | Backend | None = None,
        checks: bool | None = None,
        timeout: float | EllipsisType | None = ...,
        log_size: int | None = None,
    ) -> Result:
        """Call the kernel on these arrays and numbers, and update the arrays in place.

        `size` counts the ids of a kernel that takes them. For any other, `piece` declares that
        calls of that length are independent; `length` is the argument that is told a call's
        length, and `whole` are the arrays that are not cut. `log_size` is bytes for each piece;
        without it, a run that fills its log is repeated with a larger one, while that fits.
        """
        device = chosen_device(device, backend)
        cores = whole_number(f"cores on {device.name}", cores, 1, core_count(device))
        first, *larger = (
            _LOG_SIZES if log_size is None else [whole_number("log_size", log_size, _SMALLEST_LOG)]
        )
        parameters = guess_parameters(arguments) if self.parameters is None else self.parameters
        whole = [whole] if isinstance(whole, Name) else whole
        division = divide(bind(parameters, arguments), size, piece, length, whole)
        kinds = tuple(map(kind_of, division.bound))
        objects = self._objects_for(device)
        program = linked(objects, self.function, kinds, self._library, self._stack_size)
        backend = chosen_backend(backend)

        def records_for(log_size: int) -> Records:
            return Records(Planner(division, program, log_size).plan(cores, self._granule), device)

        launch = partial(_launch, program, device, backend, profile, checks, timeout)
        result = launch(records := records_for(first))
        for log_size in larger:
            if not result.log.dropped:
                break
            try:
                records = records_for(log_size)
            except UsageError:  # the tile has no room for it
                break
            result = launch(records)
        if result.log.dropped:
            result.warnings.append(
                f"the log of {records.plan.log_size:,} bytes a piece was full, and "
                f"{result.log.dropped:,} records were dropped: print less, or give a larger "
                "log_size= or a smaller piece="
            )
        records.unpack()
        return result

    def _objects_for(self, device: Device) -> tuple[ObjectFile, ...]:
        if device.isa not in self._objects:
            code = self._code(device.isa) if callable(self._code) else self._code
            sources = code if isinstance(code, list | tuple) else [code]
            objects = tuple(_object(source, device.isa) for source in sources)
            if not objects:
                raise UsageError("a kernel needs some code")
            for each in objects:
                if each.isa != device.isa:
                    (right,) = (name for name, x in DEVICES.items() if x.isa == each.isa)
                    raise UsageError(f"{each.name} is {each.isa} code: give device={right!r}")
            self._objects[device.isa] = objects
        return self._objects[device.isa]


def _launch(
    program: Program,
    device: Device,
    backend: Backend,
    profile: bool,
    checks: bool | None,
    timeout: float | EllipsisType | None,
    records: Records,
) -> Result:
    """This changes only the records, so it can be repeated."""
    plan = records.plan
    arrays, trace = [records.arriving, records.leaving, records.resident], None
    traced = profile and backend.name != SIMULATOR  # which counts by itself
    outline = Outline(device, plan.memory.buffers, plan.cores, plan.rounds, traced)
    if traced:
        arrays.append(np.zeros(outline.trace_size + SPILL_BYTES, np.uint8))
        trace = arrays[-1][: outline.trace_size]
    built = build(outline, program)
    # Loading anew means that no run sees what another left in its variables.
    with Runner(
        built.xclbin, built.instructions, elfs=[program.elf], backend=backend, checks=checks
    ) as runner:
        result = runner.run(*arrays, log=records.log, trace=trace, profile=profile, timeout=timeout)
    if records.log is not None and plan.cores > 1:  # whose records lie by column, and not by id
        return replace(result, log=LogDecoder(runner.design).decode(records.log[records.rows]))
    return result


def find_device(device: str | Device) -> Device:
    found = device if isinstance(device, Device) else DEVICES.get(str(device).lower())
    if found is None:
        raise UsageError(f"the device is {' or '.join(map(repr, DEVICES))}, not {device!r}")
    return found


def _object(source: object, isa: str) -> ObjectFile:
    match source:
        case ObjectFile():
            return source
        case bytes():
            return read_object(source)
        case str() if "\n" in source:
            return assemble_object(source, load_isa(isa))
        case str() | Path():
            return _file_object(Path(source), isa)
    raise UsageError(f"code is assembly text, a path or an object, not {type(source).__name__}")


def _file_object(path: Path, isa: str) -> ObjectFile:
    if path.suffix.lower() in _CPP_SUFFIXES:
        from aieplug.single_kernel.peano import compile_cpp

        return compile_cpp(path, isa)
    with reading(path) as data:
        content = data
    if content.startswith(MAGIC):
        return read_object(content, path.name)
    text = content.decode("utf-8-sig", "replace")
    return assemble_object(text, load_isa(isa), path.name, str(path.absolute()))
