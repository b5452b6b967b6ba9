"""Python kernels to IR.

`source` finds a function's syntax tree, and `text` makes a function of a string. `statements`,
`loops` and `expressions` walk the tree, with their state in a `context`, and `paths` makes phis.
Whatever is known while compiling goes to `known_values`. The rest is `numbers`, with their
`operators`, and `arrays`. Python's ints get their widths from `bounds`, which `carrying` finds for
a loop's variables, and `mixing` follows types that depend on the path. What a kernel may call is
in `calls`, with `mathematics`, `local_arrays`, `printing` and `prelude`.
"""

import ast
import inspect
import re
import typing
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends import language
from aieplug.compiler.frontends.arguments import checked_size, integers_in, shaped
from aieplug.compiler.frontends.python import numbers
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.bounds import Bounds
from aieplug.compiler.frontends.python.context import Context
from aieplug.compiler.frontends.python.known_values import evaluated
from aieplug.compiler.frontends.python.numbers import Number
from aieplug.compiler.frontends.python.source import Refusal, source_of
from aieplug.compiler.frontends.python.statements import Translator
from aieplug.errors import UsageError

_ROLES: dict[Any, Any] = {language.In: "in", language.Out: "out", language.InOut: "inout"}
_PYTHON_TYPES: dict[Any, Any] = {int: np.int32, float: np.float64}
# A 32-bit argument is taken to be in the first of these that has it, which leaves room for sums.
_MAGNITUDES = (-1 << 15, 1 << 15), (-1 << 24, 1 << 24)
_NOT_FOR_A_KERNEL = re.compile(r"__.*|mem(cpy|move|set)|(fmod|sqrt|floor|ceil|trunc|rint|round)f?")


def symbol_for(name: str) -> str:
    """Its own name, unless the runtime has that, or assembly cannot spell it."""
    if name.isascii() and name.isidentifier() and not _NOT_FOR_A_KERNEL.fullmatch(name):
        return name
    return "kernel." + re.sub(r"\W", "", name)


class PythonFrontEnd:
    """`scope` has the local names where the function was defined, for annotations kept as text."""

    def __init__(self, function: FunctionType, scope: Mapping[str, Any] = {}) -> None:
        self.function, self.source, self.name = function, source_of(function), function.__name__
        arguments = self.source.definition.args
        if extra := arguments.vararg or arguments.kwarg:
            raise self.source.error(extra, "a kernel's parameters are fixed: name each one")
        self.python_scalars: set[str] = set()
        self.promised_bounds: dict[str, Bounds] = {}  # of `int` parameters
        nodes = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
        self.parameters = tuple(self._parameter(node, scope) for node in nodes)

    def _parameter(self, node: ast.arg, scope: Mapping[str, Any]) -> ir.Parameter:
        advice = f"write {node.arg}: aieplug.In[np.int32], aieplug.Out[np.int32] or np.int32"
        annotation = self.function.__annotations__.get(node.arg)
        try:
            if isinstance(annotation, str):
                annotation = evaluated(eval, annotation, self.function.__globals__, scope)
            if annotation is None or annotation in _ROLES:
                raise Refusal(f"this parameter needs a type: {advice}")
            if role := _ROLES.get(typing.get_origin(annotation)):
                dtype = numbers.checked_dtype(typing.get_args(annotation)[0])
                return ir.Parameter(node.arg, dtype, role)
            if annotation in _PYTHON_TYPES:
                self.python_scalars.add(node.arg)
            dtype = numbers.checked_dtype(_PYTHON_TYPES.get(annotation, annotation))
        except (Refusal, TypeError) as error:
            raise self.source.error(node, error) from None
        return ir.Parameter(node.arg, dtype, "scalar")

    def translate(
        self,
        parameters: Sequence[ir.Parameter],
        size: tuple[int, ...],
        integers: Mapping[int, int] | None,
    ) -> ir.ScalarKernel:
        """IR that is not optimised yet. It has helpers and captured values as they are now.

        `integers`, the arguments by position, serve to check indices, and None checks nothing.
        The IR holds for other values too, if they are of no greater magnitude: see `_MAGNITUDES`.
        """
        function = ir.Function(symbol_for(self.name))
        context = Context(ir.Module({function.name: function}), function, size)
        context.reached = numbers.NEVER if integers is None else numbers.SURELY
        values = {
            each.name: self._argument(context, each, (integers or {}).get(position))
            for position, each in enumerate(parameters)
        }
        Translator(context, self.function, self.source).translate(values)
        context.finish()
        unused = [d for d, n in enumerate(size) if d not in context.dimensions_used and n > 1]
        if not context.dimensions_used:
            size = ()
        elif unused:
            raise UsageError(
                f"size={size} has {len(size)} dimensions, but {self.name} never calls "
                f"aieplug.global_id({unused[0]})"
            )
        return ir.ScalarKernel(context.module, function.name, tuple(parameters), size)

    def _argument(
        self, context: Context, parameter: ir.Parameter, given: int | None
    ) -> Array | Number:
        name, dtype = parameter.name, parameter.dtype
        if parameter.role == "scalar":
            is_flag = dtype == numbers.BOOL
            argument = ir.Argument(ir.I8 if is_flag else numbers.ir_type(dtype), name)
            context.function.arguments.append(argument)
            value = context.builder.compare("ne", argument, 0) if is_flag else argument
            is_sampled = dtype.kind in "iu" and given is not None and abs(given) < 1 << 63
            samples = numbers.wrapped(np.array(given), dtype) if is_sampled else None
            weak = name in self.python_scalars
            bounds = self.promised_bounds.get(name) or _assumed_bounds(dtype, given)
            return Number(value, dtype, weak, bounds=bounds, samples=samples)
        pointer = ir.Argument(ir.PTR, name, {"noalias"})
        context.function.arguments.append(pointer)
        why = f"{name} is an input: declare it aieplug.Out or aieplug.InOut to write to it"
        why_read_only = why if parameter.role == "in" else ""
        return Array(name, pointer, dtype, parameter.shape, why_read_only, offsets=np.array(0))


def _assumed_bounds(dtype: numbers.DType, given: int | None) -> Bounds | None:
    if dtype != numbers.INT32:
        return None
    near = (each for each in _MAGNITUDES if given is not None and each[0] <= given <= each[1])
    return next(near, numbers.limits(dtype))


def lower(function: FunctionType, arguments: Sequence[Any], size: Any = ()) -> ir.ScalarKernel:
    """A function's optimised IR, for arrays shaped like these."""
    from aieplug.compiler.ir.optimiser import simplified

    front_end = PythonFrontEnd(function)
    parameters = shaped(front_end.parameters, arguments)
    return simplified(front_end.translate(parameters, checked_size(size), integers_in(arguments)))


def add_function(module: ir.Module, name: str, python: Any, *arguments: Any) -> None:
    """Define a function of numbers. An `np.dtype` is a parameter, and the rest are constants."""
    function = ir.Function(name)
    context = Context(module, function, ())
    context.calls.append(python)
    values = {}
    for key, given in zip(inspect.signature(python).parameters, arguments, strict=True):
        values[key] = given
        if isinstance(given, np.dtype):
            function.arguments.append(ir.Argument(numbers.ir_type(given), key))
            values[key] = Number(function.arguments[-1], given)
    result = numbers.number(Translator(context, python, source_of(python)).translate(values)).value
    context.finish(result)
    function.returns = result.type
    module.add(function)
