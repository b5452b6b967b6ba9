"""Translates expressions. What is known while compiling stays a Python object, and Python itself
works on it; the rest are `Number`s and `Array`s."""

import ast
import operator
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import calls, mathematics, mixing, numbers, operators
from aieplug.compiler.frontends.python.arrays import Array, constant_array
from aieplug.compiler.frontends.python.context import Context, Inline, RunTimeRange
from aieplug.compiler.frontends.python.known_values import NO_TEXT, called, evaluated, leaves
from aieplug.compiler.frontends.python.numbers import Number
from aieplug.compiler.frontends.python.paths import UNASSIGNED, Unusable
from aieplug.compiler.frontends.python.source import (
    TOO_DEEP,
    Refusal,
    Source,
    assigned_names,
    captured,
)
from aieplug.errors import CompileError

OPERATORS: dict[type[ast.AST], Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_INSTEAD: dict[type[ast.AST], str] = {
    ast.JoinedStr: NO_TEXT,
    ast.Lambda: "define the helper outside the kernel, and call it here",
    ast.Starred: "write the values out one by one",
}
_NO_SLICES = "a kernel has no slices: loop over the indices with range"
_DEEPEST_TUPLES = 8
_LIBRARIES = ("builtins", "math", "numpy", "ml_dtypes", "_operator", "itertools")


@dataclass(frozen=True)
class Method:
    name: str
    owner: Number


def is_known(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_known, value))
    return not isinstance(value, Number | Array | RunTimeRange | Method | calls.Zipped)


def _is_helper(function: Any) -> bool:
    module = (getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]
    if isinstance(function, FunctionType):  # one that `exec` made may claim to be built in
        return module != "numpy"
    return module not in _LIBRARIES and not isinstance(function, type)


class Expressions(ABC):
    """One call of one Python function."""

    def __init__(
        self, context: Context, function: FunctionType, source: Source, is_prelude: bool
    ) -> None:
        self.context, self.builder = context, context.builder
        self.function, self.source = function, source
        context.lines[source.file] = source.lines
        self._local_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        self.is_prelude = is_prelude  # then its lines and faults are its caller's

    @contextmanager
    def at(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        before = self.builder.line
        if not self.is_prelude:
            self.builder.line = ir.SourceLine(self.source.file, node.lineno)
        try:
            self.context.spend()
            yield
        except Refusal as refusal:
            raise refusal if self.is_prelude else self.source.error(node, refusal) from None
        except RecursionError:
            raise Refusal(TOO_DEEP) from None
        finally:
            self.builder.line = before

    def value(self, node: ast.expr) -> Any:
        with self.at(node):
            method = getattr(self, f"_{type(node).__name__}", None)
            if method is None:
                advice = _INSTEAD.get(type(node), "use numbers, tuples and arrays")
                raise Refusal(f"a kernel cannot have this expression: {advice}")
            return method(node)

    @abstractmethod
    def inline(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Translate a helper in place, and give what it returns."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Any) -> None:
        """To a name, an element, or a tuple of those."""

    def call(self, function: Any, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(function, Method):
            return self._built_in(
                calls.METHODS[function.name], function.owner, *arguments, **keywords
            )
        if not callable(function) or not isinstance(function, Hashable):
            raise Refusal("this is not a function")
        if function is print:
            raise Refusal('a tile cannot print: write aieplug.printf("x=%d\\n", x)')
        if function in calls.ON_THE_TILE:
            return self._built_in(calls.ON_THE_TILE[function], *arguments, **keywords)
        if _is_helper(function):
            if not isinstance(function, FunctionType):  # a kernel, or a cache
                function = getattr(function, "__wrapped__", function)
            return self.inline(function, arguments, keywords)
        if is_known((*arguments, *keywords.values())):
            return called(function, *arguments, **keywords)
        if function in calls.FUNCTIONS:
            emit = partial(self._built_in, calls.FUNCTIONS[function], **keywords)
            if function in calls.BY_TYPE and any(getattr(x, "cases", ()) for x in arguments):
                return mixing.applied(
                    self.builder, function, [*map(numbers.number, arguments)], emit
                )
            return emit(*arguments)
        if function in calls.IN_THE_PRELUDE:
            return self.inline(calls.IN_THE_PRELUDE[function], arguments, keywords)
        if isinstance(function, type) and issubclass(function, np.generic):
            return self._built_in(partial(mathematics.cast, function), *arguments, **keywords)
        raise Refusal(
            f"a tile has no {getattr(function, '__name__', 'such function')}: write it with "
            "arithmetic and loops, or look it up in a NumPy array made outside the kernel"
        )

    def _built_in(self, handler: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            result = handler(self.context, *arguments, **keywords)
        except TypeError:
            raise Refusal("in a kernel, this function does not take these arguments") from None
        if isinstance(result, Inline):
            return result.then(self.inline(result.function, result.arguments, {}))
        return result

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        if node.id not in self.context.variables and node.id not in self._local_names:
            return captured(self.function, node.id)
        value = self.context.variables.get(node.id, UNASSIGNED)
        for part in leaves(value):
            if isinstance(part, Unusable):
                raise Refusal(f"{node.id} {part.why}")
        return value

    def _Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._paid_for(tuple(map(self.value, node.elts)))

    _List = _Tuple

    def _paid_for(self, items: tuple[Any, ...], depth: int = 1) -> tuple[Any, ...]:
        """Every use of a tuple walks all that is in it, and `x = x, x` doubles that."""
        if depth > _DEEPEST_TUPLES:
            raise Refusal(f"tuples nest {_DEEPEST_TUPLES} deep at most: use an array")
        for item in items:
            if isinstance(item, tuple):
                self.context.spend()
                self._paid_for(item, depth + 1)
        return items

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.value(node.value)
        self.assign(node.target, value)
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, Number) and node.attr in calls.METHODS:
            return Method(node.attr, owner)
        offered = ["dtype"] + (["shape", "size", "ndim"] if isinstance(owner, Array) else [])
        if not is_known(owner) and node.attr not in offered:
            offered += calls.METHODS if isinstance(owner, Number) else []
            names = ", ".join(offered)
            raise Refusal(f"in a kernel this has only {names}: write the rest as loops")
        return called(getattr, owner, node.attr)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        return self.call(OPERATORS[type(node.op)], self.value(node.operand))

    def _BinOp(self, node: ast.BinOp) -> Any:
        chain = [node]  # walked in a loop, since a long sum nests as deeply as it has terms
        while isinstance(left := chain[-1].left, ast.BinOp):
            chain.append(left)
        result = self.value(left)
        for link in reversed(chain):
            with self.at(link):
                result = self.call(OPERATORS[type(link.op)], result, self.value(link.right))
        return result

    def _BoolOp(self, node: ast.BoolOp, start: int = 0) -> Any:
        first = self.value(node.values[start])
        if start + 1 == len(node.values):
            return first
        return self._short_circuit(
            first, isinstance(node.op, ast.And), lambda: self._BoolOp(node, start + 1)
        )

    def _short_circuit(self, first: Any, is_and: bool, rest: Any) -> Any:
        others = []

        def second() -> Any:
            others.append(rest())
            return others[0]

        choices = (second, lambda: first) if is_and else (lambda: first, second)
        result = self.context.choose(first, *choices)
        if others and isinstance(first, Number) and isinstance(others[0], Number):
            result = operators.joint(result, first, others[0], is_and)
        samples = [getattr(each, "samples", None) for each in (first, *others)]
        if len(samples) == 2 and samples[0] is not None and samples[1] is not None:
            chosen = np.where((samples[0] != 0) == is_and, samples[1], samples[0])
            return replace(result, literal=None, samples=chosen)
        return result

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, index: int) -> Any:
            right = self.value(node.comparators[index])
            result = self._compare(node.ops[index], left, right)
            if index + 1 == len(node.ops):
                return result
            return self._short_circuit(result, True, lambda: chain(right, index + 1))

        return chain(self.value(node.left), 0)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            if not (is_known((left, right)) or left is None or right is None):
                raise Refusal("compare numbers with == or !=")
            return (left is right) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn):
            found = self._contains(right, left)
            return found if isinstance(op, ast.In) else self.call(operator.not_, found)
        return self.call(OPERATORS[type(op)], left, right)

    def _contains(self, items: Any, wanted: Any) -> Any:
        if is_known((items, wanted)):
            return called(operator.contains, items, wanted)
        found = False
        for item in self.items(items):
            found = self.call(operator.or_, found, self.call(operator.eq, wanted, item))
        return found

    def _IfExp(self, node: ast.IfExp) -> Any:
        test = self.value(node.test)
        return self.context.choose(
            test, lambda: self.value(node.body), lambda: self.value(node.orelse)
        )

    def _Call(self, node: ast.Call) -> Any:
        function, arguments = self.value(node.func), [self.value(each) for each in node.args]
        if any(each.arg is None for each in node.keywords):
            raise Refusal(_INSTEAD[ast.Starred])
        keywords = {str(each.arg): self.value(each.value) for each in node.keywords}
        try:
            return self.call(function, *arguments, **keywords)
        except CompileError as error:
            if isinstance(error, Refusal) or self.is_prelude:
                raise
            raise CompileError(f"{error}\ncalled at {self.source.quote(node)}") from None

    def _Slice(self, node: ast.Slice) -> slice:
        parts = [part and self.value(part) for part in (node.lower, node.upper, node.step)]
        if not is_known(tuple(parts)):
            raise Refusal(_NO_SLICES)
        return slice(*parts)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return self.item(self.value(node.value), self.value(node.slice), ast.unparse(node.value))

    def item(self, owner: Any, index: Any, name: str) -> Any:
        if is_known(index) and (is_known(owner) or isinstance(owner, tuple)):
            return evaluated(operator.getitem, owner, index)
        part = self.element(owner, index, name)
        return part if part.shape else part.load(self.builder)

    def element(self, owner: Any, index: Any, name: str) -> Array:
        indices = index if isinstance(index, tuple) else (index,)
        if any(isinstance(each, slice) for each in indices):
            raise Refusal(_NO_SLICES)
        if numbers.is_number(owner):
            raise Refusal(f"{name} is one number, and has no elements: check the array's shape")
        if not isinstance(owner, Array):
            owner = constant_array(self.context.module, name, owner)
        array: Array = owner
        part = array.at(self.builder, indices, self.context.reached)
        # Beyond the array, Python would not have gone on.
        lengths = zip(map(numbers.number, indices), array.shape, strict=False)
        facts = {
            x.identity: (-n, n - 1) for x, n in lengths if not numbers.fits(x.span, numbers.INT32)
        }
        self.context.variables.update(self.context.knowing(facts))
        return part

    def items(self, iterable: Any) -> Iterator[Any]:
        """The items of something whose length is known while compiling."""
        if isinstance(iterable, Array):
            iterable = [self.item(iterable, k, "") for k in self.items(range(iterable.shape[0]))]
        elif not is_known(iterable) and not isinstance(iterable, tuple):
            raise Refusal("this needs a constant number of items: write a `for` statement")
        iterator, end = evaluated(iter, iterable), object()
        while (item := evaluated(next, iterator, end)) is not end:
            self.context.spend()
            yield item

    def _GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> tuple[Any, ...]:
        def results(depth: int) -> Iterator[Any]:
            if depth == len(node.generators):
                yield self.value(node.elt)
                return
            clause = node.generators[depth]
            for item in self.items(self.value(clause.iter)):
                self.assign(clause.target, item)
                tests = tuple(map(self.value, clause.ifs))
                if not is_known(tests):
                    raise Refusal("this `if` needs a constant: write a `for` statement")
                if evaluated(all, tests):
                    yield from results(depth + 1)

        with self.context.own_names(*assigned_names(*(each.target for each in node.generators))):
            return self._paid_for(tuple(results(0)))

    _ListComp = _GeneratorExp
