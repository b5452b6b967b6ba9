"""Notes the accesses and the arithmetic in expressions, and where each happens."""

import ast
import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, pairwise
from typing import Any

import numpy as np

from aieplug.compiler.frontends import language
from aieplug.compiler.schedules.affine import Affine, Condition, all_of
from aieplug.compiler.schedules.nest import (
    ACCESS,
    COUNTER,
    Access,
    Domain,
    Operation,
    expression,
)
from aieplug.compiler.schedules.reading.conditions import MOST_CLAUSES, where
from aieplug.compiler.schedules.reading.names import UNKNOWN, Names, has_counters, stored

_MOST_UNROLLED = 1024
_OF_THE_TILE = (language.printf, language.event, language.cycles)
_AFFINE = "a constant plus loop counters times constants"


class Expressions(ast.NodeTransformer):
    """Leaves code in which each access is a numbered name."""

    def __init__(self, names: Names) -> None:
        self.names, self.domain = names, Domain(tuple(names.ids))
        self.accesses: list[Access] = []
        self.operations: list[Operation] = []

    @contextmanager
    def within(self, condition: Condition | None, *loops: str) -> Iterator[None]:
        before = self.domain
        both = before.condition if condition is None else all_of(before.condition, condition)
        if len(both) > MOST_CLAUSES:
            raise self.names.refusal(
                self.names.definition, f"its tests cut its loops into over {MOST_CLAUSES} parts"
            )
        self.domain = Domain(before.loops + loops, both)
        yield
        self.domain = before

    def affine(self, node: ast.expr, what: str) -> Affine:
        try:
            return Affine.of(self.names.value(self.visit(copy.deepcopy(node))))
        except TypeError:
            raise self.names.refusal(node, f"{what} must be {_AFFINE}") from None

    def items(self, node: ast.expr) -> list[Any]:
        try:
            items = list(
                islice(self.names.value(self.visit(copy.deepcopy(node))), _MOST_UNROLLED + 1)
            )
        except TypeError:
            raise self.names.refusal(
                node, "a loop must be over a range, or over constants"
            ) from None
        if len(items) > _MOST_UNROLLED or has_counters(tuple(items)):
            raise self.names.refusal(node, "write this loop as `for ... in range(...)`")
        return items

    def generated(self, element: ast.expr, loops: Sequence[ast.comprehension]) -> list[ast.expr]:
        if not loops:
            return [self.visit(copy.deepcopy(element))]
        found, before, first = [], self.names.aliases, loops[0]
        for item in self.items(first.iter):
            values = {"_item": item}
            exec(f"{ast.unparse(first.target)} = _item", {}, values)
            names = {x: ast.unparse(self.names.constant(values[x])) for x in stored(first.target)}
            self.names.aliases = before | names
            tests = [self.names.value(self.visit(copy.deepcopy(each))) for each in first.ifs]
            if any(each is UNKNOWN or isinstance(each, Affine) for each in tests):
                raise self.names.refusal(first.ifs[0], "a generator's test must be constant")
            found += self.generated(element, loops[1:]) if all(tests) else []
        self.names.aliases = before
        return found

    def access(self, node: ast.expr) -> Access | None:
        base, indices = node, list[ast.expr]()
        while isinstance(base, ast.Subscript):
            indices[:0] = getattr(base.slice, "elts", [base.slice])
            base = base.value
        if not (isinstance(base, ast.Name) and base.id in self.names.arrays):
            return None
        shape = self.names.arrays[base.id].shape
        if len(indices) != len(shape):
            raise self.names.refusal(
                node, f"{base.id} must be given all its indices where it is used"
            )
        index = [self.affine(each, "an index") for each in indices]
        index = [
            at + length * (at.bounds(self.names.extents)[1] < 0)
            for at, length in zip(index, shape, strict=True)
        ]
        writes = isinstance(getattr(node, "ctx", None), ast.Store)
        return Access(base.id, tuple(index), writes, self.domain, ast.unparse(node), node.lineno)

    def note(self, access: Access) -> ast.expr:
        self.accesses.append(access)
        return expression(f"{ACCESS}{len(self.accesses) - 1}")

    def count(self, op: ast.operator, *sides: ast.expr) -> None:
        """Arithmetic on counters and constants alone is not work."""
        if all(self.names.value(each) is not UNKNOWN for each in sides):
            return
        symbol = ast.unparse(ast.BinOp(expression("a"), op, expression("a"))).strip("a ")
        kinds = [kind for each in sides if (kind := self._widest_read(each))]
        kinds = kinds or [max((x.dtype for x in self.names.arrays.values()), key=_size)]
        operands = "x".join(dict.fromkeys(x.name for x in sorted(kinds, key=_size, reverse=True)))
        self.operations.append(Operation(symbol, self.domain, operands * (symbol == "*")))

    def _widest_read(self, node: ast.expr) -> np.dtype[Any] | None:
        names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
        read = [self.accesses[int(x[len(ACCESS) :])].array for x in names if x.startswith(ACCESS)]
        return max((self.names.types[each] for each in read), key=_size, default=None)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.names.aliases:
            return expression(self.names.aliases[node.id])
        self.access(node)  # refuses an array with no indices
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return self.note(found) if (found := self.access(node)) else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.value.id in self.names.arrays:
            return self.names.constant(getattr(self.names.arrays[node.value.id], node.attr))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        self.count(node.op, node.left, node.right)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        test, sides = self.visit(node.test), []
        for holds, side in ((True, node.body), (False, node.orelse)):
            with self.within(where(test, holds, self.names.value)):
                sides.append(self.visit(side))
        return ast.IfExp(test, *sides)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        first, *others = node.values
        first = self.visit(first)
        with self.within(where(first, isinstance(node.op, ast.And), self.names.value)):
            rest = self.visit(ast.BoolOp(node.op, others) if others[1:] else others[0])
        return ast.BoolOp(node.op, [first, rest])

    def visit_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp) -> ast.AST:
        return ast.Tuple(self.generated(node.elt, node.generators), ast.Load())

    visit_ListComp = visit_GeneratorExp

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = self.names.value(node.func)
        if function is language.global_id:
            return expression(COUNTER + self.names.ids[self.names.dimension(node)])
        if function is language.global_size:
            return self.names.constant(self.names.size[self.names.dimension(node)])
        if function is len and (name := ast.unparse(node.args[0])) in self.names.arrays:
            return self.names.constant(len(self.names.arrays[name]))
        if any(function is each for each in _OF_THE_TILE):
            raise self.names.source.error(node, "a schedule would change what this call shows")
        self.generic_visit(node)
        if function is sum and isinstance(terms := node.args[0], ast.Tuple):
            for pair in pairwise([*node.args[1:], *terms.elts]):
                self.count(ast.Add(), *pair)
        elif not isinstance(function, type) and self.names.value(node) is UNKNOWN:
            self.operations.append(Operation(getattr(function, "__name__", "call"), self.domain))
        return node


def _size(dtype: np.dtype[Any]) -> int:
    return dtype.itemsize
