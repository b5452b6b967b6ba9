"""What the compiler and its callers must agree on about a function."""

import typing
from collections.abc import Callable
from typing import Any, TypeVar

from .records import value_type

Function = TypeVar("Function", bound=Callable[..., Any])

OUT_OF_LINE: set[Callable[..., Any]] = set()


def out_of_line(function: Function) -> Function:
    """Never copy it into its callers. For a large or much-called one, that saves compile time."""
    OUT_OF_LINE.add(function)
    return function


def signature(function: Callable[..., Any]) -> tuple[dict[str, Any], Any]:
    """The types of a function's parameters, and of its result."""
    types = {name: value_type(hint) for name, hint in typing.get_type_hints(function).items()}
    result = types.pop("return")
    return types, result


def symbol(function: Callable[..., Any]) -> str:
    """Its name in compiled code, which no other function has, nor the C library."""
    return f"{function.__module__}.{function.__name__}"
