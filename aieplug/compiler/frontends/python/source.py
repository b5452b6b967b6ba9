"""A Python function's syntax tree, the names that it can see, and errors that quote it."""

import ast
import builtins
import linecache
import re
import sys
from collections import ChainMap
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from aieplug.errors import CompileError
from aieplug.log.conversions import harmless

TOO_DEEP = "this nests too deeply: split it into several statements"
Definition = ast.FunctionDef | ast.Lambda
_LONGEST_QUOTE, _LONGEST_MESSAGE = 160, 1000  # characters


class Refusal(CompileError):
    """A fault in the kernel that has not been given its line yet."""


@dataclass(frozen=True)
class Source:
    file: str
    lines: list[str]
    definition: Definition

    def quote(self, node: ast.expr | ast.stmt | ast.arg) -> str:
        line = self.lines[node.lineno - 1].rstrip().encode()  # columns count bytes
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        parts = line[: node.col_offset], line[node.col_offset : end], line[end:]
        return _quote(self.file, node.lineno, *(part.decode() for part in parts))

    def error(self, node: ast.expr | ast.stmt | ast.arg, message: object) -> CompileError:
        return _error(self.quote(node), message)


def error_at_line(file: str, lines: list[str], number: int, message: object) -> CompileError:
    line = "".join(lines[number - 1 : number]).strip()
    return _error(_quote(file, number, "", line, ""), message)


def _error(quote: str, message: object) -> CompileError:
    return CompileError(f"{quote}\n{harmless(_shortened(str(message), _LONGEST_MESSAGE))}")


def _quote(file: str, number: int, *parts: str) -> str:
    """A line, with carets under the second of its three parts."""
    before, marked, after = (_shortened(harmless(part.replace("\t", " "))) for part in parts)
    before = before.lstrip()
    carets = " " * len(before) + "^" * len(marked)
    return f"{harmless(file)}:{number}:\n    {before}{marked}{after}\n    {carets}"


def _shortened(text: str, most: int = _LONGEST_QUOTE) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    text = re.sub(r"\r\n?", "\n", _text_around(function))
    found = [each for each in _definitions(text) if _defines(each, code)]
    if len(found) > 1:
        raise Refusal("this lambda shares its line with another: write it with `def`")
    if not found:
        raise Refusal(
            f"Python kept no source for {function.__name__}: define it with `def` in a file or a "
            "notebook cell, or give its text to aieplug.kernel"
        )
    return Source(code.co_filename, text.split("\n"), found[0])


def _text_around(function: FunctionType) -> str:
    """All of the file, the cell or the command that defined a function."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    if lines := linecache.getlines(file, function.__globals__):
        return "".join(lines)
    is_command = file == "<string>" and sys.argv[:1] == ["-c"]
    return "".join(sys.orig_argv[-len(sys.argv) :][:1]) if is_command else ""


@lru_cache(maxsize=32)
def _definitions(text: str) -> list[Definition]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Definition)]
    except (SyntaxError, ValueError):  # the file has changed since it was imported
        return []
    except RecursionError:
        raise Refusal(TOO_DEEP) from None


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
        return ChainMap(function.__globals__, vars(builtins))[name]
    except (KeyError, ValueError):
        raise Refusal(f"the name {name!r} is not defined") from None


def assigned_names(*nodes: ast.AST) -> list[str]:
    names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
    return sorted({name.id for name in names if isinstance(name.ctx, ast.Store)})


def contains(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))
