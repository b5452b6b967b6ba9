"""Translates `for` and `while`."""

import ast
import operator
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import calls, numbers, paths
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.context import RunTimeRange
from aieplug.compiler.frontends.python.expressions import Expressions, is_known
from aieplug.compiler.frontends.python.numbers import INT32, Number, number
from aieplug.compiler.frontends.python.paths import Path
from aieplug.compiler.frontends.python.source import Refusal, assigned_names, contains

_MOST_UNROLLED = 64  # items of a captured array
_MOST_TURNS = (1 << 31) - 1
_Fork = tuple[list[Path], list[Path]]  # the paths that stay in a loop, and those that leave it


@dataclass
class Jumps:
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


class Loops(Expressions):
    returns: list[Path]
    jumps: Jumps  # out of the innermost loop

    @abstractmethod
    def through(self, starts: list[Path], statements: list[ast.stmt]) -> list[Path]:
        """Translate statements where these paths meet, and give the path that goes on, if any."""

    def _Break(self, node: ast.Break) -> None:
        self.jumps.breaks.append(self.context.leave())

    def _Continue(self, node: ast.Continue) -> None:
        self.jumps.continues.append(self.context.leave())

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
        context, counter = self.context, f"turn.{self.context.depth}"  # which is no Python name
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
            self.jumps = Jumps(breaks)
            if not context.is_live:
                break
            self.assign(node.target, item)
            context.resume(*self.through([context.leave()], node.body), *self.jumps.continues)
        self.jumps = outer
        finished = [context.leave()] if context.is_live else []
        context.resume(*self.through(finished, node.orelse), *breaks)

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
            self.jumps = Jumps()
            inside, finished = enter()
            context.resume(*self.through(inside, node.body), *self.jumps.continues)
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
        self.context.resume(*self.through(finished, node.orelse), *breaks)
        self.context.reached = np.False_ if contains(node, ast.Return) else reached
