"""A kernel that our compiler builds, anew for each device and set of shapes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from aieplug import single_kernel
from aieplug.compiler import ir
from aieplug.compiler.building import Build, Compilation
from aieplug.compiler.frontends.arguments import checked_size, integers_in, shaped
from aieplug.errors import UsageError
from aieplug.result import Result
from aieplug.single_kernel import Array, Footprint, Ids, Scalar
from aieplug.single_kernel.arguments import bind
from aieplug.single_kernel.kernel import chosen_device

_ONE_PIECE_BYTES = 40_000  # surely fit a tile, beside the stack and the log
_RUN_OPTIONS = ("length", "whole", "profile", "backend", "checks", "timeout", "log_size")


class _Launch(NamedTuple):
    build: Build
    flow: single_kernel.Kernel
    arguments: list[Any]
    options: dict[str, Any]


class CompiledKernel(ABC):
    def __init__(self, name: str, parameters: Sequence[ir.Parameter], fast_math: bool) -> None:
        self.name, self.parameters, self._fast_math = name, tuple(parameters), fast_math
        self._defaults: dict[str, Any] = {}
        self._sources: Mapping[str, Sequence[str]] = {}  # text that is in no file
        self._latest: Build | None = None

    @abstractmethod
    def translate(
        self,
        parameters: Sequence[ir.Parameter],
        size: tuple[int, ...],
        integers: Mapping[int, int] | None,
    ) -> ir.ScalarKernel:
        """The front end's IR for parameters that have shapes. An example has no `integers`."""

    @abstractmethod
    def _example_ranks(self) -> tuple[int, Mapping[str, int]]:
        """The number of ids and each array's dimensions, as far as the source shows them."""

    def _viewed(self, parameter: ir.Parameter, argument: Any) -> Any:
        return argument

    def _check_bounds(self, compilation: Compilation, integers: dict[int, int]) -> None:
        """For a language whose front end does not check indices."""
        return

    def run(self, *arguments: Any, **options: Any) -> Result:
        """Compile if need be, run, and update the output arrays in place.

        `size` counts the work items, if the kernel asks for its id. `vectorise=False` builds scalar
        code. The other options, such as `device`, `cores`, `profile` and `backend`, are those of
        `aieplug.single_kernel.Kernel.run`.
        """
        launch = self._launch(arguments, options)
        return launch.flow.run(*launch.arguments, **launch.options)

    def build(self, *arguments: Any, **options: Any) -> Build:
        """Compile as `run` would. With no arguments: the latest build, or else an example."""
        if self._latest and not arguments and not options:
            return self._latest
        if not arguments and not any(each.name in options for each in self.parameters):
            dimensions, ranks = self._example_ranks()
            options = {"size": ((1024,), (16, 64), (4, 4, 64))[min(dimensions, 3) - 1], **options}
            arguments = tuple(_example(each, ranks.get(each.name, 1)) for each in self.parameters)
            kernel = self._translated(arguments, options["size"] if dimensions else (), None)
            isa = chosen_device(options.get("device"), options.get("backend")).isa
            return kernel.build(isa, options.get("vectorise", True))
        return self._launch(arguments, options).build

    def explain(self, *arguments: Any, **options: Any) -> str:
        """What is uniform or varying, each access's mode, the IR, and the IIs. See `build`."""
        return self.build(*arguments, **options).explanation

    def assembly(self, *arguments: Any, **options: Any) -> str:
        """The machine code as text. See `build`."""
        return self.build(*arguments, **options).assembly

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise UsageError(f"a kernel runs on a tile: write {self.name}.run(...)")

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(each.name for each in self.parameters)})>"

    def _translated(
        self, arguments: Sequence[Any], size: Any, integers: Mapping[int, int] | None
    ) -> Compilation:
        kernel = self.translate(shaped(self.parameters, arguments), checked_size(size), integers)
        return Compilation(kernel, self._sources, self._fast_math)

    def _arguments(self, positional: Sequence[Any], options: dict[str, Any]) -> list[Any]:
        """Takes those that are given by name out of the options."""
        arguments = list(positional)
        for parameter in self.parameters[len(arguments) :]:
            if parameter.name in options or parameter.name in self._defaults:
                arguments.append(options.pop(parameter.name, self._defaults.get(parameter.name)))
        return arguments

    def _check(self, arguments: Sequence[Any]) -> None:
        bind([_whole(each) for each in self.parameters], arguments)

    def _launch(self, positional: Sequence[Any], options: dict[str, Any]) -> _Launch:
        return self._planned(self._arguments(positional, options), **options)

    def _planned(
        self,
        arguments: list[Any],
        *,
        size: Any = None,
        device: Any = None,
        cores: Any = 1,
        piece: Any = None,
        vectorise: bool = True,
        stack_size: int | None = None,
        **options: Any,
    ) -> _Launch:
        if unknown := options.keys() - _RUN_OPTIONS:
            known = ", ".join(
                ["size", "device", "cores", "piece", "vectorise", "stack_size", *_RUN_OPTIONS]
            )
            raise UsageError(f"there is no option {min(unknown)!r}; the options are {known}")
        integers = integers_in(arguments)
        counts = checked_size(() if size is None else size)
        device = chosen_device(device, options.get("backend"))
        parameters: list[Any] = [_whole(each) for each in self.parameters]
        options |= {"device": device, "cores": cores, "piece": piece}
        if 0 in counts:
            return self._idle(arguments, parameters, options)
        compilation = self._translated(arguments, counts, integers)
        arguments = list(map(self._viewed, self.parameters, arguments))
        kernel = compilation.kernel
        if piece is None:
            self._check_bounds(compilation, integers)
        is_declared = piece is not None and not kernel.size
        held = sum(each.nbytes for each in arguments if isinstance(each, np.ndarray))
        split = None
        if is_declared:
            options["size"] = size
        elif cores != 1 or piece is not None or held > _ONE_PIECE_BYTES:
            split = compilation.split(integers)
            if not split and len(kernel.size) == 2:
                other = compilation.transposed()
                if split := other.split(integers):
                    compilation = other
        if split and not split.size:
            return self._idle(arguments, parameters, options)
        if split:
            options["size"] = split.size
            for index, reach in split.arrays.items():
                footprint = reach.footprint and Footprint(*reach.footprint)
                parameters[index] = replace(
                    parameters[index],
                    footprint=footprint,
                    fills=reach.fills,
                    reduction=reach.reduction,
                )
            parameters += [Ids.FIRST, Ids.END]
        elif kernel.size and piece is not None:
            raise UsageError(
                f"piece= could change the answer: {self.name}'s ids share what they write"
            )
        build = self._latest = compilation.build(
            device.isa, vectorise, split.granule if split else None
        )
        granule = split.granule if split else 1
        flow = single_kernel.Kernel(
            build.object, kernel.name, parameters, granule=granule, stack_size=stack_size
        )
        return _Launch(build, flow, arguments, options)

    def _idle(
        self, arguments: list[Any], parameters: list[Any], options: dict[str, Any]
    ) -> _Launch:
        """With no work items, the arguments are checked and an empty function is run."""
        shaped(self.parameters, arguments)
        bind(parameters, list(map(self._viewed, self.parameters, arguments)))
        function = ir.Function("idle")
        ir.Builder(function.add_block("entry")).ret()
        nothing = ir.ScalarKernel(ir.Module({function.name: function}), function.name, (), ())
        build = Compilation(nothing, {}).build(options["device"].isa, vectorise=False)
        flow = single_kernel.Kernel(build.object, function.name, [])
        return _Launch(build, flow, [], options | {"cores": 1, "piece": None})


def _whole(parameter: ir.Parameter) -> Array | Scalar:
    if parameter.role == "scalar":
        return Scalar(parameter.dtype, parameter.name)
    dtype = parameter.dtype if parameter.dtype.itemsize else None
    return Array(writes=parameter.role != "in", dtype=dtype, name=parameter.name)


def _example(parameter: ir.Parameter, rank: int) -> Any:
    if parameter.role == "scalar":
        return 1
    return np.empty((8192,) if rank == 1 else (64,) * (rank - 1) + (256,), np.uint8)
