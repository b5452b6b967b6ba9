"""`@aieplug.kernel`."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, update_wrapper
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

import numpy as np

import aieplug
from aieplug.backend import chosen_device
from aieplug.compiler import ir
from aieplug.compiler.frontends.python import PythonFrontEnd
from aieplug.compiler.frontends.python.text import last_function
from aieplug.errors import CompileError, UsageError
from aieplug.kernels.compiled import CompiledKernel
from aieplug.result import Result

if TYPE_CHECKING:
    from aieplug.compiler.schedules.analysis import Analysis
    from aieplug.compiler.schedules.nest import Nest
    from aieplug.compiler.schedules.plan import Plan

_RUN_OPTIONS = ("profile", "checks", "timeout")


class PythonKernel(CompiledKernel):
    def __init__(self, function: FunctionType, scope: Mapping[str, Any], fast_math: bool) -> None:
        self._front_end = PythonFrontEnd(function, scope)
        source = self._front_end.source
        super().__init__(function.__name__, self._front_end.parameters, fast_math)
        update_wrapper(self, function, updated=())
        self._sources = {source.file: source.lines}
        declared = inspect.signature(function).parameters.values()
        self._defaults = {p.name: p.default for p in declared if p.default is not p.empty}

    def translate(
        self,
        parameters: Sequence[ir.Parameter],
        size: tuple[int, ...],
        integers: Mapping[int, int] | None,
    ) -> ir.ScalarKernel:
        return self._front_end.translate(parameters, size, integers)

    def analyse(self, *arguments: Any, **options: Any) -> "Analysis":
        """The loop nest's read and write sets, reuse, counts and dependences, for these shapes."""
        from aieplug.compiler.schedules.analysis import Analysis

        return Analysis(self._nest(self._arguments(arguments, options), options))

    def plan(self, *arguments: Any, **options: Any) -> "Plan":
        """What a run with `schedule=` would hold and move. It compiles nothing.

        It is for `device=`, or else for the device of `backend=`.
        """
        from aieplug.compiler.schedules import Schedule
        from aieplug.compiler.schedules.planning import plan

        given = self._arguments(arguments, options)
        schedule = options.pop("schedule", Schedule())
        device = chosen_device(options.pop("device", None), options.pop("backend", None))
        return plan(self._nest(given, options), schedule, given, device)

    def run(self, *arguments: Any, **options: Any) -> Result:
        if "schedule" not in options or any(each.name == "schedule" for each in self.parameters):
            return super().run(*arguments, **options)
        running = {name: options.pop(name) for name in _RUN_OPTIONS if name in options}
        return self.plan(*arguments, **options).run(backend=options.get("backend"), **running)

    def _nest(self, arguments: Sequence[Any], options: dict[str, Any]) -> "Nest":
        from aieplug.compiler.schedules.reading import read_nest

        size = options.pop("size", None)
        if options:
            raise UsageError(
                f"there is no option {min(options)!r} here: a schedule's analysis takes size, its "
                "plan also schedule, device and backend, and its run also "
                + ", ".join(_RUN_OPTIONS)
            )
        nest = read_nest(self._front_end, arguments, () if size is None else size, self._fast_math)
        self._check(arguments)
        return nest

    def _has_lengths_built_in(self, kernel: ir.ScalarKernel, cut: Collection[str]) -> bool:
        longer = [
            replace(each, shape=(each.shape[0] + 1, *each.shape[1:])) if each.name in cut else each
            for each in kernel.parameters
        ]
        try:
            one, other = (self.translate(each, (), None) for each in (kernel.parameters, longer))
        except CompileError:
            return True
        return ir.print_module(one.module) != ir.print_module(other.module)

    def _example_ranks(self) -> tuple[int, Mapping[str, int]]:
        dimensions, ranks = 1, dict[str, int]()
        for node in ast.walk(self._front_end.source.definition):
            match node:
                case ast.Call(func, [ast.Constant(int(last))]) if "global_id" in ast.unparse(func):
                    dimensions = max(dimensions, last + 1)
                case ast.Subscript(ast.Name(name), ast.Tuple(indices)):
                    ranks[name] = len(indices)
                case ast.Subscript(ast.Subscript(ast.Name(name))):
                    ranks[name] = 2
        return dimensions, ranks


@overload
def kernel(function: Callable[..., None] | str, *, fast_math: bool = False) -> PythonKernel: ...
@overload
def kernel(*, fast_math: bool = False) -> Callable[[Callable[..., None]], PythonKernel]: ...
def kernel(function: Any = None, *, fast_math: bool = False) -> Any:
    """Make a kernel of a function, or of the last function that some Python text defines.

    With `fast_math`, float sums may be reordered, and use the core's adder, which is not IEEE's.
    """
    if function is None:
        return partial(kernel, fast_math=fast_math)
    if isinstance(function, str):
        function = last_function(function, {"aieplug": aieplug, "np": np})
    if not isinstance(function, FunctionType):
        raise UsageError(f"aieplug.kernel takes a function, not {type(function).__name__}")
    frame = inspect.currentframe()
    scope = frame.f_back.f_locals if frame and frame.f_back else {}
    return PythonKernel(function, scope, fast_math)
