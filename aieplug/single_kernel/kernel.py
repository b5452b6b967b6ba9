"""A function in object code, and its runs."""

import re
from collections.abc import Callable, Collection, Sequence
from types import EllipsisType
from typing import Any

from aieplug.arch.assembler.statement import SYMBOL
from aieplug.arch.devices import DEVICES, Device
from aieplug.backend import Backend, chosen_backend, chosen_device, default_checks
from aieplug.design.linking import ObjectFile, Program
from aieplug.design.linking.sources import Source, object_of, path_of
from aieplug.errors import UsageError
from aieplug.result import Result, announced, drafts
from aieplug.settings import load_settings
from aieplug.single_kernel import loaded
from aieplug.single_kernel.arguments import bind, guess_parameters, kind_of
from aieplug.single_kernel.caller import linked
from aieplug.single_kernel.dataflow import core_count
from aieplug.single_kernel.division import Name, divide, names_in
from aieplug.single_kernel.loaded import Conditions
from aieplug.single_kernel.plan import Plan, Planner
from aieplug.single_kernel.records import Records
from aieplug.single_kernel.signature import Argument, Parameter, whole_number

# A path may also lead to C++, for Peano.
Code = Source | Sequence[Source]
_CPP_SUFFIXES = ".cc", ".cpp", ".cxx"
_SMALLEST_LOG = 64
_LOG_SIZES = 2048, 8192, 16384, 32768, 49152  # each is tried if the one before fills


class Kernel:
    """The function of that name in `code`, which may be a callable that is told the ISA.

    With no `parameters`, every array that can be written is taken to be read and written.
    Pieces start at multiples of `granule` ids.
    """

    def __init__(
        self,
        function: str,
        code: Code | Callable[[str], Code],
        parameters: Sequence[Parameter] | None = None,
        *,
        granule: int = 64,
        stack_size: int | None = None,
    ) -> None:
        listed = () if parameters is None else parameters
        if not isinstance(listed, Sequence) or not all(isinstance(x, Parameter) for x in listed):
            raise UsageError("a kernel's parameters are a list of Array, Scalar and Ids")
        if not isinstance(function, str) or not re.fullmatch(SYMBOL, function):
            raise UsageError(f"{function!r} is not a function's name")
        self._code, self.function, self.parameters = code, function, parameters
        self._stack_size = None if stack_size is None else whole_number("stack_size", stack_size, 0)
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
        settings = load_settings()
        backend = chosen_backend(backend, settings)
        device = chosen_device(device, backend)
        cores = whole_number(f"cores on {device.name}", cores, 1, core_count(device))
        log_sizes = (
            _LOG_SIZES if log_size is None else [whole_number("log_size", log_size, _SMALLEST_LOG)]
        )
        parameters = guess_parameters(arguments) if self.parameters is None else self.parameters
        division = divide(bind(parameters, arguments), size, piece, length, names_in(whole))
        kinds = tuple(map(kind_of, division.bound))
        objects = self._objects_for(device)
        program = linked(objects, self.function, kinds, self._stack_size)

        def plan_for(log_size: int) -> Plan:
            return Planner(division, program, log_size).plan(cores, self._granule)

        checks = default_checks() if checks is None else bool(checks)
        timeout = settings.timeout if timeout is ... else timeout
        conditions = Conditions(device, backend, checks, bool(profile), timeout)
        with drafts():
            result, records = _run_with_room_to_log(plan_for, log_sizes, program, conditions)
        records.unpack()
        return announced(result)

    def _objects_for(self, device: Device) -> tuple[ObjectFile, ...]:
        if device.isa not in self._objects:
            code = self._code(device.isa) if callable(self._code) else self._code
            sources = code if isinstance(code, list | tuple) else [code]
            objects = tuple(_object(source, device.isa, self.function) for source in sources)
            if not objects:
                raise UsageError("a kernel needs some code")
            for each in objects:
                if each.isa != device.isa:
                    (right,) = (name for name, x in DEVICES.items() if x.isa == each.isa)
                    raise UsageError(f"{each.name} is {each.isa} code: give device={right!r}")
            self._objects[device.isa] = objects
        return self._objects[device.isa]


def _object(source: Any, isa: str, name: str) -> ObjectFile:
    if (path := path_of(source)) and path.suffix.lower() in _CPP_SUFFIXES:
        from aieplug.single_kernel.peano import compile_cpp

        return compile_cpp(path, isa)
    return object_of(source, isa, name)


def _run_with_room_to_log(
    plan_for: Callable[[int], Plan], log_sizes: Sequence[int], program: Program, how: Conditions
) -> tuple[Result, Records]:
    result, records = loaded.run(plan := plan_for(log_sizes[0]), program, how)
    for log_size in log_sizes[1:]:
        if not result.log.dropped:
            break
        try:
            plan = plan_for(log_size)
        except UsageError:  # the tile has no room for it
            break
        result, records = loaded.run(plan, program, how)
    if result.log.dropped:
        result.warnings.append(
            f"the log of {plan.log_size:,} bytes a piece was full, and "
            f"{result.log.dropped:,} records were dropped: print less, or give a larger "
            "log_size= or a smaller piece="
        )
    return result, records
