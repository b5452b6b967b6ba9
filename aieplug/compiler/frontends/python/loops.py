"""Translates `for` and `while`."""

import ast
import operator
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import calls, mixing, numbers, paths
from aieplug.compiler.frontends.python.arrays import Array
from aieplug.compiler.frontends.python.carrying import ANY_TURNS, Carried, Habits
from aieplug.compiler.frontends.python.context import RunTimeRange
from aieplug.compiler.frontends.python.expressions import Expressions, is_known
from aieplug.compiler.frontends.python.numbers import INT32, UINT32, Number, number
from aieplug.compiler.frontends.python.paths import Path
from aieplug.compiler.frontends.python.source import Refusal, assigned_names, contains

_MOST_UNROLLED = 64  # items of a captured array
_MOST_TERMS = 16  # of a sum over an array that is unrolled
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
            ANY_TURNS,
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
        most = max(number(count).span[1], 1)
        is_short = numbers.fits((0, most), INT32)
        dtype = INT32 if is_short else UINT32 if numbers.fits((0, most), UINT32) else numbers.UINT64

        def enter() -> _Fork:
            turn = replace(context.variables[counter], bounds=(0, most - 1))
            self.assign(
                node.target, item(replace(numbers.python_int(self.builder, turn), samples=samples))
            )
            return [context.leave()], []

        def again() -> _Fork:
            builder = self.builder
            turn = builder.binary("add", context.variables[counter].value, 1, ["nsw"] * is_short)
            context.variables[counter] = Number(turn, dtype)
            end = numbers.convert(builder, number(count), dtype)
            goes_on = builder.compare("slt" if is_short else "ne", turn, end)
            return context.fork(Number(goes_on, numbers.BOOL))

        before = context.reached
        context.variables[counter] = Number(numbers.constant(0, dtype), dtype)
        starts, skipped = context.fork(self.call(operator.gt, count, 0))
        context.depth += 1
        limit = min(most, ANY_TURNS)
        ends = self._loop(node, starts[0], limit, enter, again, counter) if starts else ([], [])
        finished, breaks = ends
        context.depth -= 1
        self._after_loop(node, skipped + finished, breaks, before)
        context.variables.pop(counter, None)

    def _Call(self, node: ast.Call) -> Any:
        """The sum of a generator is a loop, where it would be long or cannot be unrolled."""
        match node:
            case ast.Call(ast.Name("sum"), [ast.GeneratorExp(term, [clause])], []):
                if self.value(node.func) is sum:
                    return self._sum(term, clause)
        return super()._Call(node)

    def _sum(self, term: ast.expr, clause: ast.comprehension) -> Any:
        items, name = self.value(clause.iter), "the items"  # which is no Python name
        is_long = isinstance(items, Array) and items.shape[0] > _MOST_TERMS
        source = ast.copy_location(ast.Name(name, ast.Load()), clause.iter)
        clause = ast.comprehension(clause.target, source, clause.ifs, 0)
        with self.context.own_names(name):
            self.context.variables[name] = items
            if is_long or isinstance(items, RunTimeRange | calls.Zipped):
                return self._summed(term, clause)
            return self.call(sum, self._GeneratorExp(ast.GeneratorExp(term, [clause])))

    def _summed(self, term: ast.expr, clause: ast.comprehension) -> Any:
        context, total = self.context, "the sum"
        body: ast.stmt = ast.AugAssign(ast.Name(total, ast.Store()), ast.Add(), term)
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        loop = ast.copy_location(ast.For(clause.target, clause.iter, [body], []), term)
        with context.own_names(total, *assigned_names(clause.target)):
            context.variables[total] = 0
            self._For(ast.fix_missing_locations(loop))
            return self.value(ast.copy_location(ast.Name(total, ast.Load()), term))

    def _sequence(self, iterable: Any) -> tuple[Any, Callable[[Number], Any]]:
        """The number of items, or less than 1 for none, and a way to emit the item of a turn."""
        if isinstance(iterable, calls.Zipped):
            counts, items = zip(*map(self._sequence, iterable.parts), strict=True)
            return self.call(min, counts), lambda turn: tuple(item(turn) for item in items)
        if not isinstance(iterable, range | RunTimeRange):
            return self.call(len, iterable), lambda turn: self.item(iterable, turn, "this sequence")
        start, stop, step = (
            self.call(int, x) for x in (iterable.start, iterable.stop, iterable.step)
        )
        (first, last), (low, high), steps = (number(x).span for x in (start, stop, step))
        lowest = min([first] * (steps[1] > 0) + [low + 1] * (steps[0] < 0), default=first)
        highest = max([last] * (steps[0] < 0) + [high - 1] * (steps[1] > 0), default=last)

        def item(turn: Number) -> Any:
            value = self.call(operator.add, start, self.call(operator.mul, turn, step))
            return numbers.within(self.builder, value, (lowest, highest))

        return self._turns(start, stop, step), item

    def _turns(self, start: Any, stop: Any, step: Any) -> Any:
        """The length of a range, or less than 1 if it is empty."""
        if is_known(step) and step == 0:
            raise Refusal("the step of a range must not be 0")
        call, builder = self.call, self.builder
        numbers.need_whole(builder, *map(number, (start, stop, step)))
        if is_known(step):
            distance = call(operator.sub, *((stop, start) if step > 0 else (start, stop)))
            runs = call(operator.lt if step > 0 else operator.gt, start, stop)
        else:
            sign = call(operator.sub, call(operator.gt, step, 0), call(operator.lt, step, 0))
            distance = call(operator.mul, call(operator.sub, stop, start), sign)
            way = call(operator.sub, call(operator.gt, stop, start), call(operator.lt, stop, start))
            runs = call(operator.gt, call(operator.mul, way, sign), 0)
        if not numbers.fits(number(distance).span, INT32) and not is_known(distance):
            # The distance of a range that is not empty needs no sign, and so one bit less.
            samples = distance.samples
            distance = mixing.chosen(builder, [(runs.value, distance), (runs.value, number(0))])
            distance = numbers.within(builder, distance, (0, (1 << 64) - 1))
            distance = replace(distance, samples=samples)
        if is_known(step) and abs(step) == 1:
            return distance
        whole = call(
            operator.floordiv, call(operator.sub, call(max, distance, 1), 1), call(abs, step)
        )
        return call(operator.add, whole, call(int, runs))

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
        turns: int,
        enter: Callable[[], _Fork],
        again: Callable[[], _Fork],
        *counters: str,
    ) -> tuple[list[Path], list[Path]]:
        """Translate the body until its variables' types and bounds hold. Gives the paths that
        finish and those that break. `enter` and `again` are the tests before and after the body."""
        context, outer, blocks = self.context, self.jumps, self.context.function.blocks
        names = [name for name in (*assigned_names(node), *counters) if name in start.variables]
        is_outermost = not context.habits
        habits = context.habits.setdefault(node, Habits())
        carried = Carried(
            {name: start.variables[name] for name in names}, turns, habits, context.redone_in_nest
        )
        made, steps = (len(blocks), len(self.returns)), context.steps
        while True:
            builder = ir.Builder(context.function.add_block("loop"), self.builder.line)
            phis = {name: paths.with_phis(builder, x, name) for name, x in carried.patterns.items()}
            header = Path(builder.block, start.variables | phis, start.reached)
            context.resume(header)
            self.jumps = Jumps()
            inside, finished = enter()
            context.resume(*self.through(inside, node.body), *self.jumps.continues)
            latches, ended = again() if context.is_live else ([], [])
            if not latches or carried.is_settled(
                {name: latches[0].variables[name] for name in names}, context.redone_in_nest
            ):
                break
            context.go_back(steps)
            del blocks[made[0] :], self.returns[made[1] :]
        for path in (start, *latches):
            paths.arrive(path, header, self.builder.line)
        breaks, self.jumps = self.jumps.breaks, outer
        for path in (*finished, *ended, *breaks):
            path.variables = carried.seen_from_outside(path.variables)
        if is_outermost:
            context.habits, context.redone_in_nest = {}, 0
        return finished + ended, breaks

    def _after_loop(
        self, node: ast.For | ast.While, finished: list[Path], breaks: list[Path], reached: Any
    ) -> None:
        self.context.resume(*self.through(finished, node.orelse), *breaks)
        most = numbers.MAYBE if contains(node, ast.Return) else numbers.SURELY
        self.context.reached = np.minimum(reached, most)
