"""What all the code of one kernel shares while it is translated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aieplug.compiler import ir
from aieplug.compiler.frontends.python import bounds, numbers, paths
from aieplug.compiler.frontends.python.carrying import Habits
from aieplug.compiler.frontends.python.known_values import evaluated
from aieplug.compiler.frontends.python.numbers import Facts, Number
from aieplug.compiler.frontends.python.paths import Path, Unusable
from aieplug.compiler.frontends.python.source import Refusal, error_at_line
from aieplug.compiler.ir.narrowing import narrow

_MOST_STEPS = 50_000  # of translation: far beyond a tile's 16 KB of program memory
_MOST_REDONE = 100_000  # steps, in guesses at loops' variables that were given up
_SAMPLED_AXES = 8


@dataclass(frozen=True)
class RunTimeRange:
    """A `range` whose bounds need not be constants."""

    start: Any
    stop: Any
    step: Any
    description = "a range"


@dataclass(frozen=True)
class Inline:
    """Asks for a function of the prelude to be translated in place, and `then` to see its value."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    then: Callable[[Any], Any] = lambda value: value


class Context:
    def __init__(self, module: ir.Module, function: ir.Function, size: tuple[int, ...]) -> None:
        self.module, self.function, self.size = module, function, size
        self.entry = ir.Builder(function.add_block("entry"))  # for local arrays
        self.first = function.add_block("start")
        self.builder = ir.Builder(self.first)
        self.variables: dict[str, Any] = {}
        self.reached: Any = numbers.SURELY  # whether each sample gets here: see `Number.truths`
        self.is_live = True  # false after a jump, until some path is resumed
        self.dimensions_used: set[int] = set()
        self.depth = len(size)  # of ids and loops
        self.calls: list[Any] = []  # the helpers that are being inlined
        self.steps = self.steps_redone = 0
        self.habits: dict[Any, Habits] = {}  # of each loop in the nest that is being translated
        self.redone_in_nest = 0
        self.lines: dict[str, list[str]] = {}  # by file

    def spend(self) -> None:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise Refusal("this kernel grows too long for a tile: use loops over `range`")

    def go_back(self, steps: int) -> None:
        """Forget all but that many steps, since their code is thrown away."""
        self.steps_redone += self.steps - steps
        self.redone_in_nest += self.steps - steps
        self.steps = steps
        if self.steps_redone > _MOST_REDONE:
            raise Refusal(
                "the bounds of these loops' Python ints take too long to find: give each a type, "
                "as in total = np.int32(0)"
            )

    @contextmanager
    def own_names(self, *names: str) -> Iterator[None]:
        """Those of a generator, which leaves the function's variables of those names alone."""
        outer = {name: self.variables[name] for name in names if name in self.variables}
        yield
        self.variables = {k: x for k, x in self.variables.items() if k not in names} | outer

    def knowing(self, facts: Facts) -> dict[str, Any]:
        """The variables, with the bounds that these facts give them."""
        variables = dict(self.variables)
        for name, x in variables.items() if facts else ():
            if isinstance(x, Number) and x.is_python_int and x.literal is None:
                span = bounds.overlap(x.span, facts.get(x.identity, x.span))
                variables[name] = x if span == x.span else replace(x, bounds=span)
        return variables

    def counts(self, axis: int, count: Any) -> Any:
        """Samples of a counter that runs from 0 to `count` - 1."""
        if axis >= _SAMPLED_AXES:
            return np.array(0)
        picks = np.array([0, 1, -2, -1]).reshape(-1, *[1] * axis)
        return picks % np.maximum(count, 1)

    def finish(self, *result: ir.Value) -> None:
        self.builder.ret(*result)
        self.entry.jump(self.first)
        for it in self.function.instructions():
            if it.callee.startswith(numbers.DOUBT) and it.line:
                why = it.callee.removeprefix(numbers.DOUBT)
                raise error_at_line(it.line.file, self.lines[it.line.file], it.line.number, why)
        narrow(self.function)

    def leave(self, value: Any = None) -> Path:
        self.is_live = False
        return Path(self.builder.block, dict(self.variables), self.reached, value)

    def resume(self, *ends: Path) -> Any:
        """Go on where these paths meet, if there are any, and return their value."""
        self.is_live = bool(ends)
        if not ends:
            return None
        path = paths.join(self.function, ends, self.builder.line)
        self.builder.block, self.reached = path.block, path.reached
        self.variables = dict(path.variables)
        return path.value

    def fork(self, condition: Any) -> tuple[list[Path], list[Path]]:
        """The path on which a condition holds and that on which it fails, each if there is one."""
        if not isinstance(condition, Number):
            if hasattr(condition, "shape") or isinstance(condition, RunTimeRange):
                condition = numbers.number(condition).literal
            holds = evaluated(bool, condition)
            return ([self.leave()], []) if holds else ([], [self.leave()])
        test = numbers.truth(self.builder, condition)
        blocks = self.function.add_block("then"), self.function.add_block("else")
        self.builder.branch(test.value, *blocks)
        sides = test.truths, numbers.SURELY - test.truths
        yes, no = (
            [Path(block, self.knowing(facts), np.minimum(self.reached, truths))]
            for block, truths, facts in zip(blocks, sides, test.facts, strict=True)
        )
        return yes, no

    def choose(
        self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]
    ) -> Any:
        before, ends = self.reached, []
        for start, branch in zip(self.fork(condition), (if_true, if_false), strict=True):
            if start:
                self.resume(*start)
                ends.append(self.leave(branch()))
        value, self.reached = self.resume(*ends), before
        if isinstance(value, Unusable):
            advice = "both choices must be numbers, or both alike in some other way"
            raise Refusal(advice if value is paths.MIXED else f"this {value.why}")
        return value
