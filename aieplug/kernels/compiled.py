"""A kernel that our compiler builds, anew for each device and set of shapes."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from aieplug import single_kernel
from aieplug.backend import chosen_device
from aieplug.compiler import ir
from aieplug.compiler.building import Build, Compilation
from aieplug.compiler.frontends.arguments import checked_size, integers_in, shaped
from aieplug.errors import UsageError
from aieplug.result import Result
from aieplug.single_kernel import Array, Footprint, Ids, Scalar
from aieplug.single_kernel.arguments import Bound, bind
from aieplug.single_kernel.division import names_in
from aieplug.single_kernel.signature import Parameter

if TYPE_CHECKING:
    from aieplug.compiler.packetizer import Split

_ONE_PIECE_BYTES = 40_000  # surely fit a tile, beside the stack and the log
_OPTIONS = (*(single_kernel.Kernel.run.__kwdefaults__ or ()), "vectorise", "stack_size")
_EXAMPLE_SIZES = (), (1024,), (16, 64), (4, 4, 64)  # by the number of ids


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
        """An argument as the language sees it."""
        return argument

    def _check_bounds(self, compilation: Compilation, integers: dict[int, int]) -> None:
        """For a language whose front end does not check indices."""
        return

    def _has_lengths_built_in(self, kernel: ir.ScalarKernel, cut: Collection[str]) -> bool:
        """Whether the code depends on how long these arrays are."""
        return False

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
            return self._example_build(options)
        return self._launch(arguments, options).build

    def explain(self, *arguments: Any, **options: Any) -> str:
        """What is uniform or varying, each access's mode, the IR, and the IIs. See `build`."""
        return self.build(*arguments, **options).explanation

    def assembly(self, *arguments: Any, **options: Any) -> str:
        """The machine code as text. See `build`."""
        return self.build(*arguments, **options).assembly

    def __call__(self, *arguments: Any, **options: Any) -> None:
        """In a worker's body: compile for the shapes of these items and buffers, and call it.

        The options are `size` and `vectorise`.
        """
        from aieplug.design import body
        from aieplug.kernels import in_graph

        if not (notes := body.RECORDER.get(None)):
            raise UsageError(
                f"a kernel runs on a tile: write {self.name}.run(...), or call it in the body of "
                "a graph's worker"
            )
        given = self._arguments(arguments, options)
        size, vectorise = options.pop("size", ()), options.pop("vectorise", True)
        if options:
            raise UsageError(f"a worker's call takes size and vectorise, not {min(options)!r}")
        stand_ins = in_graph.stand_ins(notes, self.parameters, given)
        if 0 in checked_size(size):
            return
        compilation = self._translated(stand_ins, size, constants := integers_in(given))
        bound = self._check(list(map(self._viewed, self.parameters, stand_ins)))
        self._check_bounds(compilation, constants)
        build = self._latest = compilation.build(notes.isa, vectorise)
        in_graph.note_call(notes, compilation.kernel.name, build.object, given, bound)

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(each.name for each in self.parameters)})>"

    def _example_build(self, options: Mapping[str, Any]) -> Build:
        dimensions, ranks = self._example_ranks()
        size = options.get("size", _EXAMPLE_SIZES[min(dimensions, 3)]) if dimensions else ()
        arguments = [_example(each, ranks.get(each.name, 1)) for each in self.parameters]
        isa = chosen_device(options.get("device"), options.get("backend")).isa
        return self._translated(arguments, size, None).build(isa, options.get("vectorise", True))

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

    def _check(self, arguments: Sequence[Any]) -> list[Bound]:
        return bind(self._signature(None), arguments)

    def _launch(self, positional: Sequence[Any], options: dict[str, Any]) -> _Launch:
        arguments = self._arguments(positional, options)
        if unknown := options.keys() - _OPTIONS:
            known = ", ".join(_OPTIONS)
            raise UsageError(f"there is no option {min(unknown)!r}; the options are {known}")
        size, piece = options.pop("size", None), options.get("piece")
        vectorise, stack_size = options.pop("vectorise", True), options.pop("stack_size", None)
        counts, integers = checked_size(() if size is None else size), integers_in(arguments)
        device = options["device"] = chosen_device(options.get("device"), options.get("backend"))
        if 0 in counts:
            return self._idle(arguments, options)

        compilation = self._translated(arguments, counts, integers)
        arguments = list(map(self._viewed, self.parameters, arguments))
        is_declared = piece is not None and self._can_be_declared(compilation.kernel, options)
        if not is_declared:
            self._check_bounds(compilation, integers)
        split = None
        held = sum(each.nbytes for each in arguments if isinstance(each, np.ndarray))
        if is_declared:
            options["size"] = size
        elif piece is not None or options.get("cores", 1) != 1 or held > _ONE_PIECE_BYTES:
            compilation, split = _proven_split(compilation, integers)
        if split and not split.size:
            return self._idle(arguments, options)
        if split:
            options["size"] = split.size
        elif piece is not None and not is_declared:
            raise UsageError(
                f"piece= could change the answer: {self.name}'s ids or turns share what they write"
            )

        granule = split.granule if split else None
        build = self._latest = compilation.build(device.isa, vectorise, granule)
        flow = single_kernel.Kernel(
            compilation.kernel.name,
            build.object,
            self._signature(split),
            granule=granule or 1,
            stack_size=stack_size,
        )
        return _Launch(build, flow, arguments, options)

    def _can_be_declared(self, kernel: ir.ScalarKernel, options: Mapping[str, Any]) -> bool:
        """Whether the code can be handed shorter arrays. If not, its pieces must be proven."""
        if kernel.size:
            return False
        whole = names_in(options.get("whole", ()))
        cut = {
            each.name
            for position, each in enumerate(self.parameters)
            if each.role != "scalar" and position not in whole and each.name not in whole
        }
        return not self._has_lengths_built_in(kernel, cut)

    def _signature(self, split: "Split | None") -> list[Parameter]:
        parameters: list[Any] = [_whole(each) for each in self.parameters]
        if split is None:
            return parameters
        for position, reach in split.arrays.items():
            parameters[position] = replace(
                parameters[position],
                footprint=reach.footprint and Footprint(*reach.footprint),
                fills=reach.fills,
                reduction=reach.reduction,
            )
        return [*parameters, Ids.FIRST, Ids.END]

    def _idle(self, arguments: list[Any], options: dict[str, Any]) -> _Launch:
        """With no work items, the arguments are checked and an empty function is run."""
        shaped(self.parameters, arguments)
        self._check(list(map(self._viewed, self.parameters, arguments)))
        function = ir.Function("idle")
        ir.Builder(function.add_block("entry")).ret()
        nothing = ir.ScalarKernel(ir.Module({function.name: function}), function.name, (), ())
        build = Compilation(nothing, {}).build(options["device"].isa, vectorise=False)
        flow = single_kernel.Kernel(function.name, build.object, [])
        return _Launch(build, flow, [], options | {"cores": 1, "piece": None})


def _proven_split(
    compilation: Compilation, integers: dict[int, int]
) -> tuple[Compilation, "Split | None"]:
    """A kernel of two ids that cannot be cut along the first may be along the second."""
    split = compilation.split(integers)
    if not split and len(compilation.kernel.size) == 2:
        transposed = compilation.transposed()
        if split := transposed.split(integers):
            return transposed, split
    return compilation, split


def _whole(parameter: ir.Parameter) -> Array | Scalar:
    if parameter.role == "scalar":
        return Scalar(parameter.dtype, parameter.name)
    dtype = parameter.dtype if parameter.dtype.itemsize else None
    return Array(writes=parameter.role != "in", dtype=dtype, name=parameter.name)


def _example(parameter: ir.Parameter, rank: int) -> Any:
    if parameter.role == "scalar":
        return 1
    return np.empty((8192,) if rank == 1 else (64,) * (rank - 1) + (256,), np.uint8)
