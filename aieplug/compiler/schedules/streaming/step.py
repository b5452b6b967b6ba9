"""Writes the kernel that does one step, in Python, over the blocks that are on the tile."""

import ast
import copy
import linecache
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from aieplug.cache import digest
from aieplug.compiler.building import Build, Compilation
from aieplug.compiler.frontends.language import In, Out
from aieplug.compiler.frontends.python import PythonFrontEnd
from aieplug.compiler.schedules.affine import Affine
from aieplug.compiler.schedules.nest import ACCESS, COUNTER, counted_loop, expression
from aieplug.compiler.schedules.streaming.layout import Block, Layout

FUNCTION = "_step"
_MOST_COPIES = 32  # of the body, where loops are unrolled


class View(NamedTuple):
    """An array argument of the step."""

    source: str  # "streamed", "held", "results" or "joined"
    number: int  # the record's place in the window, the offset of a result, or which joined window
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"_{self.source}_{self.number}_{self.dtype.name}"


class Step:
    """The function takes the `views`, and then the outer loops' counters.

    A window's parts lie apart, so the loops that choose among them are unrolled. Where those are
    too long, as along a row, the parts are first copied together: those windows are `joined`.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.nest = layout, layout.nest
        self.views: dict[View, int] = {}  # with their lengths
        self.joined: list[Block] = []
        self._unrolled: set[str] = set()
        for block in (each for each in layout.streamed.offsets if each.window > 1):
            places = [each for each in layout.places.values() if each.block is block]
            loops = self._unrolled.union(*(each.position[0].names for each in places))
            if prod(self.nest.extents[name] for name in loops) > _MOST_COPIES:
                self.joined.append(block)
            else:
                self._unrolled = loops
        body = copy.deepcopy(list(self.nest.body))
        for name in reversed(layout.inner):
            body = [counted_loop(name, self.nest.extents[name], body)]
        nest = _Rewriter(self, self._unrolled, {}).visit(ast.Module(body, []))
        lines = [*self._preparation(), *ast.unparse(nest).split("\n")]
        names = [*map(str, self.views), *(COUNTER + name for name in layout.outer)]
        self.text = "\n    ".join([f"def {FUNCTION}({', '.join(names)}):", *lines]) + "\n"

    def build(self, isa: str) -> Build:
        file = f"<step {digest(self.text.encode()).hex()[:8]}>"
        linecache.cache[file] = (len(self.text), None, self.text.splitlines(True), file)
        scope = {**self.nest.scope, "_range": range, "_python": {"i": int, "f": float}}
        exec(compile(self.text, file, "exec"), scope)
        types = scope[FUNCTION].__annotations__
        for view in self.views:
            role: Any = In if view.source in ("streamed", "held") else Out
            types[str(view)] = role[view.dtype.type]
        types |= {COUNTER + name: int for name in self.layout.outer}
        front_end = PythonFrontEnd(scope[FUNCTION])
        for name in self.layout.outer:
            front_end.promised_bounds[COUNTER + name] = 0, self.nest.extents[name] - 1
        shapes = {str(view): (length,) for view, length in self.views.items()}
        parameters = [replace(x, shape=shapes.get(x.name, ())) for x in front_end.parameters]
        kernel = front_end.translate(parameters, (), None)
        compilation = Compilation(kernel, {file: front_end.source.lines}, self.nest.fast_math)
        return compilation.build(isa, vectorise=True)

    def element(self, number: int, fixed: dict[str, int]) -> str:
        """One of the nest's accesses, in a turn of the unrolled loops."""
        block, position = self.layout.places[self.nest.accesses[number]]
        at = [each.substituted(fixed) for each in position]
        if block in self.layout.results.offsets or block in self.joined:
            return self._own(block, _flat(at, block))
        slot = 0
        if block.window > 1:
            slot, within = divmod(at[0].constant, block.shape[0])
            at[0] = Affine.of(within)
        return self._arrived(block, _flat(at, block), slot)

    def _preparation(self) -> list[str]:
        lines, turn = [], Affine.counter("")
        for block in (each for each in self.layout.held.offsets if not each.shape):
            value = self._arrived(block, Affine())
            if block.array in self.nest.python_scalars:
                value = f"_python[{block.dtype.kind!r}]({value})"
            lines.append(f"{block.array} = {value}")
        for block in self.layout.streamed.offsets:
            if block in self.layout.results.offsets or block in self.joined:
                for slot, start in enumerate(range(0, _length(block), block.size)):
                    target, value = self._own(block, turn + start), self._arrived(block, turn, slot)
                    count = min(block.size, _length(block) - start)
                    lines.append(f"for {COUNTER} in _range({count}): {target} = {value}")
        return lines

    def _arrived(self, block: Block, at: Affine, slot: int = 0) -> str:
        source = "held" if block in self.layout.held.offsets else "streamed"
        record, view = self.layout.records[source], View(source, slot, block.dtype)
        self.views[view] = record.nbytes // block.dtype.itemsize
        return f"{view}[{(at + record.offsets[block] // block.dtype.itemsize).text(COUNTER)}]"

    def _own(self, block: Block, at: Affine) -> str:
        if block in self.joined:
            view = View("joined", self.joined.index(block), block.dtype)
        else:
            view = View("results", self.layout.results.offsets[block], block.dtype)
        self.views[view] = _length(block)
        return f"{view}[{at.text(COUNTER)}]"


class _Rewriter(ast.NodeTransformer):
    def __init__(self, step: Step, unrolled: set[str], fixed: dict[str, int]) -> None:
        self.step, self.unrolled, self.fixed = step, unrolled, fixed

    def visit_For(self, node: ast.For) -> Any:
        name = ast.unparse(node.target).removeprefix(COUNTER)
        if name not in self.unrolled:
            return self.generic_visit(node)
        return [
            _Rewriter(self.step, self.unrolled, self.fixed | {name: turn}).visit(
                ast.Module(copy.deepcopy(node.body), [])
            )
            for turn in range(self.step.nest.extents[name])
        ]

    def visit_Assign(self, node: ast.Assign | ast.AugAssign) -> Any:
        """A store that is never made is dropped. Vectorised, it would read what was not fetched."""
        match node:
            case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)) if name.startswith(
                ACCESS
            ):
                access = self.step.nest.accesses[int(name.removeprefix(ACCESS))]
                if access in self.step.layout.never_made:
                    return ast.Pass()
        return self.generic_visit(node)

    visit_AugAssign = visit_Assign

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id.startswith(ACCESS):
            return expression(self.step.element(int(node.id.removeprefix(ACCESS)), self.fixed))
        turn = self.fixed.get(node.id.removeprefix(COUNTER))
        return ast.Constant(turn) if turn is not None and node.id.startswith(COUNTER) else node


def _length(block: Block) -> int:
    """Of a block, or of its whole window."""
    return block.span * prod(block.shape[1:]) or block.size


def _flat(position: Sequence[Affine], block: Block) -> Affine:
    return sum((at * prod(block.shape[d + 1 :]) for d, at in enumerate(position)), Affine())
