"""Kernels that are given as text."""

import ast
import inspect
import linecache
import traceback
from collections.abc import Mapping
from textwrap import dedent
from typing import Any

from aieplug.cache import digest
from aieplug.compiler.frontends import checked_text
from aieplug.compiler.frontends.python.source import TOO_DEEP, error_at_line
from aieplug.errors import CompileError


def last_function(text: str, names: Mapping[str, Any]) -> Any:
    """Run the text, which can see these names, and give the last function that it defines."""
    text = dedent(checked_text(text))
    file, lines = f"<kernel {digest(text.encode(errors='replace')).hex()[:8]}>", text.split("\n")
    linecache.cache[file] = (len(text), None, [f"{line}\n" for line in lines], file)
    try:
        tree = ast.parse(text, file)
        code = compile(tree, file, "exec")
    except (SyntaxError, ValueError) as error:
        if isinstance(error, SyntaxError) and error.lineno:
            raise error_at_line(file, lines, error.lineno, error.msg) from None
        raise CompileError(f"this is not Python's text: {error}") from None
    except (RecursionError, MemoryError):  # the parser's stack is full
        raise CompileError(TOO_DEEP) from None
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    if not defined:
        raise CompileError("this text defines no function: start one with `def`")
    scope = {"__name__": file, **names}
    try:
        exec(code, scope)
    except CompileError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        number = [frame.lineno for frame in frames if frame.filename == file][-1]
        raise error_at_line(file, lines, number or 1, f"{type(error).__name__}: {error}") from error
    return inspect.unwrap(scope.get(defined[-1], object))
