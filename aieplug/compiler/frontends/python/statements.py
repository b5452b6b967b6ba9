"""Translates statements, and calls of helpers, which are all inlined."""

import ast
import inspect
from dataclasses import replace
from functools import lru_cache
from types import FunctionType
from typing import Any

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import numbers, prelude
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.context import Context
from aieplug.compiler.frontends.python.expressions import OPERATORS, is_known
from aieplug.compiler.frontends.python.known_values import evaluated
from aieplug.compiler.frontends.python.loops import Jumps, Loops
from aieplug.compiler.frontends.python.numbers import Number, number
from aieplug.compiler.frontends.python.paths import Path, Unusable
from aieplug.compiler.frontends.python.source import Refusal, Source, contains, source_of

_DEEPEST_CALLS = 16
_INSTEAD: dict[type[ast.AST], str] = {
    ast.FunctionDef: "define the helper outside the kernel, and call it here",
    ast.Import: "import outside the kernel",
    ast.ImportFrom: "import outside the kernel",
    ast.Global: "pass an Out array for the result",
    ast.Nonlocal: "pass an Out array for the result",
    ast.Raise: "report with aieplug.printf, and `return`",
    ast.Match: "write `if` and `elif`",
}
_helper_source = lru_cache(maxsize=256)(source_of)


class Translator(Loops):
    def __init__(self, context: Context, function: FunctionType, source: Source) -> None:
        super().__init__(context, function, source, function.__module__ == prelude.__name__)
        self.returns = []
        self.jumps = Jumps()

    def translate(self, arguments: dict[str, Any]) -> Any:
        """Emit the function's body, and give what it returns."""
        context, definition = self.context, self.source.definition
        if inspect.isgeneratorfunction(self.function):
            raise self.source.error(definition, "a kernel cannot yield: return a tuple")
        outer, reached, context.variables = context.variables, context.reached, arguments
        if isinstance(definition, ast.Lambda):
            self.returns.append(context.leave(self.value(definition.body)))
        else:
            self._block(definition.body)
        self.returns += [context.leave()] if context.is_live else []
        if not self.returns:
            raise self.source.error(definition, "this function never ends: give its loop a way out")
        result = context.resume(*(replace(path, variables={}) for path in self.returns))
        context.variables, context.reached = outer, reached
        if isinstance(result, Unusable):
            raise self.source.error(definition, "every path must return the same kind of value")
        return result

    def inline(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not isinstance(function, FunctionType):
            raise Refusal("a kernel can call only plain functions: write this one with `def`")
        if len(self.context.calls) == _DEEPEST_CALLS:
            raise Refusal("a tile has no room for recursion: write a loop")
        signature = inspect.signature(function, follow_wrapped=False)
        bound = evaluated(signature.bind, *arguments, **keywords)
        bound.apply_defaults()
        self.context.calls.append(function)
        translator = Translator(self.context, function, _helper_source(function))
        result = translator.translate(dict(bound.arguments))
        self.context.calls.pop()
        return result

    def _block(self, statements: list[ast.stmt]) -> None:
        for node in statements:
            if not self.context.is_live:
                return
            with self.at(node):
                method = getattr(self, f"_{type(node).__name__}", None)
                if method is None:
                    advice = _INSTEAD.get(type(node), "use assignments, `if`, `for` and `while`")
                    raise Refusal(f"a kernel cannot have this statement: {advice}")
                method(node)

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            if isinstance(target, ast.Name):
                if isinstance(value, Number) and isinstance(value.value, ir.Instruction):
                    value.value.name = value.value.name or target.id
                if isinstance(value, Array) and not value.name.isidentifier():
                    value = replace(value, name=target.id)
                self.context.variables[target.id] = value
            elif isinstance(target, ast.Subscript):
                self._place(target).store(self.builder, number(value))
            elif isinstance(target, ast.Tuple | ast.List):
                if numbers.is_number(value):
                    raise Refusal("one number cannot be unpacked")
                items = list(self.items(value))
                if len(items) != len(target.elts):
                    raise Refusal(f"{len(target.elts)} names need as many values, not {len(items)}")
                for each, item in zip(target.elts, items, strict=True):
                    self.assign(each, item)
            else:
                raise Refusal("a kernel assigns only to names and to arrays' elements")

    def _place(self, target: ast.Subscript) -> Array:
        owner = self.value(target.value)
        if isinstance(owner, tuple | list):
            raise Refusal("a list cannot change in a kernel: write np.zeros(n, np.int32)")
        return self.element(owner, self.value(target.slice), ast.unparse(target.value))

    def _Assign(self, node: ast.Assign) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:  # as in Python, the annotation converts nothing
            self.assign(node.target, self.value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        operation = OPERATORS[type(node.op)]
        if not isinstance(node.target, ast.Subscript):
            old = self.value(node.target)
            return self.assign(node.target, self.call(operation, old, self.value(node.value)))
        place = self._place(node.target)
        old = place if place.shape else place.load(self.builder)
        new = number(self.call(operation, old, self.value(node.value)))
        match new.value:
            case ir.Instruction("fadd" | "fsub") as total if place.is_shared(self.context.size):
                total.flags |= {"reassoc"}
        place.store(self.builder, new)

    def _Expr(self, node: ast.Expr) -> None:
        self.value(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Assert(self, node: ast.Assert) -> None:
        holds = self.value(node.test)
        if not is_known(holds):
            raise Refusal("`assert` checks only constants and shapes: use `if` and aieplug.printf")
        if not evaluated(bool, holds):
            message = f": {evaluated(str, self.value(node.msg))}" if node.msg else ""
            raise Refusal(f"this assertion fails{message}")

    def _Return(self, node: ast.Return) -> None:
        value = node.value and self.value(node.value)
        if value is not None and not self.context.calls:
            raise Refusal("a kernel returns nothing: store the result in an Out array")
        self.returns.append(self.context.leave(value))

    def through(self, starts: list[Path], statements: list[ast.stmt]) -> list[Path]:
        self.context.resume(*starts)
        self._block(statements)
        return [self.context.leave()] if self.context.is_live else []

    def _If(self, node: ast.If) -> None:
        context, before = self.context, self.context.reached
        yes, no = context.fork(self.value(node.test))
        context.resume(*self.through(yes, node.body), *self.through(no, node.orelse))
        if not contains(node, ast.Return, ast.Break, ast.Continue):
            context.reached = before
