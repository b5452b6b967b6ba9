"""Translates statements, and calls of helpers, which are all inlined."""

import ast
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import calls, numbers, paths, prelude
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.context import Context, RunTimeRange
from aieplug.compiler.frontends.python.expressions import (
    OPERATORS,
    Expressions,
    is_known,
)
from aieplug.compiler.frontends.python.known_values import evaluated
from aieplug.compiler.frontends.python.numbers import INT32, Number, number
from aieplug.compiler.frontends.python.paths import Path, Unusable
from aieplug.compiler.frontends.python.source import (
    Refusal,
    Source,
    assigned_names,
    contains,
    source_of,
)

_DEEPEST_CALLS = 16
_MOST_UNROLLED = 64  # items of a captured array
_MOST_TURNS = (1 << 31) - 1
_COUNTER = "turn"  # with a dot after it, so that it is no Python name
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
_Fork = tuple[list[Path], list[Path]]  # the paths that stay in a loop, and those that leave it


@dataclass
class _Jumps:
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


class Translator(Expressions):
    def __init__(self, context: Context, function: FunctionType, source: Source) -> None:
        super().__init__(context, function, source, function.__module__ == prelude.__name__)
        self.returns: list[Path] = []
        self.jumps = _Jumps()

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

    def _Break(self, node: ast.Break) -> None:
        self.jumps.breaks.append(self.context.leave())

    def _Continue(self, node: ast.Continue) -> None:
        self.jumps.continues.append(self.context.leave())

    def _through(self, starts: list[Path], statements: list[ast.stmt]) -> list[Path]:
        self.context.resume(*starts)
        self._block(statements)
        return [self.context.leave()] if self.context.is_live else []

    def _If(self, node: ast.If) -> None:
        context, before = self.context, self.context.reached
        yes, no = context.fork(self.value(node.test))
        context.resume(*self._through(yes, node.body), *self._through(no, node.orelse))
        if not contains(node, ast.Return, ast.Break, ast.Continue):
            context.reached = before

    def _While(self, node: ast.While) -> None:
        context, start = self.context, self.context.leave()
        finished, breaks = self._loop(
            node,
            start,
            lambda: context.fork(self.value(node.test)),
            lambda: ([context.leave()], []),
        )
        self._after_loop(node, finished, breaks, start.reached)

    def _For(self, node: ast.For) -> None:
        iterable = self.value(node.iter)
        is_table = isinstance(iterable, np.ndarray) and iterable.size > _MOST_UNROLLED
        if not is_table and not isinstance(iterable, range | RunTimeRange | Array | calls.Zipped):
            return self._unrolled(node, iterable)
        context, counter = self.context, f"{_COUNTER}.{self.context.depth}"
        count, item = self._sequence(iterable)
        turns, ends_early = number(count).samples, contains(node, ast.Break, ast.Return)
        samples = context.counts(context.depth, 1 if ends_early or turns is None else turns)

        def enter() -> _Fork:
            bounds = (0, count - 1) if is_known(count) else None
            turn = replace(context.variables[counter], bounds=bounds, samples=samples)
            self.assign(node.target, item(turn))
            return [context.leave()], []

        def again() -> _Fork:
            turn = self.builder.binary("add", number(context.variables[counter]).value, 1, ["nsw"])
            context.variables[counter] = Number(turn, INT32, True)
            return context.fork(self.call(operator.lt, context.variables[counter], count))

        before = context.reached
        context.variables[counter] = Number(ir.Constant(ir.I32, 0), INT32, True)
        starts, skipped = context.fork(self.call(operator.gt, count, 0))
        context.depth += 1
        ends = self._loop(node, starts[0], enter, again, counter) if starts else ([], [])
        finished, breaks = ends
        context.depth -= 1
        self._after_loop(node, skipped + finished, breaks, before)
        context.variables.pop(counter, None)

    def _sequence(self, iterable: Any) -> tuple[Any, Callable[[Number], Any]]:
        """The number of items, and a way to emit the item of a turn."""
        if isinstance(iterable, calls.Zipped):
            counts, items = zip(*map(self._sequence, iterable.parts), strict=True)
            return self.call(min, counts), lambda turn: tuple(item(turn) for item in items)
        if not isinstance(iterable, range | RunTimeRange):
            return self.call(len, iterable), lambda turn: self.item(iterable, turn, "this sequence")
        ends = [self.call(int, x) for x in (iterable.start, iterable.stop, iterable.step)]
        if isinstance(iterable, range):
            if iterable[_MOST_TURNS:]:
                raise Refusal("a loop has at most 2**31 - 1 turns: nest two loops")
            count = len(iterable)
        elif all(number(each).dtype == INT32 for each in ends):
            ends = [self._in_32_bits(each) for each in ends]
            count = self._in_32_bits(self._turns(*ends))
        else:
            turns = self.call(max, self.call(min, self._turns(*ends), _MOST_TURNS), 0)
            count = self._in_32_bits(turns)
        start, _, step = ends

        def item(turn: Number) -> Any:
            if number(start).dtype != INT32 or number(step).dtype != INT32:
                turn = replace(turn, bounds=turn.bounds or (0, _MOST_TURNS))
            return self.call(operator.add, start, self.call(operator.mul, turn, step))

        return count, item

    def _turns(self, start: Any, stop: Any, step: Any) -> Any:
        """The length of a range, or less than 1 if it is empty."""
        if is_known(step) and step == 0:
            raise Refusal("the step of a range must not be 0")
        span = self.call(operator.sub, stop, start)
        if is_known(step) and step == 1:
            return span
        rounded_down = self.call(operator.floordiv, self.call(operator.neg, span), step)
        return self.call(operator.neg, rounded_down)

    def _in_32_bits(self, x: Any) -> Any:
        """Without its bounds, which would make sums with it take 64."""
        if is_known(x):
            return x
        return Number(numbers.convert(self.builder, x, INT32), INT32, True, samples=x.samples)

    def _unrolled(self, node: ast.For, iterable: Any) -> None:
        context, outer, breaks = self.context, self.jumps, list[Path]()
        for item in self.items(iterable):
            self.jumps = _Jumps(breaks)
            if not context.is_live:
                break
            self.assign(node.target, item)
            context.resume(*self._through([context.leave()], node.body), *self.jumps.continues)
        self.jumps = outer
        finished = [context.leave()] if context.is_live else []
        context.resume(*self._through(finished, node.orelse), *breaks)

    def _loop(
        self,
        node: ast.For | ast.While,
        start: Path,
        enter: Callable[[], _Fork],
        again: Callable[[], _Fork],
        *counters: str,
    ) -> tuple[list[Path], list[Path]]:
        """Translate the body until its variables' types stop changing. Gives the paths that finish
        and those that break. `enter` and `again` are the tests before and after the body."""
        context, outer, blocks = self.context, self.jumps, self.context.function.blocks
        carried = [name for name in (*assigned_names(node), *counters) if name in start.variables]
        patterns = {name: paths.blank(start.variables[name]) for name in carried}
        made = len(blocks), len(self.returns)
        while True:
            builder = ir.Builder(context.function.add_block("loop"), self.builder.line)
            phis = {name: paths.with_phis(builder, each, name) for name, each in patterns.items()}
            header = Path(builder.block, start.variables | phis, start.reached)
            context.resume(header)
            self.jumps = _Jumps()
            inside, finished = enter()
            context.resume(*self._through(inside, node.body), *self.jumps.continues)
            latches, ended = again() if context.is_live else ([], [])
            wider = {
                name: paths.unbounded(paths.common(patterns[name], latch.variables[name]))
                for latch in latches
                for name in carried
            }
            if all(paths.kind(wider[name]) == paths.kind(patterns[name]) for name in wider):
                break
            patterns = wider
            del blocks[made[0] :], self.returns[made[1] :]
        for path in (start, *latches):
            paths.arrive(path, header, self.builder.line)
        breaks, self.jumps = self.jumps.breaks, outer
        return finished + ended, breaks

    def _after_loop(
        self, node: ast.For | ast.While, finished: list[Path], breaks: list[Path], reached: Any
    ) -> None:
        self.context.resume(*self._through(finished, node.orelse), *breaks)
        self.context.reached = np.False_ if contains(node, ast.Return) else reached
