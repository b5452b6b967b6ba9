"""A Python function's syntax tree, the names that it can see, and errors that quote it."""

import ast
import builtins
import linecache
import sys
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from aieplug.errors import CompileError
from aieplug.log.conversions import harmless

Definition = ast.FunctionDef | ast.Lambda


class Refusal(CompileError):
    """A fault in the kernel that has not been given its line yet."""


@dataclass(frozen=True)
class Source:
    file: str
    lines: list[str]
    definition: Definition

    def quote(self, node: ast.expr | ast.stmt | ast.arg) -> str:
        line = self.lines[node.lineno - 1].rstrip().encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        before, marked = line[: node.col_offset].decode(), line[node.col_offset : end].decode()
        caret = " " * len(before.lstrip()) + "^" * len(marked)
        return harmless(f"{self.file}:{node.lineno}:\n    {line.decode().strip()}\n    {caret}")

    def error(self, node: ast.expr | ast.stmt | ast.arg, message: object) -> CompileError:
        return CompileError(f"{self.quote(node)}\n{message}")


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text and code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        text = sys.orig_argv[sys.orig_argv.index("-c") + 1]
    found = [each for each in _definitions(text) if _defines(each, code)]
    if len(found) > 1:
        raise Refusal("this lambda shares its line with another: write it with `def`")
    if not found:
        raise Refusal(
            f"Python kept no source for {function.__name__}: define it with `def` in a file or a "
            "notebook cell, or give its text to aieplug.kernel"
        )
    return Source(code.co_filename, text.split("\n"), found[0])


@lru_cache(maxsize=32)
def _definitions(text: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]
    except SyntaxError:  # the file has changed since it was imported
        return []


def _defines(node: Definition, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda):
        return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno
    first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
    return node.name == code.co_name and first == code.co_firstlineno


def captured(function: FunctionType, name: str) -> Any:
    """What a name that is not local means at this moment."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    try:
        if name in cells:
            return cells[name].cell_contents
        return (
            function.__globals__.get(name) if name in function.__globals__ else vars(builtins)[name]
        )
    except (KeyError, ValueError):
        raise Refusal(f"the name {name!r} is not defined") from None


def assigned_names(*nodes: ast.AST) -> list[str]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


def contains(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))
