"""What the compiler and its callers must agree on about a function."""

import ast
import functools
import inspect
import sys
import typing
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from .records import value_type

AnyFunction = Callable[..., Any]
Function = TypeVar("Function", bound=AnyFunction)

OUT_OF_LINE: set[AnyFunction] = set()


class Definition(NamedTuple):
    lines: list[str]  # of LLVM IR
    calls: list[AnyFunction]


Definitions = dict[AnyFunction, Definition]


def out_of_line(function: Function) -> Function:
    """Never copy it into its callers. For a large or much-called one, that saves compile time."""
    OUT_OF_LINE.add(function)
    return function


@functools.cache
def signature(function: AnyFunction) -> tuple[dict[str, Any], Any]:
    """The types of a function's parameters, and of its result."""
    types = {name: value_type(hint) for name, hint in typing.get_type_hints(function).items()}
    result = types.pop("return")
    return types, result


def symbol(function: AnyFunction) -> str:
    """Its name in compiled code, which no other function has, nor the C library."""
    return f"{function.__module__}.{function.__name__}"


def syntax_tree(function: AnyFunction) -> ast.FunctionDef:
    """Of one at the top level of its module. `inspect.getsource` is slow for single functions."""
    return _definitions(sys.modules[function.__module__])[function.__name__]


@functools.cache
def _definitions(module: ModuleType) -> dict[str, ast.FunctionDef]:
    body = ast.parse(inspect.getsource(module)).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
