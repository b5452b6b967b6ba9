"""Long operations, compiled once and called from every function that needs them."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, ParamSpec

from aieplug.cache import digest

from . import cache
from .engine import compile_object
from .function import Function
from .types import Type
from .vector import Value

Parameters = ParamSpec("Parameters")
_PURE = "willreturn memory(none)"


class _Parameter(NamedTuple):
    """Stands for a Value among a routine's arguments."""

    type: Type


class _Compiled(NamedTuple):
    name: str
    result: Type
    host_object: bytes


def routine(build: Callable[Parameters, Value]) -> Callable[Parameters, Value]:
    """Generate a call to what `build` generates, which must have no effects.

    Arguments are positional. Those that are not Values must be hashable, and select the variant.
    """

    @functools.wraps(build)
    def call(*arguments: Any) -> Value:
        variant = (_Parameter(each.type) if isinstance(each, Value) else each for each in arguments)
        name, result, host_object = _compiled(build, *variant)
        values = [each for each in arguments if isinstance(each, Value)]
        caller, callee = values[0].function, f"fastcc {result.llvm} @{name}"
        types = ", ".join(value.type.llvm for value in values)
        caller.routines[name] = host_object
        caller.declarations.add(f"declare {callee}({types}) nounwind {_PURE}")
        return values[0].derive(result, f"call {callee}({', '.join(map(str, values))})")

    return call  # type: ignore[return-value]


def return_if(condition: Value, result: Value) -> None:
    """Leave a routine early, so that what follows costs nothing."""
    function = result.function
    leave, stay = function.new_label(), function.new_label()
    function.branch(condition, leave, stay)
    function.label(leave)
    function.statement(f"ret {result}")
    function.label(stay)


@functools.lru_cache(1024)
def _compiled(build: Callable[..., Value], *variant: Hashable) -> _Compiled:
    function = Function()
    arguments = [
        Value(function, each.type, function.name()) if isinstance(each, _Parameter) else each
        for each in variant
    ]
    result = build(*arguments)
    function.statement(f"ret {result}")
    parameters = ", ".join(str(each) for each in arguments if isinstance(each, Value))
    name = f"{build.__name__}.{digest(f'{parameters} {function}'.encode()).hex()}"
    function.signature = f"fastcc {result.type.llvm} @{name}({parameters}) {_PURE}"
    return _Compiled(name, result.type, cache.cached(name, lambda: compile_object(str(function))))
