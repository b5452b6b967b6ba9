"""Reads loops, branches and assignments, and leaves every loop counting from 0."""

import ast
import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aieplug.compiler.frontends.python.source import assigned_names
from aieplug.compiler.schedules.affine import Affine
from aieplug.compiler.schedules.nest import (
    COUNTER,
    counted_loop,
    expression,
)
from aieplug.compiler.schedules.reading.conditions import where
from aieplug.compiler.schedules.reading.expressions import Expressions
from aieplug.compiler.schedules.reading.names import Names

_COMMUTING = (ast.Add, ast.Sub, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor)


class Statements(Expressions):
    def __init__(self, names: Names, sums_commute: bool) -> None:
        super().__init__(names)
        self.sums_commute = sums_commute
        self.band = list(names.ids)  # the loops that are perfectly nested

    def block(self, statements: Sequence[ast.stmt], in_band: bool = False) -> list[ast.stmt]:
        code: list[ast.stmt] = []
        for node in statements:
            match node:
                case ast.Pass() | ast.Expr(ast.Constant()):
                    continue
                case ast.For(orelse=[]):
                    code += self.loop(node, in_band and node is statements[-1])
                case ast.If():
                    code.append(self.branch(node))
                case ast.Assign(targets, value):
                    if self.assign(node, targets, value, code):
                        continue  # it can move inside the loops that follow
                case ast.AnnAssign(target, _, ast.expr() as value):
                    if self.assign(node, [target], value, code):
                        continue
                case ast.AugAssign():
                    code.append(self.update(node))
                case ast.Expr():
                    code.append(self.visit(node))
                case _:
                    raise self.names.refusal(node, "it may have only `for`, `if` and assignments")
            in_band = False
        return code or [ast.Pass()]

    def assign(
        self, node: ast.stmt, targets: Sequence[ast.expr], value: ast.expr, code: list[ast.stmt]
    ) -> bool:
        value = self.visit(value)
        known, targets = self.names.value(value), [self.visit(each) for each in targets]
        code.append(ast.Assign(targets, value, lineno=node.lineno))
        bound = [self.names.bind(target, known) for target in targets]
        return all(bound)

    def update(self, node: ast.AugAssign) -> ast.stmt:
        node.value = self.visit(node.value)
        if read := self.access(node.target):
            commutes = self.sums_commute and isinstance(node.op, _COMMUTING)
            read = replace(read, writes=False, reduction=len(self.accesses) if commutes else None)
            self.note(read)
            target: Any = self.note(replace(read, writes=True))
        else:
            target = self.visit(node.target)
        self.count(node.op, target, node.value)
        return ast.AugAssign(target, node.op, node.value)

    def branch(self, node: ast.If) -> ast.stmt:
        test, first, sides = self.visit(node.test), len(self.accesses), []
        for holds, statements in ((True, node.body), (False, node.orelse)):
            with self.within(condition := where(test, holds, self.names.value)):
                sides.append(self.block(statements))
            if condition is None and any(each.writes for each in self.accesses[first:]):
                raise self.names.refusal(
                    node.test,
                    "this test decides what is written, so it may only compare sums of loop "
                    "counters. Write `a[i] = x if test else a[i]`",
                )
        return ast.If(test, *sides)

    def loop(self, node: ast.For, in_band: bool) -> list[ast.stmt]:
        match node.target, node.iter:
            case ast.Name(name), ast.Call(func, given) if self.names.value(func) is range:
                bounds = [self.affine(each, "a loop's bound") for each in given]
            case _:
                return self.unrolled(node)
        bounds = [Affine(), *bounds] if len(bounds) == 1 else bounds
        start, stop, step = [*bounds, Affine.of(1)][:3]
        if step.terms or name in self.names.varying:
            raise self.names.refusal(node.iter, f"{name} must advance by a constant, and only here")
        sign = 1 if step.constant > 0 else -1
        first = start
        if (stop - start).terms and abs(step.constant) == 1:  # a triangle is part of a box
            first = Affine.of((start * sign).bounds(self.names.extents)[0] * sign)
        extent = -(-((stop - first) * sign).bounds(self.names.extents)[1] // abs(step.constant))
        loop = self.names.new_loop(name, max(extent, 1))
        self.band += [loop] * in_band
        self.names.known[name] = value = first + Affine.counter(loop) * step.constant
        self.names.fixed.add(name)
        margins = ((value - start) * sign, (stop - value) * sign - 1)
        rooms = tuple(each for each in margins if each.bounds(self.names.extents)[0] < 0)
        with self.within((rooms,), loop):
            body = self.block(node.body, in_band)
        for each in assigned_names(node):
            self.names.known.pop(each, None)
        body = [*ast.parse(f"{name} = {value.text(COUNTER)}").body, *body]
        for room in rooms:
            body = [ast.If(expression(f"{room.text(COUNTER)} >= 0"), body, [])]
        return body if in_band else [counted_loop(loop, self.names.extents[loop], body)]

    def unrolled(self, node: ast.For) -> list[ast.stmt]:
        code: list[ast.stmt] = []
        for item in self.items(node.iter):
            self.names.bind(node.target, item, object)
            code.append(ast.Assign([node.target], self.names.constant(item), lineno=node.lineno))
            code += self.block(copy.deepcopy(node.body))
        return code
